"""Softmax and the normalizations."""

from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder
from edgernn.importers.onnx.operators.arithmetic import MASKED, add, div, mul, sub
from edgernn.importers.onnx.operators.reductions import reduced
from edgernn.importers.onnx.tensors import Tensor, Traced, axis_in, constant, tensor_of
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import operator
from edgernn.ir.builder import Value
from edgernn.layers.activations import decay, log_softmax
from edgernn.layers.normalization import layer_normalize, unit_normalize


def _softmax_axes(t: Trace, x: Traced, axis: int | None) -> list[int]:
    if t.file.opset >= 13:
        return [axis_in(x, -1 if axis is None else axis)]
    return list(range(axis_in(x, 1 if axis is None else axis), x.ndim))


def _masked_softmax(g: SharingBuilder, x: Value) -> Value:
    """Scores that were filled with a huge negative number would leave no precision for the others."""
    if options := g.operands_of(x, "select"):
        flag, if_set, otherwise = options
        for kept, filled, mask in ((if_set, otherwise, flag), (otherwise, if_set, 1 - flag)):
            if (g.number_in(filled) or 0) <= MASKED and kept.size == mask.size == x.size:
                return g.softmax(kept, mask=mask)
    return g.softmax(x)


@operator("Softmax")
def softmax(t: Trace, x: Traced, *, axis: int | None = None) -> Any:
    x, axes = tensor_of(x), _softmax_axes(t, x, axis)
    if x.time and x.time.axis in axes and x.time.is_open:
        powers = t.elementwise(lambda below_peak: decay(t.g, below_peak), sub(t, x, reduced(t, x, axes, "max")))
        return div(t, powers, reduced(t, powers, axes, "sum"))
    return t.along(x, axes, t.each(lambda scores: _masked_softmax(t.g, scores)))


@operator("LogSoftmax")
def log_softmax_node(t: Trace, x: Traced, *, axis: int | None = None) -> Tensor:
    return t.along(tensor_of(x), _softmax_axes(t, x, axis), t.each(lambda scores: log_softmax(t.g, scores)))


def _scaled(t: Trace, x: Traced, scale: Traced, bias: Traced | None) -> Any:
    return mul(t, x, scale) if bias is None else add(t, mul(t, x, scale), bias)


def _by_channel(x: Traced, values: Traced, what: str) -> Any:
    return constant(values, what).reshape(-1, *(1,) * (x.ndim - 2))


@operator("BatchNormalization")
def batch_normalization(
    t: Trace,
    x: Traced,
    scale: Traced,
    bias: Traced,
    mean: Traced,
    variance: Traced,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    if training_mode or not spatial:
        raise EdgernnError("it does not use stored statistics by channel. Export the model in evaluation mode")
    gain = _by_channel(x, scale, "scale") / np.sqrt(_by_channel(x, variance, "variance") + epsilon)
    return _scaled(t, sub(t, x, _by_channel(x, mean, "mean")), gain, _by_channel(x, bias, "bias"))


@operator("InstanceNormalization")
def instance_normalization(t: Trace, x: Traced, scale: Traced, bias: Traced, *, epsilon: float = 1e-5) -> Any:
    normal = t.along(tensor_of(x), range(2, x.ndim), t.each(lambda row: layer_normalize(t.g, row, epsilon)))
    return _scaled(t, normal, _by_channel(x, scale, "scale"), _by_channel(x, bias, "bias"))


@operator("LayerNormalization")
def layer_normalization(
    t: Trace, x: Traced, scale: Traced, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    axes = range(axis_in(x, axis), x.ndim)
    return _scaled(t, t.along(tensor_of(x), axes, t.each(lambda row: layer_normalize(t.g, row, epsilon))), scale, bias)


@operator("RMSNormalization")
def rms_normalization(
    t: Trace, x: Traced, scale: Traced, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    axes = range(axis_in(x, axis), x.ndim)
    return mul(t, t.along(tensor_of(x), axes, t.each(lambda row: t.g.rms_normalize(row, epsilon))), scale)


@operator("LpNormalization")
def lp_normalization(t: Trace, x: Traced, *, axis: int = -1, p: int = 2) -> Tensor:
    if p != 2:
        raise EdgernnError("only the Euclidean norm is supported")
    return t.along(tensor_of(x), [axis_in(x, axis)], t.each(lambda row: unit_normalize(t.g, row)))
