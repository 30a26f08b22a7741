"""Folding each channel's scale and offset, and all normalization, into the first matrix that they reach.

A constant factor or term is not computed but carried beside the value. A product absorbs it, as does an
output's port. Only where another operator needs the true value is it applied.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.ops import MOVES
from edgernn.passes.rewrite import prune


@dataclass(frozen=True)
class Affine:
    """True value = stored value * gain + offset, for each element."""

    gain: Array
    offset: Array

    @classmethod
    def identity(cls, size: int) -> "Affine":
        return cls(np.ones(size), np.zeros(size))


@dataclass(frozen=True)
class Intake:
    """How an input arrives, and the centre and factor that even out its channels if its port could not."""

    arrives_as: Affine
    centre: Array | None = None
    factor: Array | None = None
    padding: Array | None = None  # as it arrives


class _Folder:
    def __init__(self, graph: Graph, intakes: Mapping[str, Intake]) -> None:
        self.old, self.new, self.intakes = graph, Graph(), intakes
        self.users = graph.consumers()
        self.stored: list[int] = []
        self.pending: list[Affine] = []
        self.applied: dict[tuple[int, bool], int] = {}
        self.delay_lines = set[int]()
        for index, node in enumerate(graph.nodes):
            stored, pending = self._fold(index, node)
            self.stored.append(stored)
            self.pending.append(pending)

    def _with_constant(self, op: str, stored: int, values: Array, like: Node) -> int:
        values = (values[:1] if (values == values[0]).all() else values).astype(np.float32)
        constant = self.new.add(Node("const", (), len(values), {"value": values}, like.layer))
        return self.new.add(Node(op, (stored, constant), like.size, {}, like.layer, like.clock))

    def true_value(self, index: int, with_offset: bool = True) -> int:
        if (index, with_offset) not in self.applied:
            stored, pending, node = self.stored[index], self.pending[index], self.old.nodes[index]
            if with_offset:
                stored = self.true_value(index, with_offset=False)
                if pending.offset.any():
                    stored = self._with_constant("add", stored, pending.offset, node)
            elif (pending.gain != 1).any():
                stored = self._with_constant("mul", stored, pending.gain, node)
            self.applied[index, with_offset] = stored
        return self.applied[index, with_offset]

    def _input(self, node: Node, intake: Intake) -> tuple[int, Affine]:
        stored, (gain, offset) = self.new.add(node), vars(intake.arrives_as).values()
        if intake.centre is not None and intake.centre.any():
            stored, offset = self._with_constant("sub", stored, intake.centre, node), offset + intake.centre * gain
            self.new.nodes[stored].attrs["bounds"] = [-1.0, 1.0]  # saturate, rather than lose the lowest count
        if intake.factor is not None:
            stored, gain = self._with_constant("mul", stored, intake.factor, node), gain / intake.factor
        return stored, Affine(gain, offset)

    def _start_is_seen(self, state: int, steps: int) -> bool:
        """Whether anything reads a delay line before it has filled. A valid convolution does not."""
        clock, line = self.old.nodes[state].clock, self.old.nodes[self.old.updates[state]].inputs[0]
        readers = [self.old.nodes[user] for user in self.users[line] if user != self.old.updates[state]]
        early = any(reader.clock.first < clock.first + steps * clock.period for reader in readers)
        return early or len(self.users[state]) > 1 or line in (*self.old.outputs.values(), *self.old.updates.values())

    def _state(self, index: int, node: Node) -> tuple[int, Affine]:
        entering = self.old.delayed_value(index)
        if entering is None or entering > index or not self.pending[entering].gain.all():
            return self.new.add(node), Affine.identity(node.size)
        self.delay_lines.add(index)
        steps = node.size // self.old.nodes[entering].size
        gain, offset = (np.tile(part, steps) for part in vars(self.pending[entering]).values())
        initial = (node["initial"] - offset) / gain * self._start_is_seen(index, steps)
        state = replace(node, attrs={**node.attrs, "initial": initial.astype(np.float32)})
        return self.new.add(state), Affine(gain, offset)

    def _against_constant(self, node: Node) -> tuple[int, Affine] | None:
        for variable, other in (node.inputs, node.inputs[::-1]):
            held, constant = self.old.nodes[variable], self.old.nodes[other]
            if constant.op == "const" and (held.size, held.clock) == (node.size, node.clock):
                gain, offset, value = self.pending[variable].gain, self.pending[variable].offset, constant["value"]
                if node.op == "mul":
                    return self.stored[variable], Affine(gain * value, offset * value)
                if node.op == "sub" and variable == node.inputs[1]:
                    return self.stored[variable], Affine(-gain, value - offset)
                return self.stored[variable], Affine(gain, offset + (value if node.op == "add" else -value))
        return None

    def _against_padding(self, node: Node) -> int | None:
        for place, source in enumerate(node.inputs):
            name = self.old.nodes[source].attrs.get("padding_of")
            if name is not None and name in self.intakes and (padding := self.intakes[name].padding) is not None:
                attrs = {"value": padding.astype(np.float32), "bounds": [-1.0, 1.0]}
                sides = [self.new.add(Node("const", (), len(padding), attrs, node.layer)), self.new.inputs[name]]
                return self.new.add(replace(node, inputs=tuple(sides[::-1] if place else sides)))
        return None

    def _fold(self, index: int, node: Node) -> tuple[int, Affine]:
        plain, pending = Affine.identity(node.size), [self.pending[source] for source in node.inputs]
        as_stored = replace(node, inputs=tuple(self.stored[source] for source in node.inputs))
        if node.op == "input" and node["name"] in self.intakes:
            return self._input(node, self.intakes[node["name"]])
        if node.op == "state":
            return self._state(index, node)
        if node.op in MOVES:
            gain, offset = MOVES[node.op](node, *(np.stack([each.gain, each.offset]) for each in pending))
            return self.new.add(as_stored), Affine(gain, offset)
        if node.op == "linear":
            gain, offset = np.hstack([np.stack([each.gain, each.offset]) for each in pending])
            weights, bias = node["weights"], node["bias"]
            if offset.any():
                bias = (bias + weights @ offset).astype(np.float32)
            if (gain != 1).any():
                weights = weights * gain.astype(np.float32)
            return self.new.add(replace(as_stored, attrs={"weights": weights, "bias": bias})), plain
        if node.op == "greater" and (compared := self._against_padding(node)) is not None:
            return compared, plain
        if node.op in ("add", "sub", "mul") and (folded := self._against_constant(node)):
            return folded
        if node.op in ("add", "sub"):  # offsets pass through, so that a large one costs no precision
            terms = tuple(self.true_value(source, with_offset=False) for source in node.inputs)
            offset = pending[0].offset + (pending[1].offset if node.op == "add" else -pending[1].offset)
            return self.new.add(replace(node, inputs=terms)), Affine(plain.gain, plain.offset + offset)
        return self.new.add(replace(node, inputs=tuple(map(self.true_value, node.inputs)))), plain


def fold_affine(graph: Graph, intakes: Mapping[str, Intake], ports: Collection[str]) -> tuple[Graph, dict[str, Affine]]:
    """Return the graph on stored values, and what is left for each of the outputs named in `ports` to apply."""
    folder = _Folder(graph, intakes)
    new, left = folder.new, {}
    for name, index in graph.outputs.items():
        pending, stored = folder.pending[index], folder.stored[index]
        # A product's rows take the factors exactly, which leaves its outputs comparable as integers.
        if name in ports and (pending.gain > 0).all() and new.nodes[stored].op != "linear":
            new.outputs[name], left[name] = stored, pending
        else:
            new.outputs[name] = folder.true_value(index)
    for state, update in graph.updates.items():
        as_it_is = state in folder.delay_lines
        new.updates[folder.stored[state]] = folder.stored[update] if as_it_is else folder.true_value(update)
    return prune(new), left
