"""Activations. Where one needs a table, its input is first clipped to where the curve bends, to keep the table fine."""

import math

import numpy as np
from numpy.typing import ArrayLike

from edgernn.ir.builder import Builder, Value

# exp(-_TAIL) is below float32's precision, and _TAIL is just inside a power of two.
_TAIL = 15.9
_ERF_TAIL = 3.99


def identity(g: Builder, x: Value) -> Value:
    return x


def absolute(g: Builder, x: Value) -> Value:
    return g.elementwise("max", x, -x)


def relu(g: Builder, x: Value) -> Value:
    return g.clip(x, low=0)


def leaky_relu(g: Builder, x: Value, slope: ArrayLike) -> Value:
    """`slope` is one number, or one for each element."""
    if np.all(np.asarray(slope) <= 1):
        return g.elementwise("max", x, x * slope)
    return relu(g, x) + g.clip(x, high=0) * slope


def thresholded_relu(g: Builder, x: Value, threshold: float) -> Value:
    return g.select(g.elementwise("greater", x, threshold), x, 0)


def hard_sigmoid(g: Builder, x: Value, slope: float, offset: float = 0.5) -> Value:
    return g.clip(x * slope + offset, 0, 1)


def hard_swish(g: Builder, x: Value) -> Value:
    return x * hard_sigmoid(g, x, 1 / 6)


def silu(g: Builder, x: Value) -> Value:
    return x * g.sigmoid(x)


def exp(g: Builder, x: Value) -> Value:
    return g.function("exp", x)


def decay(g: Builder, x: Value) -> Value:
    """`exp(min(x, 0))`."""
    return exp(g, g.clip(x, -_TAIL, 0))


def elu(g: Builder, x: Value, alpha: float = 1.0) -> Value:
    return relu(g, x) + (decay(g, x) - 1) * alpha


def celu(g: Builder, x: Value, alpha: float = 1.0) -> Value:
    return relu(g, x) + (decay(g, x / alpha) - 1) * alpha


def selu(g: Builder, x: Value, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Value:
    return elu(g, x, alpha) * scale


def erf(g: Builder, x: Value) -> Value:
    return g.function("erf", g.clip(x, -_ERF_TAIL, _ERF_TAIL))


def gelu(g: Builder, x: Value, approximate: bool = False) -> Value:
    if not approximate:
        return x * (erf(g, x / math.sqrt(2)) * 0.5 + 0.5)
    near = g.clip(x, -5.5, 5.5)  # beyond this the gate is shut or open, and the cube would only cost precision
    return x * g.sigmoid(near * (near * near * 0.044715 + 1) * math.sqrt(8 / math.pi))


def softplus(g: Builder, x: Value) -> Value:
    return g.function("softplus", g.clip(x, -_TAIL, _TAIL)) + (g.clip(x, low=_TAIL) - _TAIL)


def softsign(g: Builder, x: Value) -> Value:
    return x / (absolute(g, x) + 1)


def mish(g: Builder, x: Value) -> Value:
    return x * g.tanh(softplus(g, x))


def log_sigmoid(g: Builder, x: Value) -> Value:
    return -softplus(g, -x)


def log_softmax(g: Builder, x: Value, groups: int = 1) -> Value:
    """Within each of `groups` equal runs."""
    if groups > 1:
        return g.concat(*(log_softmax(g, part) for part in g.split(x, groups)))
    below_peak = x - g.reduce_max(x)
    return below_peak - g.function("log", g.reduce_sum(decay(g, below_peak)))
