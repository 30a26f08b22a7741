"""One graph as C: the members of its state, how to reset them, and the statements of a step."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from edgernn.backends.c.constants import Constants
from edgernn.backends.c.fusion import Fusion, Sweep
from edgernn.backends.c.loops import LoopWriter
from edgernn.backends.c.memory import find_homes
from edgernn.backends.c.operators import OPERATORS, Site, copy
from edgernn.backends.c.text import Lines, Names, block, plus, remark, word
from edgernn.backends.lifetimes import share
from edgernn.ir.graph import EVERY_STEP, Clock, Graph


@dataclass(frozen=True)
class Step:
    members: Lines  # of the state struct; none if nothing is carried
    reset: Lines
    body: Lines
    has_output: str  # a C condition, valid after the body


@dataclass(frozen=True)
class Wiring:
    """The C pointers to a graph's inputs and outputs, by name."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    wanted: str = ""  # a C condition without which the outputs are skipped
    wide_inputs: bool = False  # all inputs are int32_t, since one is a token


class _Guarded(NamedTuple):
    condition: str
    lines: Lines


class _StepWriter:
    def __init__(self, graph: Graph, wiring: Wiring, constants: Constants, layers: list[str]) -> None:
        self.wiring, self.constants, self.layers = wiring, constants, layers
        self.fusion = Fusion(graph, wiring.wide_inputs)
        self.graph, self.nodes = self.fusion.graph, self.fusion.graph.nodes
        self.homes = find_homes(self.fusion)
        self.ticks: dict[Clock, str] = {}
        members = Names()
        self.members = {
            index: members.new(f"{word(self.nodes[index].layer)}_{word(self.nodes[index]['name'], 'state')}")
            for index in graph.find("state")
        }
        self.pointers = {index: wiring.inputs[name] for name, index in graph.inputs.items()}
        self.pointers |= {index: f"state->{member}" for index, member in self.members.items()}
        self.kept = {index: self.pointers[state] for index, state in self.homes.states.items()}
        self.kept |= {index: wiring.outputs[name] for index, name in self.homes.outputs.items()}
        self.declarations = self._declare_scratch()

    def _declare_scratch(self) -> Lines:
        numbers = {index: life for index, life in self.homes.scratch.items() if self.nodes[index].format}
        offsets, size = share(numbers)
        lines, names = [f"int16_t scratch[{size}];"] if size else [], Names()
        for index in self.homes.scratch:
            node = self.nodes[index]
            self.kept[index] = name = names.new(f"{word(node.layer)}_{node.op}_out")
            if index in offsets:
                lines.append(f"int16_t *const {name} = {plus('scratch', offsets[index])};")
            else:
                lines.append(f"int32_t {name}[{node.size}];")
        return lines

    def address(self, index: int) -> str:
        root, start = self.fusion.views[index]
        return plus(self.kept.get(root) or self.pointers[root], start)

    def _fires(self, clock: Clock) -> str:
        return "" if clock == EVERY_STEP else self.ticks.setdefault(clock, f"due_{len(self.ticks) + 1}")

    def _condition(self, clock: Clock, output_only: bool) -> str:
        return " && ".join(filter(None, (self._fires(clock), self.wiring.wanted if output_only else "")))

    def _sweep(self, sweep: Sweep) -> Lines:
        if sweep.fused:
            return LoopWriter(self.fusion, sweep, self.constants, self.address, self.kept).lines()
        node = self.nodes[index := sweep.nodes[0]]
        inputs = [self.pointers[index]] if node.op == "input" else [self.address(source) for source in node.inputs]
        sizes = [self.nodes[source].size for source in node.inputs]
        return OPERATORS[node.op](Site(node, self.kept[index], inputs, sizes, self.constants))

    def _sweeps(self) -> list[_Guarded]:
        parts = []
        for (condition, layer), sweeps in groupby(
            self.fusion.sweeps, lambda sweep: (self._condition(sweep.clock, sweep.output_only), sweep.layer)
        ):
            heading = [f'/* Layer "{remark(layer)}" */'] if layer else []
            heading += [f"ernn_mark(mark, {self.layers.index(layer)});"] if layer in self.layers else []
            parts.append(_Guarded(condition, heading + [line for sweep in sweeps for line in self._sweep(sweep)]))
        return parts

    def _outputs(self) -> list[_Guarded]:
        parts = []
        for name, index in self.graph.outputs.items():
            if self.homes.outputs.get(index) != name:
                node = self.nodes[index]
                line = copy(self.wiring.outputs[name], self.address(index), node.size, node.format is None)
                parts.append(_Guarded(self._condition(node.clock, True), [line]))
        return parts

    def _updates(self) -> list[_Guarded]:
        parts = []
        for state, value in self.fusion.updates:
            if self.homes.states.get(self.fusion.views[value].root) != state:
                member, size, entering = self.pointers[state], self.nodes[state].size, self.nodes[value].size
                line = copy(member, self.address(value), size)
                if entering < size:
                    line = f"ernn_push({member}, {size}, {self.address(value)}, {entering});"
                parts.append(_Guarded(self._fires(self.nodes[state].clock), [line]))
        return parts

    def _reset(self) -> Lines:
        lines = []
        for index, member in self.members.items():
            if (node := self.nodes[index])["initial"].any():
                initial = self.constants.add(f"{member}_initial", node["initial"])
                lines.append(f"ernn_copy_constant(state->{member}, {node.size}, {initial});")
        lines += [f"state->until_{tick} = {clock.first};" for clock, tick in self.ticks.items() if clock.first]
        return ["memset(state, 0, sizeof *state);", *lines]

    def write(self) -> Step:
        statements = Lines()
        for condition, parts in groupby([*self._sweeps(), *self._outputs(), *self._updates()], lambda part: part[0]):
            lines = [line for part in parts for line in ("", *part.lines)][1:]
            statements += ["", *(block(f"if ({condition})", lines) if condition else lines)]
        has_output = self._fires(self.nodes[next(iter(self.graph.outputs.values()))].clock)
        members = [f"uint32_t until_{tick};" for tick in self.ticks.values()]
        members += [f"int16_t {member}[{self.nodes[index].size}];" for index, member in self.members.items()]
        ticks = [
            f"const bool {tick} = ernn_tick(&state->until_{tick}, {clock.period});"
            for clock, tick in self.ticks.items()
        ]
        body = [*ticks, *self.declarations, *statements]
        return Step(members, self._reset(), body, has_output or "true")


def write_step(graph: Graph, wiring: Wiring, constants: Constants, layers: list[str]) -> Step:
    """The body uses `state` and `mark`, and whatever the wiring names."""
    return _StepWriter(graph, wiring, constants, layers).write()
