"""The time axis of traced tensors: lining it up, taking steps from it, and laying it out as an ordinary axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder
from edgernn.importers.onnx.tensors import (
    CASES,
    NEEDS_LENGTH,
    Tensor,
    Time,
    Traced,
    constant_ids,
    elements_of,
    ids_of,
    in_every_case,
    in_sample,
    is_uniform,
    moved,
    samples_in,
    shapes_of,
    sources_in,
    tensor_of,
    time_of,
    without_sample,
)
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.ir.schedule import Timeline
from edgernn.layers.sequences import collect, first_step, unroll


class NotTime(Exception):
    """Ends a strict trace: an axis that was taken for time is used as if it held features."""


class TimeAxes:
    def __init__(self, g: SharingBuilder, lengths: dict[str, Array], strict: bool) -> None:
        self.g, self.lengths, self.strict = g, lengths, strict
        self.recurrent: set[str] = set()  # the axes that some recurrence steps along
        self.picks: dict[int, tuple[Value, int]] = {}  # a draft node that is one step of a sequence -> which
        self.counter: tuple[Timeline, Array] | None = None  # within a loop's body: its timeline, and its turns
        self.length_bound: dict[int, str] = {}  # a draft node that is right for one length only -> of which axis
        self._collected: dict[int, Value] = {}
        self._timelines = [Timeline(axis) for axis in lengths]

    def on(self, axis: int, timeline: Timeline) -> Time:
        lengths = np.broadcast_to(timeline.length(self.lengths.get(timeline.axis)), CASES)
        if not lengths.all():
            raise EdgernnError("it leaves no steps of the sequence")
        if timeline not in self._timelines:
            self._timelines.append(timeline)
        return Time(axis, timeline, tuple(lengths.tolist()))

    def of_length(self, axis: int, lengths: Array) -> Time:
        """The time whose open length this is."""
        for timeline in self._timelines:
            if (time := self.on(axis, timeline)).lengths == tuple(lengths):
                return time
        raise EdgernnError(NEEDS_LENGTH)

    def stepping(self, value: Value, timeline: Timeline) -> Value:
        return value if value.timeline else self.g.repeat(value, timeline)

    def bind_length(self, value: Value, timeline: Timeline | None) -> Value:
        if timeline and timeline.axis in self.lengths:
            self.length_bound[value.index] = timeline.axis
        return value

    def own_timeline(self, x: Tensor, axis: int) -> Timeline | None:
        """A decoder steps over vectors that were computed once, such as a repeated summary."""
        sources = [self.g.value(source) for source in np.unique(sources_in(x.ids)) if source >= 0]
        computed_once = self.lengths and not (x.time or self.counter or any(source.timeline for source in sources))
        return Timeline("", count=x.ids.shape[axis]) if computed_once and x.ids.shape[axis] > 1 else None

    def map(self, x: Tensor, change: Callable[[Value], Value], invariants: bool = False) -> tuple[Array, Any]:
        """Pass each source's elements through `change`, which may yield several values for each.

        Return the ids, with those values along a new last axis, and the new timeline. Elements that are the same at
        every step stay as they are, unless `invariants` is set or there are no others.
        """
        assert x.time
        distinct, inverse = np.unique(without_sample(x.ids), return_inverse=True)
        sources = sources_in(distinct)
        groups = np.split(distinct, np.flatnonzero(np.diff(sources)) + 1)
        vectors = [self.g.vector(group) for group in groups]
        invariants = invariants or not any(vector.timeline for vector in vectors)
        parts, timeline = [], None
        for group, vector in zip(groups, vectors, strict=True):
            if vector.timeline or invariants:
                changed = change(self.stepping(vector, x.time.timeline))
                group, timeline = ids_of(changed), changed.timeline
            parts.append(group.reshape(-1, vector.size).T)
        width = max(part.shape[1] for part in parts)
        self.g.budget.allow([x.ids.size, width])
        table = np.concatenate([np.broadcast_to(part, (len(part), width)) for part in parts])
        return in_sample(table[inverse.reshape(x.ids.shape)], samples_in(x.ids)[..., None]), timeline

    def retimed(self, x: Tensor, change: Callable[[Value], Value], invariants: bool = False) -> Tensor:
        """For a change that keeps each value's size. If it leaves no timeline, the axis keeps a length of one."""
        assert x.time
        ids, timeline = self.map(x, change, invariants)
        return self.settled(Tensor(ids[..., 0], timeline and self.on(x.time.axis, timeline), x.dtype))

    def settled(self, x: Tensor) -> Tensor:
        """A sequence of one step is not a sequence."""
        return self.retimed(x, self.g.last) if x.time and x.time.lengths == (1,) * CASES else x

    def _all_steps(self, value: Value, steps: int) -> Value:
        if value.index not in self._collected:
            self.g.budget.allow([steps, value.size])
            self._collected[value.index] = self.bind_length(collect(self.g, value, steps), value.timeline)
        return self._collected[value.index]

    def pick(self, x: Tensor, places: Array) -> Tensor:
        """One step, whose place is given for each case."""
        time = x.time
        assert time
        lengths = np.array(time.lengths)
        if ((places < -lengths) | (places >= lengths)).any():
            raise EdgernnError(f"it takes step {places[0]} of {lengths[0]}")
        places = places % lengths

        def take(value: Value) -> Value:
            if (places == lengths - 1).all():
                picked = self.g.last(value)
            elif not places.any():
                picked = first_step(self.g, value)
            else:
                picked = self.g.slice(self._all_steps(value, time.steps), places[0] * value.size, value.size)
            if not time.is_open:
                self.picks[picked.index] = (value, int(places[0]))
            return picked

        return self.retimed(x, take)

    def spread(self, x: Tensor) -> Tensor:
        """All steps side by side, which needs a fixed length. It is how any operator can work across time."""
        if not (time := x.time):
            return x
        if self.strict and time.timeline.axis in self.lengths.keys() - self.recurrent:
            raise NotTime
        shape = self.g.budget.allow(in_every_case(shapes_of(x)))
        ids, _ = self.map(x, lambda value: self._all_steps(value, time.steps))
        ids = np.pad(
            ids.reshape(math.prod(shape[: time.axis]) * time.outer, -1, time.steps), [(0, 0), (0, 0), time.padding]
        )
        return Tensor(ids.swapaxes(1, 2).reshape(shape), None, x.dtype)

    def within_step(self, x: Any, axes: Sequence[int] = ()) -> Any:
        """The tensor in a form where these axes are not time, and no padding is pending."""
        time = time_of(x)
        # A loop's body has a step of its own, which must not be confused with that of a sequence it looks over.
        return self.spread(x) if time and (time.axis in axes or any(time.padding) or self.counter) else x

    def _along_time(self, operand: Traced, ids: Array, time: Time, width: int) -> Array | None:
        """One step of an operand that has no time axis of its own, if it can follow this one."""
        size = ids.shape[time.axis]
        if size == 1:
            return ids
        if size != width * time.steps:
            raise EdgernnError(f"it combines {size} values with {width * time.steps} steps")
        if is_uniform(ids, time.axis):
            return ids.take([0], time.axis)
        if isinstance(operand, Tensor) or width > 1:
            return None
        steps = np.moveaxis(ids, time.axis, 0)
        if np.all(np.equal(steps.T, constant_ids(np.arange(size)))):
            return np.full_like(ids.take([0], time.axis), ids_of(self.g.step_number(time.timeline))[0])
        step = self.bind_length(unroll(self.g, self.g.vector(steps), size, time.timeline), time.timeline)
        return np.moveaxis(ids_of(step).reshape(steps[:1].shape), 0, time.axis)

    def align(self, operands: Sequence[Traced]) -> tuple[list[Array], Time | None]:
        """Ids of one rank that describe the same step, and the time that they then share."""
        rank = max(x.ndim for x in operands)

        def widened(x: Traced) -> Tensor:
            tensor, extra = self.within_step(tensor_of(x)), rank - x.ndim
            axis = tensor.time and tensor.time.axis + extra
            return moved(tensor, lambda ids: ids.reshape((1,) * extra + ids.shape), axis=axis)

        tensors = [widened(x) for x in operands]
        times = {(x.time, x.ids.shape[x.time.axis]) for x in tensors if x.time}
        if len(times) == 1:
            time, width = times.pop()
            pairs = zip(operands, tensors, strict=True)
            arrays = [x.ids if x.time else self._along_time(source, x.ids, time, width) for source, x in pairs]
            if len(lined_up := [array for array in arrays if array is not None]) == len(arrays):
                return lined_up, time
        return [self.spread(x).ids for x in tensors], None

    def reshape(self, x: Any, shapes: Any) -> Any:
        """To a shape for each case, of the same size."""
        if time := time_of(x):
            before = math.prod(x.ids.shape[: time.axis]) * time.outer
            after = x.ids.size // before
            for axis in range(len(shapes[0])):
                others = {(tuple(shape[:axis]), tuple(shape[axis + 1 :])) for shape in shapes}
                lead, trail = next(iter(others))
                if len(others) == 1 and before % math.prod(lead) == 0 and after % math.prod(trail) == 0:
                    changed = replace(time, axis=axis, outer=before // int(math.prod(lead)))
                    return Tensor(x.ids.reshape(*lead, -1, *trail), changed, x.dtype)
            x = self.spread(x)
        shape = in_every_case(shapes)
        if math.prod(shape) != elements_of(x).size:
            raise EdgernnError(f"it reshapes {list(elements_of(x).shape)} to {shape}")
        return moved(x, lambda array: array.reshape(shape))
