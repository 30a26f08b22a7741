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
from edgernn.ir.graph import Array
from edgernn.layers.pooling import running, within_groups


def reduced(t: Trace, x: Traced, axes: list[int], kind: str) -> Any:
    """The axes stay, with a size of one."""
    if not isinstance(x, Tensor):
        return getattr(np, kind)(constant(x, "input"), tuple(axes), keepdims=True).astype(x.dtype)
    if x.time and x.time.axis in axes and x.time_on(x.time.axis):
        x = t.time.retimed(x, lambda value: t.g.last(running(t.g, value, kind)), invariants=True)
    x = t.time.within_step(x, axes)

    def compute(rows: Array) -> Array:
        apart = len(np.unique(sources_in(rows[:, 0]))) == len(rows)
        parts = rows[:, None] if apart else [rows]
        results = [within_groups(t.g, t.g.vector(part), len(part), kind) for part in parts]
        return np.concatenate([ids_of(y) for y in results])[:, None]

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


for _kind in ("sum", "mean", "max", "min"):
    _reduction(f"Reduce{_kind.capitalize()}", partial(reduced, kind=_kind))
_reduction("ReduceSumSquare", _sum_of_squares)
_reduction("ReduceL2", lambda t, x, axes: OPERATORS["Sqrt"](t, _sum_of_squares(t, x, axes)))
_reduction("ReduceProd", lambda t, x, axes: reduced(t, constant(x, "input"), axes, "prod"))
operator("GlobalAveragePool")(lambda t, x: reduced(t, x, list(range(2, x.ndim)), "mean"))
operator("GlobalMaxPool")(lambda t, x: reduced(t, x, list(range(2, x.ndim)), "max"))
