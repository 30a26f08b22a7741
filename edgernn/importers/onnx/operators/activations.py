"""Functions of one tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder
from edgernn.importers.onnx.operators.arithmetic import combine, square_root
from edgernn.importers.onnx.tensors import Traced
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import operator
from edgernn.ir.builder import Builder, Value
from edgernn.layers import activations as functions

Function = Callable[[Any, Value], Value]


def _apply(t: Trace, function: Function, x: Traced) -> Any:
    def fold(array: Any) -> Any:
        g = Builder()  # which works out whatever is given only constants
        return g.draft.nodes[function(g, g.const(array)).index]["value"].reshape(array.shape)

    return combine(t, fold, function, x)


def _plain(name: str, function: Function, fold: Callable[..., Any] | None = None) -> None:
    operator(name)(lambda t, x: combine(t, fold, function, x) if fold else _apply(t, function, x))


def _only_constants(g: SharingBuilder, x: Value) -> Value:
    raise EdgernnError("it is supported only on constants")


_plain("Neg", lambda g, x: -x, np.negative)
_plain("Abs", functions.absolute, np.abs)
_plain("Sqrt", square_root, np.sqrt)
_plain("Reciprocal", lambda g, x: g.const(1) / x, np.reciprocal)
_plain("Exp", functions.exp, np.exp)
_plain("Log", lambda g, x: g.function("log", x), np.log)
_plain("Relu", functions.relu)
_plain("Sigmoid", Builder.sigmoid)
_plain("Tanh", Builder.tanh)
_plain("Erf", functions.erf)
_plain("Softplus", functions.softplus)
_plain("Softsign", functions.softsign)
_plain("HardSwish", functions.hard_swish)
_plain("Mish", functions.mish)
for _name, _fold in {"Floor": np.floor, "Ceil": np.ceil, "Sin": np.sin, "Cos": np.cos}.items():
    _plain(_name, _only_constants, _fold)


@operator("LeakyRelu")
def leaky_relu(t: Trace, x: Traced, *, alpha: float = 0.01) -> Any:
    return _apply(t, lambda g, value: functions.leaky_relu(g, value, alpha), x)


@operator("PRelu")
def parametric_relu(t: Trace, x: Traced, slope: Traced) -> Any:
    def lower(g: SharingBuilder, value: Value, slopes: Any) -> Value:
        if isinstance(slopes, Value):
            return functions.relu(g, value) + g.clip(value, high=0) * slopes
        return functions.leaky_relu(g, value, slopes)

    return combine(t, lambda array, slopes: np.where(array < 0, array * slopes, array), lower, x, slope)


@operator("ThresholdedRelu")
def thresholded_relu(t: Trace, x: Traced, *, alpha: float = 1.0) -> Any:
    return _apply(t, lambda g, value: functions.thresholded_relu(g, value, alpha), x)


@operator("HardSigmoid")
def hard_sigmoid(t: Trace, x: Traced, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return _apply(t, lambda g, value: functions.hard_sigmoid(g, value, alpha, beta), x)


@operator("Elu")
def elu(t: Trace, x: Traced, *, alpha: float = 1.0) -> Any:
    return _apply(t, lambda g, value: functions.elu(g, value, alpha), x)


@operator("Celu")
def celu(t: Trace, x: Traced, *, alpha: float = 1.0) -> Any:
    return _apply(t, lambda g, value: functions.celu(g, value, alpha), x)


@operator("Selu")
def selu(t: Trace, x: Traced, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return _apply(t, lambda g, value: functions.selu(g, value, alpha, gamma), x)


@operator("Swish")
def swish(t: Trace, x: Traced, *, alpha: float = 1.0) -> Any:
    return _apply(t, lambda g, value: value * g.sigmoid(value if alpha == 1 else value * alpha), x)


@operator("Gelu")
def gelu(t: Trace, x: Traced, *, approximate: str = "none") -> Any:
    return _apply(t, lambda g, value: functions.gelu(g, value, {"none": False, "tanh": True}[approximate]), x)
