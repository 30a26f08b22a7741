"""Sliding filters. Along time they keep a delay line; within a step, each position is its own product."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.operators.arithmetic import add, maximum, mul
from edgernn.importers.onnx.tensors import NEEDS_LENGTH, Tensor, Traced, constant, in_every_case, shapes_of, tensor_of
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import Call, operator
from edgernn.ir.graph import Array
from edgernn.layers.convolution import apply_kernel
from edgernn.layers.pooling import average_pool, max_pool
from edgernn.layers.sequences import same_padding, taps


@dataclass(frozen=True)
class _Filter:
    """How a filter slides along one axis."""

    axis: int
    size: int
    stride: int
    dilation: int
    padding: tuple[int, int]

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def windows(self, t: Trace, array: Array, mode: Any = "constant") -> Array:
        """The taps of each position, along a new last axis."""
        t.budget.allow([array.size // array.shape[self.axis], array.shape[self.axis] + sum(self.padding)])
        padded = np.pad(array, [self.padding if axis == self.axis else (0, 0) for axis in range(array.ndim)], mode)
        every = sliding_window_view(padded, self.span, self.axis)
        chosen = every[
            (slice(None),) * self.axis + (slice(None, None, self.stride), ..., slice(None, None, self.dilation))
        ]
        t.budget.allow(chosen.shape)
        return chosen


def _filters(x: Tensor, sizes: Any, strides: Any, dilations: Any, pads: Any, auto_pad: str) -> list[_Filter]:
    count, filters = x.ndim - 2, []
    settings = zip(range(2, x.ndim), sizes, strides or [1] * count, dilations or [1] * count, strict=True)
    for place, (axis, size, stride, dilation) in enumerate(settings):
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            ends = in_every_case([same_padding(size, stride, dilation, steps) for steps in shapes_of(x)[:, axis]])
            before, after = ends if auto_pad == "SAME_UPPER" else ends[::-1]
            if x.time and x.time.axis == axis and x.time.is_open and stride > 1:
                raise EdgernnError(NEEDS_LENGTH)
        else:
            before, after = {"NOTSET": pads[place::count] if pads else (0, 0), "VALID": (0, 0)}[auto_pad]
        if min(size, stride, dilation) < 1 or min(before, after) < 0:
            raise EdgernnError("its size, stride, dilation or padding is out of range")
        filters.append(_Filter(axis, int(size), int(stride), int(dilation), (int(before), int(after))))
    return filters


def _take_padding(t: Trace, x: Tensor, filters: list[_Filter]) -> Tensor:
    """Let the filter along time take on the zeros that a Pad left pending. Lay out time if no delay line can serve."""
    if not (time := x.time) or time.axis < 2:
        return t.time.within_step(x, [1])
    own = filters[time.axis - 2]
    padding = (own.padding[0] + time.padding[0], own.padding[1] + time.padding[1])
    if sum(padding) >= own.span or x.ids.shape[time.axis] > 1:
        return t.time.spread(x)
    t.budget.allow([own.span, x.ids.size])
    filters[time.axis - 2] = replace(own, padding=padding)
    return replace(x, time=replace(time, padding=(0, 0)))


def _finished(t: Trace, y: Tensor, filters: list[_Filter], auto_pad: str) -> Tensor:
    if (time := y.time) and auto_pad.startswith("SAME") and any(f.stride > 1 for f in filters if f.axis == time.axis):
        y = t.time.retimed(y, lambda value: t.time.bind_length(value, time.timeline))  # its padding depends on it
    return t.time.settled(y)


@operator("Conv")
def conv(
    t: Trace,
    x: Traced,
    kernel: Traced,
    bias: Traced | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    x, weights = tensor_of(x), constant(kernel, "kernel")
    offsets = None if bias is None else constant(bias, "bias")
    if (
        list(kernel_shape or weights.shape[2:]) != list(weights.shape[2:])
        or (shapes_of(x)[:, 1] != weights.shape[1] * group).any()
    ):
        raise EdgernnError(f"its kernel {list(weights.shape)} does not fit its attributes and its input")
    filters = _filters(x, weights.shape[2:], strides, dilations, pads, auto_pad)
    x = _take_padding(t, x, filters)
    for f in filters:
        if x.time and x.time.axis == f.axis:
            seen_by = partial(taps, t.g, size=f.size, stride=f.stride, dilation=f.dilation, padding=f.padding)
            ids, timeline = t.time.map(x, seen_by, invariants=True)
            x = Tensor(ids, t.time.on(f.axis, timeline))
        else:
            x = replace(x, ids=f.windows(t, x.ids))
    seen = np.moveaxis(x.ids, 1, -1)
    by_tap = np.moveaxis(weights, 1, -1).reshape(len(weights), -1, weights.shape[1])
    if group == 1:
        compute = t.product(by_tap.reshape(len(weights), -1), offsets)
    else:
        compute = t.each(lambda row: apply_kernel(t.g, row, by_tap, offsets))
    ids = t.rowwise(seen.reshape(*seen.shape[: 1 + len(filters)], -1), compute)
    return _finished(t, Tensor(np.moveaxis(ids, -1, 1), x.time), filters, auto_pad)


def _pool(t: Trace, x: Tensor, f: _Filter, largest: bool, count_padding: bool) -> Tensor:
    if x.time_on(f.axis) and sum(f.padding) < f.size:
        t.budget.allow([f.size, x.ids.size])
        if largest:
            return t.time.retimed(x, lambda v: max_pool(t.g, v, f.size, f.stride, f.padding), True)
        return t.time.retimed(x, lambda v: average_pool(t.g, v, f.size, f.stride, f.padding, count_padding), True)
    x = t.time.within_step(x, [f.axis])
    seen = [replace(x, ids=ids) for ids in np.moveaxis(f.windows(t, x.ids, "edge" if largest else "constant"), -1, 0)]
    if largest:
        return maximum(t, *seen)
    present = np.ones([size if axis == f.axis else 1 for axis, size in enumerate(x.ids.shape)], np.float32)
    return mul(t, add(t, *seen), 1 / f.windows(t, present, "edge" if count_padding else "constant").sum(axis=-1))


@operator("MaxPool", "AveragePool")
def pool(
    t: Trace,
    x: Traced,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
    call: Call,
) -> Tensor:
    """`storage_order` concerns only the indices of the maxima, which are refused."""
    x = tensor_of(x)
    filters = _filters(x, kernel_shape, strides, dilations, pads, auto_pad)
    for f in filters:
        if f.dilation > 1 or max(f.padding) >= f.size:
            raise EdgernnError("it is dilated, or has windows that hold only padding")
        if ceil_mode and ((shapes_of(x)[:, f.axis] + sum(f.padding) - f.size) % f.stride).any():
            raise EdgernnError("its ceil_mode adds a window past the end")
        if f.size * f.stride > 1:
            x = _pool(t, x, f, call.node.op == "MaxPool", bool(count_include_pad))
    return _finished(t, x, filters, auto_pad)
