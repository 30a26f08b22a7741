"""If, Loop and Scan. A loop over the steps of a sequence is a recurrence: its body is traced once, as one step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.file import OnnxGraph
from edgernn.importers.onnx.operators.indexing import flipped, gather
from edgernn.importers.onnx.operators.shapes import concat, unsqueeze
from edgernn.importers.onnx.tensors import (
    CASES,
    INT,
    Tensor,
    Time,
    Traced,
    Varying,
    axis_in,
    cases_of,
    constant,
    ids_of,
    in_every_case,
    in_sample,
    is_uniform,
    samples_in,
    shapes_of,
    sources_in,
    tensor_of,
    time_of,
    without_sample,
)
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import Blocked, Call, operator
from edgernn.ir.builder import Value


@operator("If", takes_lengths=True)
def branch(t: Trace, condition: Traced, *, then_branch: OnnxGraph, else_branch: OnnxGraph, call: Call) -> list[Any]:
    return call.run(then_branch if constant(condition, "condition").item() else else_branch)


class _State:
    """A tensor that one turn hands to the next."""

    def __init__(self, t: Trace, start: Traced, time: Time) -> None:
        self.t, self.time = t, time
        start = t.time.spread(tensor_of(start))
        ids = without_sample(start.ids)
        # The samples of a batch share one state. If that guess is wrong, `finish` finds out.
        self.shared = ids.ndim > 1 and len(ids) > 1 and is_uniform(ids, 0) and len(ids) == t.batch
        ids = ids[:1] if self.shared else ids
        self.value = t.g.state("h", ids.size, time.timeline, t.g.operand(ids.ravel()))
        held = np.broadcast_to(ids_of(self.value).reshape(ids.shape), start.ids.shape)
        samples = (
            np.arange(1, len(held) + 1).reshape(-1, *(1,) * (ids.ndim - 1)) if self.shared else samples_in(start.ids)
        )
        self.tensor = Tensor(in_sample(held, samples), None, start.dtype)
        t.initial_sources.append(set(np.unique(sources_in(ids)).tolist()))

    def finish(self, new: Traced) -> Tensor:
        """Take the update, and return the value after the last turn."""
        new = tensor_of(new)
        ids = without_sample(new.ids)
        if new.time or ids.shape != self.tensor.ids.shape:
            raise EdgernnError("a value that it carries changes its shape")
        if self.t.batch > 1 and not (
            self.shared and is_uniform(ids, 0) and (samples_in(new.ids) == samples_in(self.tensor.ids)).all()
        ):
            raise EdgernnError("it mixes the samples of a batch")
        value: Value = self.t.g.update(self.value, self.t.g.vector(ids[:1] if self.shared else ids))
        last = ids_of(self.t.g.last(self.t.time.stepping(value, self.time.timeline)))
        return replace(
            new, ids=in_sample(last.reshape((1, *ids.shape[1:]) if self.shared else ids.shape), samples_in(new.ids))
        )


@contextmanager
def _stepping(t: Trace, time: Time) -> Iterator[Varying]:
    """Yield the counter: the first turn, one in the middle, and the last two."""
    if t.time.counter:
        raise EdgernnError("it is a recurrence inside another one")
    lengths = np.array(time.lengths)
    turns = np.array([0, lengths[1] // 2, lengths[2] - 2, lengths[3] - 1]).clip(0, lengths - [2, 2, 2, 1])
    t.time.counter = (time.timeline, turns)
    t.time.recurrent.add(time.timeline.axis)
    try:
        yield Varying(turns, counts=True)
    finally:
        t.time.counter = None


def _stacked(t: Trace, step: Traced, time: Time, axis: int = 0) -> Tensor:
    if time_of(step):
        raise EdgernnError("it yields a whole sequence at every step")
    stacked = unsqueeze(t, tensor_of(step), [axis])
    return replace(stacked, time=t.time.on(axis_in(stacked, axis), time.timeline))


def _unchanged(body: OnnxGraph, place: int) -> bool:
    """Whether the body hands this carried value on as it is. Keras passes weights and sequences that way."""
    name = body.outputs[1 + place].name
    for node in reversed(body.nodes):
        if node.op == "Identity" and node.outputs == (name,):
            name = node.inputs[0]
    return name == body.inputs[2 + place].name


def _sequence_read_by(t: Trace, body: OnnxGraph, carried: Sequence[Traced], call: Call) -> tuple[Time, Call] | None:
    """The time of the first sequence that the body indexes. A repeated vector becomes a sequence for the purpose."""
    given = call.scope.new_child({port.name: value for port, value in zip(body.inputs[2:], carried, strict=True)})
    for node in body.nodes:
        if node.op == "Gather" and isinstance(x := given.get(node.inputs[0]), Tensor):
            axis = axis_in(x, node.attrs.get("axis", 0))
            if time := x.time_on(axis):
                return time, call
            if node.inputs[0] in call.scope and is_uniform(x.ids, axis) and (timeline := t.time.own_timeline(x, axis)):
                repeated = Tensor(x.ids.take([0], axis), time := t.time.on(axis, timeline), x.dtype)
                return time, replace(call, scope=call.scope.new_child({node.inputs[0]: repeated}))
    return None


def _recurrence(t: Trace, body: OnnxGraph, limit: Any, carried: Sequence[Traced], time: Time, call: Call) -> list[Any]:
    with _stepping(t, time) as turn:
        states, inputs = dict[int, _State](), list(carried)
        for place, start in enumerate(carried):
            if _unchanged(body, place):
                continue
            if start.dtype.kind in "iu" and not isinstance(start, Tensor):
                inputs[place] = Varying((cases_of(start, "start").T + turn.cases).T.astype(start.dtype), counts=True)
            else:
                states[place] = _State(t, start, time)
                inputs[place] = states[place].tensor
        going_on, *outputs = call.run(body, [turn, np.array(True), *inputs])
    lengths = np.array(time.lengths)
    limits = lengths + 1 if limit is None else cases_of(limit, "trip count").reshape(CASES)
    goes_on = cases_of(going_on, "condition").reshape(CASES)
    if not (goes_on[:-1].all() and (limits >= lengths).all() and ((limits == lengths).all() or not goes_on[-1])):
        raise EdgernnError("it does not take exactly one turn for each step of its sequence")
    finals: list[Any] = list(carried)
    for place, (before, after) in enumerate(zip(inputs, outputs, strict=False)):
        if place in states:
            finals[place] = states[place].finish(after)
        elif isinstance(before, Varying) and before.counts:
            if (cases_of(after, "counter") != before.cases + 1).any():
                raise EdgernnError("it carries a whole number that does not count its turns")
            finals[place] = Blocked(f'node "{call.node.name}" (Loop): the final value of its counter is not supported')
    return finals + [_stacked(t, step, time) for step in outputs[len(carried) :]]


def _stack_turns(t: Trace, turns: list[list[Traced]], axes: Sequence[int]) -> list[Traced]:
    if not turns:
        raise EdgernnError("it takes no turns")
    columns = zip(zip(*turns, strict=True), axes, strict=False)
    return [concat(t, *(unsqueeze(t, x, [axis]) for x in column), axis=axis) for column, axis in columns]


@operator("Loop", takes_lengths=True)
def loop(t: Trace, limit: Any, condition: Any, *carried: Traced, body: OnnxGraph, call: Call) -> list[Any]:
    going_on = condition is None or constant(condition, "condition").item()
    if going_on and (found := _sequence_read_by(t, body, carried, call)):
        try:
            return _recurrence(t, body, limit, carried, *found)
        except (EdgernnError, Blocked):
            if found[0].is_open:
                raise
    turns: list[list[Traced]] = []
    for turn in count() if limit is None else range(constant(limit, "trip count").item()):
        if not going_on:
            break
        condition_now, *outputs = call.run(body, [np.array(turn, INT), np.array(True), *carried])
        going_on = condition is None or constant(condition_now, "condition").item()
        carried = tuple(outputs[: len(carried)])
        turns.append(outputs[len(carried) :])
    return [*carried, *_stack_turns(t, turns, [0] * len(body.outputs))]


@operator("Scan", takes_lengths=True)
def scan(
    t: Trace,
    *inputs: Traced,
    body: OnnxGraph,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
    call: Call,
) -> list[Any]:
    if t.file.opset < 9:
        raise EdgernnError("it needs opset 9 or later")
    carried, sequences = list(inputs[:-num_scan_inputs]), inputs[-num_scan_inputs:]
    axes = [axis_in(x, axis) for x, axis in zip(sequences, scan_input_axes or [0] * len(sequences), strict=True)]
    backwards = scan_input_directions or [0] * len(sequences)
    output_axes = scan_output_axes or [0] * (len(body.outputs) - len(carried))
    lengths = shapes_of(sequences[0])[:, axes[0]]

    def take_turn(turn: Any, last: Any, states: list[Traced]) -> list[Any]:
        places = [Varying(last - turn.cases, True) if isinstance(turn, Varying) else last - turn, turn]
        steps = zip(sequences, axes, backwards, strict=True)
        return call.run(body, [*states, *(gather(t, x, places[not back], axis=axis) for x, axis, back in steps)])

    if isinstance(sequences[0], Tensor) and (time := sequences[0].time_on(axes[0])):
        with _stepping(t, time) as turn:
            states = [_State(t, start, time) for start in carried]
            outputs = take_turn(turn, lengths - 1, [state.tensor for state in states])
        carried = [state.finish(new) for state, new in zip(states, outputs, strict=False)]
        stacks: list[Any] = [
            _stacked(t, y, time, axis) for y, axis in zip(outputs[len(carried) :], output_axes, strict=True)
        ]
    else:
        turns, steps = [], in_every_case(lengths)
        for place in range(steps):
            outputs = take_turn(np.array(place), steps - 1, carried)
            carried = outputs[: len(carried)]
            turns.append(outputs[len(carried) :])
        stacks = _stack_turns(t, turns, output_axes)
    flips = zip(stacks, output_axes, scan_output_directions or [0] * len(stacks), strict=True)
    return [*carried, *(flipped(t, y, axis) if back else y for y, axis, back in flips)]
