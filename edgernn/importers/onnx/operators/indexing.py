"""Operators that take part of a tensor, along time or within a step."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.operators.shapes import squeeze, unsqueeze
from edgernn.importers.onnx.tensors import (
    CASES,
    INT,
    NEEDS_LENGTH,
    Tensor,
    Time,
    Traced,
    Varying,
    axis_in,
    cases_of,
    constant,
    constant_ids,
    elements_of,
    ids_of,
    in_every_case,
    in_sample,
    integers,
    is_uniform,
    moved,
    places_in,
    samples_in,
    shapes_of,
    sources_in,
    spans_all,
    tensor_of,
    time_of,
    without_sample,
)
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import Call, operator
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.layers.sequences import crop


def _steps(t: Trace, x: Tensor, time: Time, chosen: list[range], cut: slice) -> Tensor | None:
    """The steps chosen in each case, if they can be taken without laying out the whole sequence."""
    stride, pairs = chosen[0].step, list(zip(chosen, time.lengths, strict=True))
    if all(len(steps) == 1 for steps in chosen):
        return t.time.pick(x, np.array([steps[0] for steps in chosen]))
    if all(steps == range(length)[::-1] for steps, length in pairs):
        return t.time.retimed(x, t.g.reverse)
    if stride < 0 or not all(chosen):
        return None
    start = in_every_case([steps.start for steps in chosen])
    end = in_every_case([length - steps.stop if steps[-1] + stride < length else 0 for steps, length in pairs])
    any_length = time.is_open or (cut.start >= 0 and not (end and cut.stop > 0))

    def take(value: Value) -> Value:
        return t.time.bind_length(
            t.g.sample(crop(t.g, value, start, end), 0, stride), None if any_length else time.timeline
        )

    return t.time.retimed(x, take)


def _sliced(t: Trace, x: Any, axis: int, cuts: list[slice]) -> Any:
    """`cuts` has a slice for each case."""
    chosen = [range(size)[cut] for size, cut in zip(shapes_of(x)[:, axis].tolist(), cuts, strict=True)]
    if all(part == range(size) for part, size in zip(chosen, shapes_of(x)[:, axis], strict=True)):
        return x
    if isinstance(x, Tensor) and (time := x.time_on(axis)) and (steps := _steps(t, x, time, chosen, cuts[0])):
        return steps
    in_every_case([(part.start, part.stop, part.step) for part in chosen])
    return moved(t.time.within_step(x, [axis]), lambda array: array[(slice(None),) * axis + (cuts[0],)])


def flipped(t: Trace, x: Traced, axis: int) -> Any:
    return _sliced(t, x, axis_in(x, axis), [slice(None, None, -1)] * CASES)


@operator("Slice")
def slice_node(t: Trace, x: Traced, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Traced:
    if any(isinstance(bound, Varying) and bound.counts for bound in (starts, ends)):
        raise EdgernnError("its bounds change from step to step")
    firsts, lasts = cases_of(starts, "start").T.tolist(), cases_of(ends, "end").T.tolist()
    chosen = range(len(firsts)) if axes is None else integers(axes, "axes")
    strides = [1] * len(firsts) if steps is None else integers(steps, "step")
    for axis, first, last, stride in zip(chosen, firsts, lasts, strides, strict=True):
        x = _sliced(t, x, axis_in(x, axis), [slice(*ends, stride) for ends in zip(first, last, strict=True)])
    return x


@operator("Split")
def split_node(
    t: Trace, x: Traced, split: Any = None, *, axis: int = 0, num_outputs: int | None = None, call: Call
) -> list[Traced]:
    axis, parts = axis_in(x, axis), len(call.node.outputs)
    size = in_every_case(shapes_of(x)[:, axis])
    sizes = [-(-size // parts)] * parts if split is None else integers(split, "split")
    if len(sizes) != (num_outputs or parts) or min(sizes) < 0 or (split is not None and sum(sizes) != size):
        raise EdgernnError(f"it splits {size} values into {parts} parts of {sizes}")
    return [_sliced(t, x, axis, [slice(*ends)] * CASES) for ends in pairwise(accumulate(sizes, initial=0))]


def _embed(t: Trace, table: Array, tokens: Tensor) -> Tensor:
    source = int(sources_in(tokens.ids).max())
    if source in t.time.picks and (sources_in(tokens.ids) == source).all():  # look up every step, then take this one
        sequence, step = t.time.picks[source]
        assert sequence.timeline
        ids = in_sample(ids_of(sequence)[places_in(tokens.ids)], samples_in(tokens.ids))
        every = _embed(t, table, Tensor(ids[None], t.time.on(0, sequence.timeline), tokens.dtype))
        return squeeze(t, t.time.pick(every, np.full(CASES, step)), [0])
    if not t.tokens.cover(tokens.ids):
        is_position = tokens.time and tokens.time.is_open and tokens.dtype.kind != "f" and tokens.ndim < 3
        raise EdgernnError(NEEDS_LENGTH if is_position else "its indices are computed from more than one token")
    tokens = t.time.within_step(tokens)
    rows = table.reshape(len(table), -1)
    ids = t.rowwise(
        tokens.ids[..., None], lambda each: np.stack([ids_of(t.tokens.look_up(rows, x)) for x in each[:, 0]])
    )
    return Tensor(ids.reshape(tokens.ids.shape + table.shape[1:]), tokens.time, table.dtype)


def _step_at(t: Trace, x: Tensor, axis: int, place: Tensor) -> Tensor:
    """The step that an input names, such as the last one before the padding. It is held once it has passed."""
    if not x.time or not x.time_on(axis) or place.time or len(np.unique(without_sample(place.ids))) > 1:
        raise EdgernnError("its indices depend on the model's input")
    passed = t.g.elementwise("greater", t.g.step_number(x.time.timeline), t.g.vector(place.ids.flat[:1]))

    def hold(value: Value) -> Value:
        held = t.g.state("held", value.size, value.timeline)
        return t.g.last(t.g.update(held, t.g.select(passed, held, value)))

    return t.time.retimed(x, hold)


def _current_step(t: Trace, x: Tensor, time: Time, place: Varying) -> Tensor:
    """What a loop's body reads of a sequence."""
    assert t.time.counter
    timeline, turns = t.time.counter
    places = place.cases.reshape(CASES)
    backwards = (places == np.array(time.lengths) - 1 - turns).all()
    if time.timeline != timeline or not (backwards or (places == turns).all()):
        raise EdgernnError("it reads a step other than the loop's own")
    return replace(t.time.retimed(x, t.g.reverse) if backwards else x, time=None)


def _one_step(t: Trace, x: Tensor, axis: int, place: Traced) -> Tensor | None:
    if isinstance(place, Tensor):
        if place.ids.size > 1:
            raise EdgernnError("its indices depend on the model's input")
        return _step_at(t, x, axis, place)
    if not (time := x.time_on(axis)) or (places := cases_of(place, "index")).size != CASES:
        return None
    if isinstance(place, Varying) and place.counts:
        return _current_step(t, x, time, place)
    return t.time.pick(x, places.reshape(CASES))


@operator("Gather")
def gather(t: Trace, x: Traced, indices: Traced, *, axis: int = 0) -> Any:
    axis = axis_in(x, axis)
    if isinstance(indices, Tensor) and not isinstance(x, Tensor) and axis == 0:
        return _embed(t, constant(x, "table"), indices)
    if step := isinstance(x, Tensor) and _one_step(t, x, axis, indices):
        return unsqueeze(t, squeeze(t, step, [axis]), range(axis, axis + indices.ndim))
    places, x = constant(indices, "index"), t.time.within_step(x, [axis])
    shape, time = elements_of(x).shape, time_of(x)
    t.budget.allow(shape[:axis] + places.shape + shape[axis + 1 :])
    new_axis = time and time.axis + (places.ndim - 1) * (time.axis > axis)
    return moved(x, lambda array: array.take(places, axis), axis=new_axis)


@operator("GatherElements")
def gather_elements(t: Trace, x: Traced, indices: Traced, *, axis: int = 0) -> Any:
    axis = axis_in(x, axis)
    if isinstance(indices, Tensor) and isinstance(x, Tensor) and indices.ids.shape == x.ids.shape:
        return _step_at(t, x, axis, indices)
    places, x = constant(indices, "index"), t.time.within_step(x, range(x.ndim))
    spanned = tuple(slice(None if other == axis else size) for other, size in enumerate(places.shape))
    return moved(x, lambda array: np.take_along_axis(array[spanned], places, axis))


@operator("GatherND")
def gather_nd(t: Trace, x: Traced, indices: Traced, *, batch_dims: int = 0) -> Any:
    if batch_dims:
        raise EdgernnError("its batch_dims is not supported")
    if isinstance(x, Tensor) and isinstance(indices, Tensor):  # `x[arange(batch), lengths - 1]`
        samples, steps = indices.ids.T
        if np.array_equal(samples, constant_ids(np.arange(len(x.ids)))):
            return squeeze(t, _step_at(t, x, 1, replace(indices, ids=steps)), [1])
    places, x = constant(indices, "index"), t.time.within_step(x, range(x.ndim))
    t.budget.allow(places.shape[:-1] + elements_of(x).shape[places.shape[-1] :])
    return moved(x, lambda array: array[tuple(np.moveaxis(places, -1, 0))])


def _scattered(t: Trace, x: Traced, places: tuple[Array, ...], updates: Traced, reduction: str) -> Traced:
    if reduction != "none":
        raise EdgernnError(f'its reduction "{reduction}" is not supported')
    if isinstance(x, Tensor) or isinstance(updates, Tensor):
        x, updates = t.time.spread(tensor_of(x)), t.time.spread(tensor_of(updates))
    result = elements_of(x).copy()
    result[places] = elements_of(updates)
    return moved(x, lambda _: result)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    t: Trace, x: Traced, indices: Traced, updates: Traced, *, axis: int = 0, reduction: str = "none"
) -> Traced:
    chosen = constant(indices, "index")
    places: list[Array] = list(np.indices(chosen.shape, sparse=True))
    places[axis] = chosen
    return _scattered(t, x, tuple(places), updates, reduction)


@operator("ScatterND")
def scatter_nd(t: Trace, x: Traced, indices: Traced, updates: Traced, *, reduction: str = "none") -> Traced:
    return _scattered(t, x, tuple(np.moveaxis(constant(indices, "index"), -1, 0)), updates, reduction)


@operator("ReverseSequence")
def reverse_sequence(t: Trace, x: Traced, lengths: Traced, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    if not spans_all(lengths, x, time_axis):
        raise EdgernnError("it reverses only part of the sequence")
    return flipped(t, x, time_axis)


@operator("TopK")
def top_k(t: Trace, x: Traced, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Traced]:
    """Only as PyTorch sorts a batch by length before packing it: a sample on its own is already in order."""
    array = elements_of(x)
    if x.ndim != 1 or time_of(x) or integers(k, "count") != [len(array)]:
        raise EdgernnError("it ranks values. Export the scores, and rank them in your own code")
    if isinstance(x, Tensor):
        if not is_uniform(without_sample(array), 0):
            raise EdgernnError("it sorts values. Export the scores, and sort them in your own code")
        return [x, np.arange(len(array), dtype=INT)]
    order = np.argsort(-array if largest else array, kind="stable")
    return [array[order], order]
