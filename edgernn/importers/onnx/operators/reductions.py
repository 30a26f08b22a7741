"""Sums, means and extremes. Over time they are running values, so they stream."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edgernn.importers.onnx.operators.arithmetic import mul
from edgernn.importers.onnx.operators.shapes import squeeze
from edgernn.importers.onnx.tensors import Tensor, Traced, axis_in, constant, ids_of, integers, sources_in
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import OPERATORS, operator
from edgernn.ir.builder import Builder, Value
from edgernn.ir.graph import Array
from edgernn.layers.pooling import running_extreme, running_mean, running_sum

_OVER_TIME: dict[str, Callable[[Builder, Value], Value]] = {
    "sum": running_sum,
    "mean": running_mean,
    "max": running_extreme,
    "min": partial(running_extreme, op="min"),
}
_OVER_GROUPS: dict[str, Callable[[Builder, Value, int], Value]] = {
    "sum": Builder.reduce_sum,
    "mean": lambda g, x, groups: g.reduce_sum(x, groups, groups / x.size),
    "max": Builder.reduce_max,
    "min": lambda g, x, groups: -g.reduce_max(-x, groups),
}


def reduced(t: Trace, x: Traced, axes: list[int], kind: str) -> Any:
    """The axes stay, with a size of one."""
    if not isinstance(x, Tensor):
        return getattr(np, kind)(constant(x, "input"), tuple(axes), keepdims=True).astype(x.dtype)
    if x.time and x.time.axis in axes and x.time_on(x.time.axis):
        x = t.time.retimed(x, lambda value: t.g.last(_OVER_TIME[kind](t.g, value)), invariants=True)
    x = t.time.within_step(x, axes)

    def compute(rows: Array) -> Array:
        apart = len(np.unique(sources_in(rows[:, 0]))) == len(rows)
        parts = rows[:, None] if apart else [rows]
        return np.concatenate([ids_of(_OVER_GROUPS[kind](t.g, t.g.vector(part), len(part))) for part in parts])[:, None]

    return t.along(x, axes, compute) if math.prod(x.ids.shape[axis] for axis in axes) > 1 else x


def _reduction(name: str, reduce: Callable[[Trace, Traced, list[int]], Any]) -> None:
    @operator(name)
    def node(t: Trace, x: Traced, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = [] if axes is None else sorted({axis_in(x, axis) for axis in integers(axes, "axes")})
        chosen = chosen if chosen or noop_with_empty_axes else list(range(x.ndim))
        result = reduce(t, x, chosen)
        return result if keepdims else squeeze(t, result, chosen)


def _sum_of_squares(t: Trace, x: Traced, axes: list[int]) -> Any:
    return reduced(t, mul(t, x, x), axes, "sum")


for _kind in _OVER_TIME:
    _reduction(f"Reduce{_kind.capitalize()}", partial(reduced, kind=_kind))
_reduction("ReduceSumSquare", _sum_of_squares)
_reduction("ReduceL2", lambda t, x, axes: OPERATORS["Sqrt"](t, _sum_of_squares(t, x, axes)))
_reduction("ReduceProd", lambda t, x, axes: reduced(t, constant(x, "input"), axes, "prod"))
operator("GlobalAveragePool")(lambda t, x: reduced(t, x, list(range(2, x.ndim)), "mean"))
operator("GlobalMaxPool")(lambda t, x: reduced(t, x, list(range(2, x.ndim)), "max"))
