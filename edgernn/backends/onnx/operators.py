"""Each float operator of the graph language in ONNX operators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edgernn.ir.graph import Node
from edgernn.ir.log_mel import log_mel_of

OPSET = 17  # the first with DFT


class Writer:
    def __init__(self, reserved: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.layer = ""
        self._taken = set(reserved)
        self._constant_names: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def const(self, values: ArrayLike, dtype: type = np.float32) -> str:
        """Equal constants are stored once."""
        array: Any = np.asarray(values, dtype)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._constant_names:
            self._constant_names[key] = self.unique(f"const{len(self.constants)}")
            self.constants.append(numpy_helper.from_array(array, self._constant_names[key]))
        return self._constant_names[key]

    def ints(self, *values: int) -> str:
        return self.const(values, np.int64)

    def __call__(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = self.unique(f"{op.lower()}{len(self.nodes)}")
        self.nodes.append(helper.make_node(op, inputs, [name], name, doc_string=self.layer, **attrs))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, self.ints(*shape))

    def where(self, flag: str, if_set: str, otherwise: str) -> str:
        return self("Where", self("Equal", flag, self.const(0)), otherwise, if_set)


def _plain(op: str) -> Callable[..., str]:
    return lambda w, node, *inputs: w(op, *inputs)


def _linear(w: Writer, node: Node, *parts: str) -> str:
    x = parts[0] if len(parts) == 1 else w("Concat", *parts, axis=1)
    return w("Gemm", x, w.const(node["weights"]), w.const(node["bias"]), transB=1)


def _lookup(w: Writer, node: Node, token: str) -> str:
    row = w("Clip", w.reshape(token, 1), w.const(0, np.int32), w.const(len(node["table"]) - 1, np.int32))
    return w("Gather", w.const(node["table"]), row)


def _matvec(w: Writer, node: Node, matrix: str, vector: str) -> str:
    if node["transposed"]:
        return w("MatMul", vector, w.reshape(matrix, -1, node.size))
    return w("Gemm", vector, w.reshape(matrix, node.size, -1), transB=1)


def _clip(w: Writer, node: Node, x: str) -> str:
    if (node["low"], node["high"]) == (0, math.inf):
        return w("Relu", x)
    return w("Clip", x, *(w.const(bound) if math.isfinite(bound) else "" for bound in (node["low"], node["high"])))


def _function(w: Writer, node: Node, x: str) -> str:
    floor = {"log": 1e-30, "sqrt": 0}.get(node["name"])
    return w(node["name"].capitalize(), x if floor is None else w("Max", x, w.const(floor)))


def _reduce_sum(w: Writer, node: Node, x: str) -> str:
    return w("Mul", w("ReduceSum", w.reshape(x, 1, node.size, -1), w.ints(2), keepdims=0), w.const(node["factor"]))


def _softmax(w: Writer, node: Node, x: str, mask: str | None = None) -> str:
    if mask:
        return w.where(mask, _softmax(w, node, w.where(mask, x, w.const(-1e30))), w.const(0))
    if node["groups"] == 1:
        return w("Softmax", x)
    return w.reshape(w("Softmax", w.reshape(x, node["groups"], -1)), 1, -1)


def _rms_normalize(w: Writer, node: Node, x: str) -> str:
    return w("Div", x, w("Sqrt", w("Add", w("ReduceMean", w("Mul", x, x), axes=[1]), w.const(node["epsilon"]))))


def _log_mel(w: Writer, node: Node, frame: str) -> str:
    mel = log_mel_of(node)
    spectrum = w("DFT", w.reshape(w("Mul", frame, w.const(mel.window)), 1, -1, 1), axis=1, onesided=1)
    power = w("Slice", w("ReduceSumSquare", spectrum, axes=[2], keepdims=0), w.ints(0), w.ints(-1), w.ints(1))
    return w("Div", w("Log", w("Add", w("MatMul", power, w.const(mel.filters)), w.const(1))), w.const(math.log(2)))


OPERATORS: dict[str, Callable[..., str]] = {
    **{op: _plain(op.capitalize()) for op in ("add", "sub", "mul", "div", "max", "min", "sigmoid", "tanh")},
    "const": lambda w, node: w.const(node["value"][None]),
    "copy": lambda w, node, x: x,
    "concat": lambda w, node, *parts: w("Concat", *parts, axis=1),
    "slice": lambda w, node, x: w("Slice", x, w.ints(node["start"]), w.ints(node["start"] + node.size), w.ints(1)),
    "gather": lambda w, node, x: w("Gather", x, w.const(node["indices"], np.int32), axis=1),
    "linear": _linear,
    "lookup": _lookup,
    "matvec": _matvec,
    "hypot": lambda w, node, a, b: w("Sqrt", w("Add", w("Mul", a, a), w("Mul", b, b))),
    "greater": lambda w, node, a, b: w("Cast", w("Greater", a, b), to=TensorProto.FLOAT),
    "select": lambda w, node, flag, a, b: w.where(flag, a, b),
    "mix": lambda w, node, share, a, b: w("Add", b, w("Mul", share, w("Sub", a, b))),
    "clip": _clip,
    "function": _function,
    "reduce_sum": _reduce_sum,
    "reduce_max": lambda w, node, x: w("ReduceMax", w.reshape(x, 1, node.size, -1), axes=[2], keepdims=0),
    "softmax": _softmax,
    "rms_normalize": _rms_normalize,
    "log_mel": _log_mel,
}
