"""The runtimes that a flatbuffer must run in. Each takes its bytes and gives a function from inputs to outputs."""

import os
import subprocess
import weakref

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from edgernn.backends.tflite.runner import Invoker
from tests.support import missing, need_module

_SERVER = """
import sys, numpy as np
from tflite_runtime.interpreter import Interpreter
read, out = sys.stdin.buffer.read, sys.stdout.buffer
interpreter = Interpreter(model_content=read(int(sys.argv[1])))
interpreter.allocate_tensors()
inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
while read(1):
    for x in inputs:
        values = np.frombuffer(read(x["shape"].prod() * x["dtype"]().itemsize), x["dtype"])
        interpreter.set_tensor(x["index"], values.reshape(x["shape"]))
    interpreter.invoke()
    out.write(b"".join(interpreter.get_tensor(y["index"]).tobytes() for y in outputs))
    out.flush()
"""


def python_with_only(runtime):
    """The Python of an environment that has NumPy and this runtime, "tflite_runtime" or "litert", and no edgernn."""
    variable = f"EDGERNN_TEST_{runtime.upper()}_PYTHON"
    return os.environ.get(variable) or missing(f"{variable}, as .ci/run sets it")


def litert(flatbuffer, kernels=OpResolverType.AUTO):
    interpreter = Interpreter(model_content=flatbuffer, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


def in_tflite_runtime(flatbuffer):
    outputs = litert(flatbuffer).get_output_details()
    command = [python_with_only("tflite_runtime"), "-I", "-c", _SERVER, str(len(flatbuffer))]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    server.stdin.write(flatbuffer)

    def invoke(inputs):
        server.stdin.write(b"." + b"".join(x.tobytes() for x in inputs))
        server.stdin.flush()
        sizes = [(y["dtype"], y["shape"].prod() * y["dtype"]().itemsize) for y in outputs]
        return [np.frombuffer(server.stdout.read(size), dtype)[None] for dtype, size in sizes]

    weakref.finalize(invoke, server.communicate)
    return invoke


def in_micro(flatbuffer, arena_size=1 << 20):
    interpreter = need_module("tflite_micro.python.tflite_micro.runtime").Interpreter.from_bytes(
        flatbuffer, arena_size=arena_size
    )
    outputs = len(litert(flatbuffer).get_output_details())

    def invoke(inputs):
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        interpreter.invoke()
        return [interpreter.get_output(index) for index in range(outputs)]

    invoke.interpreter = interpreter
    return invoke


RUNTIMES = {
    "LiteRT": lambda flatbuffer: Invoker(litert(flatbuffer)),
    "LiteRT's reference kernels": lambda flatbuffer: Invoker(litert(flatbuffer, OpResolverType.BUILTIN_REF)),
    "tflite-runtime": in_tflite_runtime,
    "TFLM": in_micro,
}
