"""Computing on tensors of ids: each distinct row or element is computed once, for one sample and one step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder, is_interleaved
from edgernn.importers.onnx.file import OnnxFile
from edgernn.importers.onnx.limits import Budget
from edgernn.importers.onnx.rolling import Roller
from edgernn.importers.onnx.tensors import (
    Tensor,
    Traced,
    constants_in,
    ids_of,
    in_sample,
    is_uniform,
    samples_in,
    sources_in,
    without_sample,
)
from edgernn.importers.onnx.time_axes import TimeAxes
from edgernn.importers.onnx.tokens import Tokens
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array

# From distinct rows of ids, `[rows, width]`, to the ids of their results, `[rows, any width]`.
Compute = Callable[[Array], Array]

_SORTING_COST = 16  # of one element, against copying it


class Manner(Enum):
    FULL = auto()
    STRICT = auto()  # gives up as soon as the supposed time axis is used as if it held features
    SKETCH = auto()  # only the structure matters, so a long block of steps is cut short


class Trace:
    """One attempt to turn a file into a draft."""

    def __init__(self, file: OnnxFile, budget: Budget, lengths: dict[str, Array], batch: int, manner: Manner) -> None:
        self.file, self.budget, self.batch, self.manner = file, budget, batch, manner
        self.g = SharingBuilder(budget)
        self.time = TimeAxes(self.g, lengths, manner is Manner.STRICT)
        self.roller = Roller(self.time)
        self.tokens = Tokens(self.g)
        self.initial_sources: list[set[int]] = []  # for each recurrent node, where its initial state comes from
        self.parameters: dict[str, int] = {}

    def rowwise(self, ids: Array, compute: Compute) -> Array:
        """Replace each row, along the last axis, by what is computed from it."""
        samples = samples_in(ids)
        sample = samples.max(axis=-1, keepdims=True)
        if ((samples != sample) & (samples != 0)).any():
            raise EdgernnError("it mixes the samples of a batch")
        ids = without_sample(ids)
        for axis in range(ids.ndim - 1):
            if ids.shape[axis] > 1 and is_uniform(ids, axis):
                ids = ids.take([0], axis)
        rows = np.ascontiguousarray(ids.reshape(-1, ids.shape[-1]))
        self.budget.spend(samples.size + len(rows) * _SORTING_COST)
        whole_rows = rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
        _, first, inverse = np.unique(whole_rows, return_index=True, return_inverse=True)
        order = np.argsort(first)
        results = compute(rows[first[order]])
        self.budget.allow([sample.size, results.shape[1]])
        return in_sample(results[np.argsort(order)[inverse]].reshape(*ids.shape[:-1], -1), sample)

    def each(self, function: Callable[[Value], Value]) -> Compute:
        return lambda rows: np.stack([ids_of(function(self.g.vector(row))) for row in rows])

    def along(self, x: Tensor, axes: Sequence[int], compute: Compute) -> Tensor:
        """Rows span these axes. A result of another width takes the place of the first of them."""
        x = self.time.within_step(x, axes)
        last = range(-len(axes), 0)
        ids = np.moveaxis(x.ids, axes, last)
        lead, spanned = ids.shape[: ids.ndim - len(axes)], ids.shape[ids.ndim - len(axes) :]
        results = self.rowwise(ids.reshape(*lead, -1), compute)
        if results.shape[-1] != math.prod(spanned):
            spanned = (results.shape[-1],) + (1,) * (len(axes) - 1)
        return replace(x, ids=np.moveaxis(results.reshape(lead + spanned), last, axes))

    def product(self, weights: Array, bias: Array | None = None) -> Compute:
        """`weights` is `[outputs, width]`. Every row gets the same matrix, so that it is stored once."""

        def compute(rows: Array) -> Array:
            if weights.shape[1] != rows.shape[1]:
                raise EdgernnError(f"its weights take {weights.shape[1]} values, but it is given {rows.shape[1]}")
            matrix, offsets = weights, np.zeros(len(weights), np.float32) + (0 if bias is None else bias)
            fixed = ((sources_in(rows) < 0) & (rows == rows[0])).all(axis=0)
            if fixed.any() and not fixed.all():  # such as taps that only ever see padding
                offsets = offsets + matrix[:, fixed] @ constants_in(rows[0, fixed])
                matrix, rows = matrix[:, ~fixed], rows[:, ~fixed]
            if is_interleaved(rows[0]):  # the columns move now, and not the values at every step
                order = np.argsort(rows[0], kind="stable")
                matrix, rows = matrix[:, order], rows[:, order]
            matrix = np.ascontiguousarray(matrix, np.float32)
            return self.each(lambda x: self.g.linear(matrix, x, offsets))(rows)

        return compute

    def elementwise(self, function: Callable[..., Any], *operands: Traced, dtype: np.dtype | None = None) -> Tensor:
        """`function` gets a `Value`, or an array for an operand that is constant, and never arrays alone."""
        arrays, time = self.time.align(operands)
        self.budget.allow(np.broadcast_shapes(*(array.shape for array in arrays)))
        largest_first = sorted(range(len(arrays)), key=lambda place: -arrays[place].size)

        def compute(rows: Array) -> Array:
            if self.tokens.cover(rows):
                return np.stack([ids_of(self.tokens.apply(function, list(row))) for row in rows])
            sources, results = sources_in(rows), np.empty((len(rows), 1), np.int64)
            # One node for each combination of sources, in the order in which a source holds its elements.
            leading = [place for place in largest_first if (sources[:, place] >= 0).any()][:1]
            order = np.lexsort((*rows.T[leading], *sources.T))
            for group in np.split(order, np.flatnonzero(np.diff(sources[order], axis=0).any(axis=1)) + 1):
                parts: list[Any] = [self.g.operand(ids[:1] if is_uniform(ids, 0) else ids) for ids in rows[group].T]
                if not any(isinstance(part, Value) for part in parts):
                    parts[0] = self.g.const(parts[0])
                results[group, 0] = ids_of(function(*parts))
            return results

        ids = self.rowwise(np.stack(np.broadcast_arrays(*arrays), axis=-1), compute)[..., 0]
        return Tensor(ids, time, dtype or operands[0].dtype)
