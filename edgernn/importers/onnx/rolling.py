"""Turning steps that an exporter wrote out one by one back into a recurrence, which streams.

The last step serves as the pattern. What it takes from the step before becomes state, updated by the node of the
same form in the last step. The pattern is only trusted if, run from zeros on random inputs, it yields what the
written-out steps do. Otherwise those stay as they are, which is correct but needs the whole window.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgernn.importers.onnx.draft import attribute_key
from edgernn.importers.onnx.tensors import (
    Tensor,
    ids_of,
    in_sample,
    is_uniform,
    places_in,
    samples_in,
    sources_in,
)
from edgernn.importers.onnx.time_axes import TimeAxes
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array, Node
from edgernn.ir.ops import REAL
from edgernn.ir.schedule import Timeline


class _Place(NamedTuple):
    """Of a node that depends on steps picked from a sequence."""

    step: int  # the latest of them
    earliest: int
    form: int  # equal for nodes that do the same thing at different steps
    timeline: Timeline


@dataclass
class _Pattern:
    last: int
    nodes: set[int] = field(default_factory=set)
    states: dict[int, int] = field(default_factory=dict)  # a node of the step before -> its like in the last step


def _compute(node: Node, inputs: list[Array]) -> Array:
    if node.op == "lookup":  # the random inputs stand for tokens too
        inputs = [(np.abs(inputs[0]) * len(node["table"]) / 2).astype(np.int64)]
    return np.asarray(REAL[node.op](node, *inputs))


class Roller:
    def __init__(self, time: TimeAxes) -> None:
        self.time, self.g, self.nodes = time, time.g, time.g.draft.nodes
        self._places: dict[int, _Place] = {}
        self._forms: dict[Any, int] = {}
        self._at: dict[tuple[int, int], int] = {}  # by form and step
        self._surveyed = 0
        self._rolled: dict[int, Value] = {}
        self._random = np.random.default_rng(0)
        self._drawn: dict[int, Array] = {}
        self._expected: dict[int, Array] = {}

    def _survey(self) -> None:
        for index in range(self._surveyed, len(self.nodes)):
            node, timeline = self.nodes[index], self.g.draft.timelines[index]
            known = [self._places[source] for source in node.inputs if source in self._places]
            form: Any
            if index in self.time.picks:
                sequence, step = self.time.picks[index]
                earliest, form, timeline = step, sequence.index, sequence.timeline
            elif known and not timeline and len({place.timeline for place in known}) == 1:
                step, earliest = max(place.step for place in known), min(place.earliest for place in known)
                inputs = [self._form_within(source, step) for source in node.inputs]
                form, timeline = (node.op, node.size, attribute_key(node.attrs), *inputs), known[0].timeline
            else:
                continue
            assert timeline
            self._places[index] = _Place(step, earliest, self._forms.setdefault(form, len(self._forms)), timeline)
            self._at.setdefault((self._places[index].form, step), index)
        self._surveyed = len(self.nodes)

    def _form_within(self, index: int, step: int) -> Any:
        place = self._places.get(index)
        return ("fixed", index) if place is None else place.form if place.step == step else "earlier"

    def _pattern(self, target: int) -> _Pattern | None:
        place = self._places.get(target)
        if not place or place.step < 2 or place.step != self.time.on(0, place.timeline).steps - 1:
            return None
        pattern, pending = _Pattern(place.step), [target]
        while pending:
            if (index := pending.pop()) in pattern.nodes or not (place := self._places.get(index)):
                continue
            pattern.nodes.add(index)
            if place.step < pattern.last - 1:
                return None
            if place.step < pattern.last and (like := self._at.get((place.form, pattern.last))) is not None:
                pattern.states[index] = like
                pending.append(like)
            elif index not in self.time.picks:
                pending.extend(self.nodes[index].inputs)
            elif place.step < pattern.last:
                return None
        return pattern

    def _draw(self, index: int, rows: int = 1) -> Array:
        if index not in self._drawn:
            node = self.nodes[index]
            self._drawn[index] = (
                node["value"][None] if node.op == "const" else self._random.normal(size=(rows, node.size))
            )
        return self._drawn[index]

    def _evaluate(self, index: int, values: dict[int, Array], step: int) -> Array:
        if index in self.time.picks:
            sequence = self.time.picks[index][0]
            return self._draw(sequence.index, self.time.on(0, self._places[index].timeline).steps)[step, None]
        node = self.nodes[index]
        return _compute(node, [values[x] if x in self._places else self._draw(x) for x in node.inputs])

    def _holds(self, pattern: _Pattern, column: Sequence[int]) -> bool:
        """`column` has the node that the pattern's result must equal at each of the last steps."""
        for index, place in self._places.items():
            if index not in self._expected:
                self._expected[index] = self._evaluate(index, self._expected, place.step)
        held = {state: np.zeros((1, self.nodes[state].size)) for state in pattern.states}
        for step in range(pattern.last + 1):
            values = dict(held)
            for index in sorted(pattern.nodes - held.keys()):
                values[index] = self._evaluate(index, values, step)
            held = {state: values[like] for state, like in pattern.states.items()}
            # The first step has no form in common with the rest: the exporter has folded its initial state away.
            pairs = [(like, self._at.get((self._places[like].form, step))) for like in pattern.states.values() if step]
            if pattern.last - step < len(column):
                pairs.append((column[-1], column[step - pattern.last - 1]))
            if not all(x is not None and np.allclose(values[y], self._expected[x], 1e-5, 1e-6) for y, x in pairs):
                return False
        return True

    def _roll(self, column: Sequence[int], pattern: _Pattern) -> Value:
        timeline, rolled = self._places[column[-1]].timeline, self._rolled
        for index in sorted(pattern.nodes - rolled.keys()):
            node = self.nodes[index]
            with self.g.layer(node.layer):
                if index in pattern.states:
                    rolled[index] = self.g.state("h", node.size, timeline)
                elif index in self.time.picks:
                    rolled[index] = self.time.picks[index][0]
                else:
                    inputs = [rolled.get(source) or self.g.value(source) for source in node.inputs]
                    rolled[index] = self.g.op(node.op, inputs, node.size, **node.attrs)
        for state, like in pattern.states.items():
            self.g.update(rolled[state], rolled[like])
            self.time.recurrent.add(timeline.axis)
        return rolled[column[-1]]

    def _sequence(self, column: Sequence[int]) -> Value | None:
        """The sequence whose last steps these nodes are."""
        pattern = self._pattern(column[-1])
        if not pattern or len(column) not in (1, pattern.last + 1) or not self._places.keys() >= set(column):
            return None
        alike = len({self.nodes[index].size for index in column}) == 1
        return self._roll(column, pattern) if alike and self._holds(pattern, column) else None

    def as_sequence(self, x: Tensor, axis: int) -> Tensor:
        """If this axis stacks one result for each step of a sequence, in either order, it becomes time again."""
        if x.time or not self.time.picks or x.ids.shape[axis] < 3:
            return x
        self._survey()
        steps = np.moveaxis(x.ids, axis, 0)
        if not (is_uniform(places_in(steps), 0) and is_uniform(samples_in(steps), 0)):
            return x
        sources, ids, timelines = sources_in(steps), steps[-1].copy(), set()
        for source in np.unique(sources[-1]):
            chosen = sources[-1] == source
            column = sources[:, chosen][:, 0].tolist()
            forward = source in self._places and self._places[source].step > 0
            sequence = is_uniform(sources[:, chosen], 1) and self._sequence(column if forward else column[::-1])
            if not sequence:
                return x
            timelines.add(sequence.timeline)
            ids[chosen] = ids_of(sequence if forward else self.g.reverse(sequence))[places_in(steps[-1])[chosen]]
        if len(timelines) > 1 or not (timeline := timelines.pop()):
            return x
        ids = np.expand_dims(in_sample(ids, samples_in(steps[-1])), axis)
        return Tensor(ids, self.time.on(axis, timeline), x.dtype)

    def as_last_step(self, x: Tensor) -> Tensor:
        """What many written-out steps lead up to, as the last step of a recurrence."""
        self._survey()
        ids, sources = x.ids.copy(), sources_in(x.ids)
        for source in np.unique(sources).tolist():
            place = self._places.get(source)
            if place and place.earliest < place.step and (sequence := self._sequence([source])):
                chosen = sources == source
                ids[chosen] = in_sample(ids_of(self.g.last(sequence))[places_in(ids[chosen])], samples_in(ids[chosen]))
        return Tensor(ids, x.time, x.dtype)
