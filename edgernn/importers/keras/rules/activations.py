"""Activations by name, and the layers that are activations."""

from collections.abc import Callable
from functools import partial
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, softmax
from edgernn.importers.keras.call import Call, apply
from edgernn.importers.keras.registry import Layer, rule, weights_named
from edgernn.importers.keras.tensor import Tensor
from edgernn.ir.builder import Builder, Value
from edgernn.layers import activations

ELEMENTWISE: dict[str, Callable[[Builder, Value], Value]] = {
    "linear": activations.identity,
    "relu": activations.relu,
    "relu6": lambda g, x: g.clip(x, 0, 6),
    "leaky_relu": partial(activations.leaky_relu, slope=0.2),
    "elu": activations.elu,
    "celu": activations.celu,
    "selu": activations.selu,
    "gelu": activations.gelu,
    "sigmoid": Builder.sigmoid,
    "log_sigmoid": activations.log_sigmoid,
    "tanh": Builder.tanh,
    "hard_tanh": lambda g, x: g.clip(x, -1, 1),
    "tanh_shrink": lambda g, x: x - g.tanh(x),
    "soft_shrink": lambda g, x: x - g.clip(x, -0.5, 0.5),
    "silu": activations.silu,
    "swish": activations.silu,
    "hard_silu": activations.hard_swish,
    "hard_swish": activations.hard_swish,
    "mish": activations.mish,
    "softplus": activations.softplus,
    "softsign": activations.softsign,
    "squareplus": lambda g, x: (x + g.elementwise("hypot", x, 2)) / 2,
    "sparse_sigmoid": partial(activations.hard_sigmoid, slope=0.5),
    "exponential": activations.exp,
}
NAMES = (*ELEMENTWISE, "hard_sigmoid", "softmax", "log_softmax")
_ALIASES = {None: "linear", "softmax_v2": "softmax", "log_softmax_v2": "log_softmax"}


def is_known(activation: Any) -> bool:
    return isinstance(activation, str | None) and _ALIASES.get(activation, activation) in NAMES


def activate(call: Call, x: Tensor, activation: str | Layer | None) -> Tensor:
    if isinstance(activation, Layer):
        return apply(call.scope, activation, x.masked(None))
    name = _ALIASES.get(activation, activation or "")
    if name == "softmax":
        return softmax(x, [x.rank - 1])
    if name == "log_softmax":
        return x.over([x.rank - 1], partial(activations.log_softmax, call.g))
    if name == "hard_sigmoid":
        return x.holding(activations.hard_sigmoid(call.g, x.value, call.release.hard_sigmoid_slope))
    return x.holding(ELEMENTWISE[name](call.g, x.value))


@rule("Activation", keeps_mask=True)
def activation_layer(call: Call, x: Tensor, activation: Any) -> Tensor:
    return activate(call, x, activation)


@rule("ReLU", keeps_mask=True)
@rule("ops.ReLU")
def relu(
    call: Call, x: Tensor, max_value: float | None = None, negative_slope: float = 0, threshold: float = 0
) -> Tensor:
    g = call.g
    y = activations.thresholded_relu(g, x.value, threshold) if threshold else activations.relu(g, x.value)
    y = y if max_value is None else g.clip(y, 0, max_value)
    return x.holding(y + (g.clip(x.value, high=threshold) - threshold) * negative_slope if negative_slope else y)


@rule("LeakyReLU", keeps_mask=True)
@rule("ops.LeakyRelu", "tf.nn.leaky_relu")
def leaky_relu(call: Call, x: Tensor, negative_slope: float = 0.2, alpha: float | None = None) -> Tensor:
    return x.holding(activations.leaky_relu(call.g, x.value, negative_slope if alpha is None else alpha))


@rule("PReLU", weights=weights_named("alpha"), keeps_mask=True)
def prelu(call: Call, x: Tensor, shared_axes: list[int] | None = None) -> Tensor:
    shared = x.axes(shared_axes or [])
    slopes = call.weight("alpha", *(1 if axis in shared else size for axis, size in enumerate(x.shape)))
    return combine(lambda y, slope: activations.relu(call.g, y) + call.g.clip(y, high=0) * slope, x, slopes)


@rule("ELU", keeps_mask=True)
@rule("ops.Elu", "tf.nn.elu")
def elu(call: Call, x: Tensor, alpha: float = 1.0) -> Tensor:
    return x.holding(activations.elu(call.g, x.value, alpha))


@rule("ops.Gelu", "tf.nn.gelu")
def gelu(call: Call, x: Tensor, approximate: bool = False) -> Tensor:
    return x.holding(activations.gelu(call.g, x.value, approximate))


@rule("ThresholdedReLU", keeps_mask=True)
def thresholded_relu(call: Call, x: Tensor, theta: float) -> Tensor:
    return x.holding(activations.thresholded_relu(call.g, x.value, theta))


@rule("Softmax", keeps_mask=True)
def softmax_layer(call: Call, x: Tensor, axis: int | list[int] = -1) -> Tensor:
    if x.mask and x.mask.shape != x.shape:
        raise EdgernnError("its mask is not of its input's shape: use Activation('softmax'), which takes no mask")
    return softmax(x, x.axes(axis), x.mask)


@rule("ops.Softmax", "tf.nn.softmax")
def softmax_operation(call: Call, x: Tensor, axis: int | list[int] | None = -1) -> Tensor:
    return softmax(x, x.axes(-1 if axis is None and not call.release.is_keras_3 else axis))


@rule("ops.LogSoftmax", "tf.nn.log_softmax")
def log_softmax(call: Call, x: Tensor, axis: int | None = -1) -> Tensor:
    axes = x.axes(-1 if axis is None and not call.release.is_keras_3 else axis)
    return x.over(axes, partial(activations.log_softmax, call.g))


def _operation(activation: str, *kinds: str) -> None:
    rule(*kinds)(lambda call, x: activate(call, x, activation))


_operation("relu", "ops.Relu", "tf.nn.relu")
_operation("relu6", "ops.Relu6", "tf.nn.relu6")
_operation("selu", "ops.Selu", "tf.nn.selu")
_operation("sigmoid", "ops.Sigmoid", "tf.math.sigmoid")
_operation("hard_sigmoid", "ops.HardSigmoid")
_operation("tanh", "ops.Tanh", "tf.math.tanh")
_operation("silu", "ops.Silu", "tf.nn.silu")
_operation("softplus", "ops.Softplus", "tf.math.softplus")
_operation("softsign", "ops.Softsign", "tf.nn.softsign")
_operation("exponential", "ops.Exp", "tf.math.exp")
