"""Stepping the flatbuffers, in LiteRT or tflite-runtime. The Raspberry Pi wrapper carries this module."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array, Clock
from edgernn.ir.log_mel import OUTPUT_EXPONENT, PCM_EXPONENT, LogMel
from edgernn.ir.schedule import Step

_RUNTIMES = ("ai_edge_litert", "tflite_runtime")


def installed_runtime() -> str:
    for package in _RUNTIMES:
        if find_spec(package):
            return package
    raise EdgernnError("no TFLite runtime is installed: pip install ai-edge-litert, or tflite-runtime on 32-bit Arm.")


def open_interpreter(flatbuffer: bytes) -> Any:
    package = installed_runtime()
    if package == "tflite_runtime" and not np.__version__.startswith("1."):
        raise EdgernnError('tflite-runtime needs NumPy 1: pip install "numpy<2", or ai-edge-litert in its place.')
    runtime = import_module(f"{package}.interpreter")
    # The default delegate takes no 16-bit operator, and announces itself on standard error.
    kernels = runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = runtime.Interpreter(model_content=flatbuffer, num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    return interpreter


class Invoker:
    """Takes a flatbuffer's inputs in order and returns its outputs. It keeps nothing between calls."""

    def __init__(self, interpreter: Any) -> None:
        self._interpreter, self._lock = interpreter, Lock()  # `invoke` lets other threads run
        self._inputs = [detail["index"] for detail in interpreter.get_input_details()]
        self._outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        interpreter = self._interpreter
        with self._lock:
            for index, values in zip(self._inputs, inputs, strict=True):
                interpreter.set_tensor(index, values)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in self._outputs]


Invoke = Callable[[Sequence[Array]], Sequence[Array]]


class _FrontEnd:
    """Blocks of PCM to the log mel energies of the latest frame."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.input, self._mel = settings["input"], LogMel(**settings["log_mel"])
        self._frames: Array | None = None

    def __call__(self, blocks: Array) -> Array:
        earlier = np.zeros((len(blocks), self._mel.frame)) if self._frames is None else self._frames
        self._frames = np.hstack([earlier[:, self._mel.hop :], blocks * 2.0**-PCM_EXPONENT])
        return np.rint(self._mel.real(self._frames) * 2**OUTPUT_EXPONENT)


class TfliteStep:
    """One stage from a fresh state, as a `schedule.Step` on integers. Each sequence of a batch has its own state."""

    def __init__(self, invoke: Invoke, stage: Mapping[str, Any]) -> None:
        self._invoke, self._time = invoke, 0
        self._inputs = [(x["reads"], np.dtype(x["type"])) for x in stage["inputs"]]
        self._outputs = [(y["writes"], y["size"], Clock(y["first"], y["period"])) for y in stage["outputs"]]
        self._fresh = [np.zeros((1, state["size"]), np.int16) for state in stage["states"]]
        self._states: dict[int, Sequence[Array]] = {}
        self._front_end = _FrontEnd(stage["front_end"]) if stage["front_end"] else None

    def __call__(self, inputs: Mapping[str, Array], alive: Array) -> dict[str, Array]:
        if front_end := self._front_end:
            inputs = {**inputs, front_end.input: front_end(inputs[front_end.input])}
        feeds = [inputs[name].astype(dtype)[:, None] for name, dtype in self._inputs]
        results = [np.zeros((len(alive), size), np.int32) for _, size, _ in self._outputs]
        for row in alive.nonzero()[0].tolist():
            yielded = self._invoke([*(feed[row] for feed in feeds), *self._states.get(row, self._fresh)])
            self._states[row] = yielded[len(results) :]
            for result, values in zip(results, yielded, strict=False):
                result[row] = values
        self._time += 1
        named = zip(self._outputs, results, strict=True)
        return {name: result for (name, _, clock), result in named if clock.fires(self._time - 1)}


def steps_of(invokers: Sequence[Invoke], stages: Sequence[Mapping[str, Any]]) -> Callable[[], list[Step]]:
    """What makes a fresh step for each stage. They share the interpreters."""
    return lambda: [TfliteStep(invoke, stage) for invoke, stage in zip(invokers, stages, strict=True)]
