"""The normalization layers."""

from functools import partial
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, reshape
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import Options, rule, weights_named
from edgernn.importers.keras.tensor import Shape, Tensor
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.layers import normalization

_GAIN_AND_OFFSET = weights_named(gamma="scale", beta="center")
_MOVING = ("moving_mean", "moving_variance")
_RENORM = ("moving_stddev", "renorm_mean", "renorm_stddev")
_ADAPTED = ("mean", "variance", "count")


def _spread(x: Tensor, axes: list[int]) -> Shape:
    """The shape in which weights along some axes broadcast over the others."""
    return tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))


def _weight(call: Call, name: str, x: Tensor, axes: list[int], default: float = 0) -> Array:
    if name not in call.layer.weights:
        return np.array(default)
    found = call.layer.weights[name]
    shape = _spread(x, axes) if found.ndim > len(axes) else [x.shape[axis] for axis in axes]
    return call.weight(name, *shape).reshape(_spread(x, axes))


def _affine(x: Tensor, scale: Any = 1, shift: Any = 0) -> Tensor:
    x = x.masked(None) if np.all(np.equal(scale, 1)) else combine(Value.__mul__, x, scale)
    return combine(Value.__add__, x, shift) if np.any(shift) else x


def _learned(call: Call, x: Tensor, axes: list[int]) -> Tensor:
    return _affine(x, _weight(call, "gamma", x, axes, 1), _weight(call, "beta", x, axes))


def _batch_weights(options: Options) -> list[str]:
    return [*_GAIN_AND_OFFSET(options), *_MOVING, *(_RENORM if options.get("renorm") else ())]


@rule(
    "BatchNormalization",
    "BatchNormalizationV1",
    "SyncBatchNormalization",
    weights=_batch_weights,
    statistics=_MOVING + _RENORM,
    only={"virtual_batch_size": None},
    keeps_mask=True,
)
def batch_normalization(
    call: Call,
    x: Tensor,
    axis: Any = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    momentum: Any = None,
    synchronized: bool = False,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_momentum: Any = None,
) -> Tensor:
    axes = x.axes(axis)
    mean, variance = (_weight(call, name, x, axes) for name in _MOVING)
    gain = _weight(call, "gamma", x, axes, 1) / np.sqrt(variance.astype(np.float64) + epsilon)
    return _affine(_affine(x, shift=-mean), gain, _weight(call, "beta", x, axes))


@rule("Normalization", weights=lambda options: [*_ADAPTED] * (options.get("mean") is None), statistics=_ADAPTED)
def standardization(
    call: Call, x: Tensor, axis: Any = -1, mean: Any = None, variance: Any = None, invert: bool = False
) -> Tensor:
    axes = [] if axis is None else x.axes(axis)
    if mean is None:
        mean, variance = _weight(call, "mean", x, axes), _weight(call, "variance", x, axes)
    else:
        kept = [x.shape[axis] for axis in axes]
        mean, variance = ((np.array(given) * np.ones(kept)).reshape(_spread(x, axes)) for given in (mean, variance))
    deviation = np.maximum(np.sqrt(variance, dtype=np.float64), 1e-7)
    y = _affine(x, deviation, mean) if invert else _affine(_affine(x, shift=-mean), 1 / deviation)
    return y.masked(x.mask if call.release.is_keras_3 else None)


@rule("Rescaling")
def rescaling(call: Call, x: Tensor, scale: Any, offset: Any = 0) -> Tensor:
    return _affine(x, scale, offset).masked(x.mask if call.release.is_keras_3 else None)


@rule("LayerNormalization", weights=_GAIN_AND_OFFSET, only={"rms_scaling": False}, keeps_mask=True)
def layer_normalization(
    call: Call, x: Tensor, axis: Any = -1, epsilon: float = 1e-3, center: bool = True, scale: bool = True
) -> Tensor:
    y = x.over(x.axes(axis), lambda value, groups: normalization.layer_normalize(call.g, value, epsilon, groups))
    return _learned(call, y, x.axes(axis))


@rule("RMSNormalization", weights=weights_named("gamma"))
def rms_normalization(call: Call, x: Tensor, axis: Any = -1, epsilon: float = 1e-6) -> Tensor:
    y = x.over(x.axes(axis), lambda value, groups: normalization.rms_normalize(call.g, value, epsilon, groups))
    return _learned(call, y, x.axes(axis))


@rule("GroupNormalization", weights=_GAIN_AND_OFFSET, only={"axis": -1}, keeps_mask=True)
def group_normalization(
    call: Call, x: Tensor, groups: int = 32, epsilon: float = 1e-3, center: bool = True, scale: bool = True
) -> Tensor:
    if x.mask and not call.release.is_keras_3:
        raise EdgernnError("it has a mask, which releases of Keras 2 treat in different ways")
    whole = x.static()
    count = whole.shape[-1] if groups == -1 else groups
    grouped = reshape(whole, [-1, count, whole.shape[-1] // count])
    y = grouped.over([0, 2], lambda value, runs: normalization.layer_normalize(call.g, value, epsilon, runs))
    return _learned(call, reshape(y, whole.shape), [x.rank - 1])


@rule("UnitNormalization", keeps_mask=True)
def unit_normalization(call: Call, x: Tensor, axis: Any = -1) -> Tensor:
    return x.over(x.axes(axis), partial(normalization.unit_normalize, call.g))
