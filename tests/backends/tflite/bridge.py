"""An export's C++ wrapper as a library, with the real TFLM interpreter behind `bridge.h`."""

import ctypes
import json
import subprocess
from pathlib import Path

import numpy as np

from edgernn.backends.tflite.flatbuffer import BUILTINS
from tests.backends.tflite.runtimes import in_micro, litert
from tests.support import need_tools

# The Python binding of TFLM keeps a record of its allocations in the arena too.
RECORD_BYTES = 320
_HEADERS = ("micro/micro_interpreter.h", "micro/micro_mutable_op_resolver.h", "schema/schema_generated.h")
_LOAD = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_size_t)
_INVOKE = ctypes.CFUNCTYPE(ctypes.c_bool)


class _Bridge(ctypes.Structure):
    _fields_ = (
        ("load", _LOAD),
        ("invoke", _INVOKE),
        ("inputs", ctypes.c_size_t),
        ("outputs", ctypes.c_size_t),
        ("tensors", ctypes.c_void_p),
    )


class Bridged:
    """`functions` is C++ that uses the wrapper. Calling one of them passes arrays as pointers."""

    def __init__(self, folder, functions, include='#include "net_tflm.h"'):
        need_tools("g++")
        section = json.loads((folder / "manifest.json").read_text())["tflite"]
        self.flatbuffers = [(folder / stage["file"]).read_bytes() for stage in section["stages"]]
        scratch, self.working = folder.with_name("bridge"), True
        for header in _HEADERS:
            (scratch / "tensorflow/lite" / header).parent.mkdir(parents=True, exist_ok=True)
            (scratch / "tensorflow/lite" / header).write_text('#include "bridge.h"\n')
        (scratch / "main.cc").write_text(f'{include}\nextern "C" {{\nBridge bridge;\n{functions}\n}}\n')
        methods = [
            f"TfLiteStatus Add{BUILTINS[code].resolver}() {{ return kTfLiteOk; }}" for code in section["operators"]
        ]
        command = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-shared", "-fPIC"]
        command += ["-fno-gnu-unique", f"-DOPERATORS={' '.join(methods)}", "main.cc", "-o", "library.so"]
        subprocess.run(
            command + [f"-I{path}" for path in (".", folder / "tflm", Path(__file__).parent)], cwd=scratch, check=True
        )
        self.library = ctypes.CDLL(str(scratch / "library.so"))
        self.bridge, self.callbacks = _Bridge.in_dll(self.library, "bridge"), (_LOAD(self.load), _INVOKE(self.invoke))
        self.bridge.load, self.bridge.invoke = self.callbacks

    def load(self, address, arena_size):
        shortest = min(map(len, self.flatbuffers))
        (flatbuffer,) = {each for each in self.flatbuffers if each.startswith(ctypes.string_at(address, shortest))}
        self.run, details = in_micro(flatbuffer, arena_size + RECORD_BYTES), litert(flatbuffer)
        self.inputs, self.outputs = (
            [np.zeros(each["shape"], each["dtype"]) for each in side]
            for side in (details.get_input_details(), details.get_output_details())
        )
        self.tensors = np.array([(each.ctypes.data, each.nbytes) for each in self.inputs + self.outputs], np.uintp)
        self.bridge.inputs, self.bridge.outputs = len(self.inputs), len(self.outputs)
        self.bridge.tensors = self.tensors.ctypes.data
        return self.working and address % 16 == 0

    def invoke(self):
        for tensor, values in zip(self.outputs, self.run(self.inputs), strict=True):
            tensor[:] = values
        for tensor in self.inputs:  # the arena reuses their places
            tensor[:] = 0x5555
        return self.working

    def __call__(self, function, *arguments):
        getattr(self.library, function).restype = ctypes.c_bool
        words = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
        return getattr(self.library, function)(*map(ctypes.c_size_t, words))
