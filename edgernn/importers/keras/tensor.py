"""A Keras tensor as a value of the graph: at most one axis runs along the steps, and the rest lie in the vector."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.scope import Scope
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.ir.schedule import Timeline
from edgernn.layers import sequences

MAX_ELEMENTS = 1 << 22
Shape = tuple[Any, ...]  # whole numbers, and None for a time axis of any length


def checked(shape: Sequence[Any]) -> Shape:
    known = [size for size in shape if size is not None]
    if not all(type(size) is int and size > 0 for size in known):
        raise EdgernnError(f"it would yield the shape {tuple(shape)!r:.80}")
    if math.prod(known) > MAX_ELEMENTS or len(shape) > 8:
        raise EdgernnError(f"its shape {tuple(shape)!r:.80} is past the limit of {MAX_ELEMENTS:,} values on 8 axes")
    return tuple(shape)


def changed(shape: Shape, axis: int | None, *sizes: int | None) -> Shape:
    """With the given sizes in place of one axis."""
    return shape if axis is None else (*shape[:axis], *sizes, *shape[axis:][1:])


@dataclass(frozen=True, eq=False)
class Tensor:
    """Shapes and axes leave out the batch. Methods return tensors without a mask.

    With a `time` axis but no timeline, the value is the same at every step, and takes the steps of what it meets.
    With a timeline but no `time` axis, it is one step inside TimeDistributed.
    """

    scope: Scope
    value: Value
    shape: Shape
    time: int | None = None
    mask: "Tensor | None" = None  # 1 or 0 for each vector along the last axis

    def __post_init__(self) -> None:
        if math.prod(checked(self.step_shape)) != self.value.size or checked(self.shape).count(None) > 1:
            raise EdgernnError(f"it puts {self.value.size} values into the shape {self.shape}")

    @classmethod
    def constant(cls, scope: Scope, values: Any) -> "Tensor":
        return cls(scope, scope.g.const(values), np.shape(values))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def step_shape(self) -> Shape:
        return changed(self.shape, self.time, 1)

    @property
    def timeline(self) -> Timeline | None:
        return self.value.timeline

    @property
    def is_repeated(self) -> bool:
        return self.time is not None and self.timeline is None

    @property
    def is_one_step(self) -> bool:
        return self.time is None and self.timeline is not None

    def axis(self, keras_axis: int, added: int = 0) -> int:
        """From Keras's numbering, which counts the batch. `added` is how many axes the result will gain."""
        rank = self.rank + added
        if not 0 < abs(keras_axis) <= rank:
            raise EdgernnError(f"its axis {keras_axis} is the batch, or is not an axis of its input")
        return keras_axis - 1 if keras_axis > 0 else keras_axis + rank

    def axes(self, keras_axes: int | list[int] | None) -> list[int]:
        return sorted({self.axis(axis or 0) for axis in (keras_axes if isinstance(keras_axes, list) else [keras_axes])})

    def holding(self, value: Value, shape: Shape | None = None) -> "Tensor":
        return Tensor(self.scope, value, self.shape if shape is None else shape, self.time)

    def masked(self, mask: "Tensor | None") -> "Tensor":
        return replace(self, mask=mask)

    # Changing which axis is time

    def sized(self) -> "Tensor":
        """With a known length, on which the caller's result depends."""
        if self.time is None or self.timeline is None:
            return self
        self.scope.exact_axes.add(self.timeline.axis)
        steps = self.shape[self.time] or int(self.timeline.length(self.scope.longest()))
        return self.holding(self.value, changed(self.shape, self.time, steps))

    def static(self) -> "Tensor":
        """With all its steps in one vector."""
        if self.time is None:
            return self
        g, shape = self.scope.g, self.sized().shape
        if self.is_repeated:
            return self.one_step().broadcast_to(shape)
        steps = shape[self.time]
        self.scope.collecting.add(g.current_layer)
        # A delay line lets the model stream, but it is shifted at every step: where nothing streams, read the rows.
        stored = steps > 1 and self.scope.findings.cannot_stream
        value = g.whole(self.value, steps) if stored else sequences.collect(g, self.value, steps)
        return Tensor(self.scope, value, (steps, *changed(shape, self.time))).moved(0, self.time)

    def one_step(self) -> "Tensor":
        return Tensor(self.scope, self.value, self.step_shape)

    def along(self, axis: int, timeline: Timeline | None = None) -> "Tensor":
        """As a sequence along this axis. A given timeline must have as many steps."""
        g, own, steps = self.scope.g, self.timeline, self.shape[axis]
        if self.is_one_step:
            raise EdgernnError("it steps through a sequence inside TimeDistributed, so time would have two axes")
        if self.time != axis:
            rows = self.static().moved(axis, 0)
            if rows.shape[0] == rows.value.size > 1 and (name := self.scope.input_behind(rows.value)):
                self.scope.findings.sequences.add(name)
            self.scope.exact_axes.update([timeline.axis] if timeline else [])
            value = sequences.unroll(g, rows.value, rows.shape[0], timeline)
            return Tensor(self.scope, value, rows.moved(0, axis).shape, axis)
        if own is None:
            return self.holding(sequences.unroll(g, self.value, 1, timeline or Timeline("", count=steps)))
        if timeline is None or timeline == own:
            return self.holding(self.value)
        if steps is None and own.axis != timeline.axis:
            self.scope.findings.joined.add((own.axis, timeline.axis))
        self.scope.exact_axes.add(timeline.axis)
        return self.sized().holding(g.ahead(self.value, 0, timeline))

    # Moving elements

    def rearranged(self, move: Callable[[Array], Array], time: int | None) -> "Tensor":
        """Do to the elements what `move` does to one step's array, whose time axis has size 1 and ends up at `time`."""
        places = move(np.arange(self.value.size).reshape(self.step_shape))
        self.scope.effort.spend(elements=max(places.size, self.value.size))
        shape = changed(places.shape, time, None if self.time is None else self.shape[self.time])
        return Tensor(self.scope, self.scope.g.gather(self.value, places), checked(shape), time)

    def transposed(self, order: Sequence[int]) -> "Tensor":
        time = None if self.time is None else list(order).index(self.time)
        return self.rearranged(lambda places: places.transpose(order), time)

    def moved(self, source: int, target: int) -> "Tensor":
        order = [axis for axis in range(self.rank) if axis != source]
        order.insert(target, source)
        return self.transposed(order)

    def expanded(self, axis: int) -> "Tensor":
        time = None if self.time is None else self.time + (axis <= self.time)
        return Tensor(self.scope, self.value, (*self.shape[:axis], 1, *self.shape[axis:]), time)

    def squeezed(self, axis: int) -> "Tensor":
        x = self.static() if axis == self.time else self
        time = None if x.time is None else x.time - (axis < x.time)
        return Tensor(x.scope, x.value, changed(x.shape, axis), time)

    def broadcast_to(self, shape: Shape) -> "Tensor":
        """The time axis, if it has one, stays as it is."""
        step_shape = checked(changed(shape, self.time, 1))
        return self.rearranged(lambda places: np.broadcast_to(places, step_shape), self.time)

    def over(self, axes: Sequence[int], function: Callable[[Value, int], Value]) -> "Tensor":
        """Apply a function to the vectors that lie along these axes. It gets them side by side, and their number.

        Where it changes their size, the first of the axes takes the new size, and the others 1.
        """
        x = self.static() if self.time in axes else self
        order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
        x, kept = x.transposed(order), x.rank - len(axes)
        groups = math.prod(x.step_shape[:kept])
        y = function(x.value, groups)
        shape = x.shape if y.size == x.value.size else (*x.shape[:kept], y.size // groups, *[1] * (len(axes) - 1))
        return x.holding(y, shape).transposed(np.argsort(order).tolist())
