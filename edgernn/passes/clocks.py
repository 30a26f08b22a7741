"""Graphs for runtimes that run every operator at every step, and whose callers start from a state of zeros.

Both passes take a float or an integer graph, and change none of its outputs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from edgernn.errors import UnsupportedModel
from edgernn.ir.graph import EVERY_STEP, Clock, Format, Graph, Node

READY = "ready"
_LARGEST_COUNT = 32767


class _Rewrite:
    """A copy of a graph in the making, with whole-number nodes to steer it."""

    def __init__(self, source: Graph) -> None:
        self.graph, self.integer = Graph(), source.is_integer
        self.moved: list[int] = []

    def keep(self, node: Node) -> int:
        return self.graph.add(replace(node, inputs=tuple(self.moved[source] for source in node.inputs)))

    def count(self, op: str, inputs: tuple[int, ...], low: int, high: int, **attrs: object) -> int:
        return self.graph.add(Node(op, inputs, 1, attrs, format=Format(0, low, high) if self.integer else None))

    def _values(self, values: ArrayLike) -> np.ndarray:
        return np.array(values, np.int16 if self.integer else np.float32)

    def number(self, value: int) -> int:
        return self.count("const", (), value, value, value=self._values([value]))

    def counter(self, name: str, low: int, high: int) -> int:
        return self.count("state", (), low, high, name=name, initial=self._values([0]), bounds=[low, high])

    def select(self, like: Node, flag: int, if_set: int, otherwise: int) -> int:
        return self.graph.add(replace(like, op="select", inputs=(flag, if_set, otherwise), attrs={}))

    def finish(self, source: Graph) -> Graph:
        self.graph.outputs = {name: self.moved[index] for name, index in source.outputs.items()}
        self.graph.updates = dict(sorted(self.graph.updates.items()))
        return self.graph


def _fires(rewrite: _Rewrite, clock: Clock) -> int:
    """A count that climbs from zero to the clock's first step, then drops by its period each time it gets there."""
    restart = clock.first + 1 - clock.period
    low = min(restart, 0)
    count = rewrite.counter("clock", low, clock.first)
    fires = rewrite.count("greater", (count, rewrite.number(clock.first - 1)), 0, 1)
    later = rewrite.count("add", (count, rewrite.number(1)), low + 1, clock.first + 1)
    choice = (fires, rewrite.number(restart), later)
    rewrite.graph.updates[count] = rewrite.count("select", choice, low, clock.first)
    return fires


def without_clocks(graph: Graph) -> Graph:
    """Every node runs at every step, and counters in the state decide which states take their update.

    An output is meaningless on a step where its clock would not have fired. If the outputs share a slow clock, the
    last state is named `READY`: its new value is 1 on the steps where they count, and its old value is not read.
    """
    if all(node.clock == EVERY_STEP for node in graph.nodes):
        return graph
    if slow := [node for node in graph.nodes if max(node.clock.first, node.clock.period) >= _LARGEST_COUNT]:
        raise UnsupportedModel([f'layer "{slow[0].layer}" waits {_LARGEST_COUNT:,} steps or more between outputs'])
    rewrite = _Rewrite(graph)
    for node in graph.nodes:
        rewrite.moved.append(rewrite.keep(replace(node, clock=EVERY_STEP)))
    output_clocks = {graph.nodes[index].clock for index in graph.outputs.values()}
    announced = list(output_clocks - {EVERY_STEP}) if len(output_clocks) == 1 else []
    clocks = dict.fromkeys([*(graph.nodes[state].clock for state in graph.updates), *announced])
    flags = {clock: _fires(rewrite, clock) for clock in clocks if clock != EVERY_STEP}
    for state, update in graph.updates.items():
        flag = flags.get(graph.nodes[state].clock)
        held = rewrite.graph.nodes[state]
        rewrite.graph.updates[state] = update if flag is None else rewrite.select(held, flag, update, state)
    for clock in announced:
        rewrite.graph.updates[rewrite.counter(READY, 0, 1)] = flags[clock]
    return rewrite.finish(graph)


def starting_from_zeros(graph: Graph) -> Graph:
    """Every state starts at zero. A state named "started" puts the true initial values in place on the first step.

    The graph must have no clocks.
    """
    seeded = {index for index in graph.updates if graph.nodes[index]["initial"].any()}
    if not seeded:
        return graph
    rewrite = _Rewrite(graph)
    states: dict[int, int] = {}
    started = None
    for index, node in enumerate(graph.nodes):
        if index not in seeded:
            states[index] = rewrite.keep(node)
            rewrite.moved.append(states[index])
            continue
        states[index] = rewrite.keep(replace(node, attrs={**node.attrs, "initial": np.zeros_like(node["initial"])}))
        if started is None:
            started = rewrite.counter("started", 0, 1)
            rewrite.graph.updates[started] = rewrite.number(1)
        initial = rewrite.keep(replace(node, op="const", attrs={"value": node["initial"]}))
        rewrite.moved.append(rewrite.select(node, started, states[index], initial))
    rewrite.graph.updates |= {states[state]: rewrite.moved[update] for state, update in graph.updates.items()}
    return rewrite.finish(graph)
