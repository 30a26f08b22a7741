"""Grouping a graph's nodes into sweeps over memory, and putting those in order.

Products with the same number of rows and the elementwise operators around them share one loop, so that a cell's
gates never exist as whole vectors.
"""

from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import NamedTuple

from edgernn.ir.graph import Clock, Graph, Node

LANE_OPS = frozenset(
    {"add", "sub", "mul", "shift", "max", "min", "greater", "select", "mix", "clip", "sigmoid", "tanh"}
)
_VIEWS = frozenset({"copy", "slice", "narrow"})


class View(NamedTuple):
    """Where a value lies within the node that holds it."""

    root: int
    start: int


class Update(NamedTuple):
    """At the end of a step, a state drops its oldest elements and takes this value: all of them, unless it delays."""

    state: int
    value: int


@dataclass(eq=False)
class Sweep:
    """One loop over fused nodes, or one call for a node that does not fuse."""

    fused: bool
    size: int
    clock: Clock
    output_only: bool  # no state depends on it
    layer: str
    nodes: list[int] = field(default_factory=list)
    after: set["Sweep"] = field(default_factory=set)

    def waits_for(self, other: "Sweep") -> bool:
        seen, pending = {self}, [self]
        while pending:
            fresh = pending.pop().after - seen
            if other in fresh:
                return True
            seen |= fresh
            pending.extend(fresh)
        return False


class Fusion:
    def __init__(self, source: Graph, converts_inputs: bool = False) -> None:
        """With `converts_inputs`, inputs that are not tokens take work, since they arrive in 32 bits."""
        self.graph = graph = replace(source, nodes=list(source.nodes))
        self.updates = [self._update(state) for state, value in source.updates.items() if value != state]
        self.views: list[View] = []
        for index, node in enumerate(graph.nodes):
            root, start = self.views[node.inputs[0]] if node.op in _VIEWS else (index, 0)
            self.views.append(View(root, start + (node["start"] if node.op == "slice" else 0)))
        for_state = graph.needed_for(update.value for update in self.updates)
        needed = sorted(for_state | graph.needed_for(graph.outputs.values()))
        self.ends = [*graph.outputs.values(), *(update.value for update in self.updates)]
        # A loop reads a constant where it is, in flash. Everything else needs a copy, since an AVR cannot.
        addressed = {source for i in needed if graph.nodes[i].op not in LANE_OPS for source in graph.nodes[i].inputs}
        addressed.update(self.ends)
        self.sweep_of: dict[int, Sweep] = {}
        self._latest: dict[tuple[object, ...], Sweep] = {}
        for index in needed:
            node = graph.nodes[index]
            lies_ready = {
                "state": True,
                "const": index not in addressed,
                "input": not (converts_inputs and node.format),
            }
            if not lies_ready.get(node.op, node.op in _VIEWS):
                self._place(index, output_only=index not in for_state)
        self.sweeps = self._ordered()

    def _update(self, state: int) -> Update:
        graph = self.graph
        value, entering = graph.updates[state], graph.delayed_value(state)
        root = value = value if entering is None else entering
        while graph.nodes[root].op in _VIEWS:
            root = graph.nodes[root].inputs[0]
        if graph.nodes[root].op == "state":  # which another update may change first, so it is copied
            value = graph.add(replace(graph.nodes[value], op="concat", inputs=(value,), attrs={}))
        return Update(state, value)

    def in_lane(self, node: Node, source: int) -> bool:
        """Whether element i of the node needs only element i of what holds this input."""
        return node.op in LANE_OPS and self.graph.nodes[self.views[source].root].size == node.size == self.size(source)

    def size(self, index: int) -> int:
        return self.graph.nodes[index].size

    def _place(self, index: int, output_only: bool) -> None:
        node = self.graph.nodes[index]
        made = [(self.sweep_of[root], x) for x in node.inputs if (root := self.views[x].root) in self.sweep_of]
        earlier = {sweep for sweep, _ in made}
        finished = {sweep for sweep, source in made if not self.in_lane(node, source)}
        home = Sweep(node.op in LANE_OPS or node.op == "linear", node.size, node.clock, output_only, node.layer)
        kind = (True, node.size, node.clock, output_only)
        if home.fused:
            nearby = sorted(earlier, key=lambda sweep: -sweep.nodes[0])
            for sweep in filter(None, (*nearby, self._latest.get((*kind, node.layer)))):
                fits = (sweep.fused, sweep.size, sweep.clock, sweep.output_only) == kind and sweep not in finished
                if fits and not any(other.waits_for(sweep) for other in earlier - {sweep}):
                    home = sweep
                    break
            self._latest[*kind, node.layer] = home
        home.nodes.append(index)
        home.after |= earlier - {home}
        self.sweep_of[index] = home

    def _ordered(self) -> list[Sweep]:
        """In the graph's own order where it can be, with what only the outputs need at the end."""
        sorter = TopologicalSorter({sweep: sweep.after for sweep in self.sweep_of.values()})
        sorter.prepare()
        order: list[Sweep] = []
        ready: list[tuple[bool, int]] = []
        while sorter.is_active():
            for sweep in sorter.get_ready():
                heappush(ready, (sweep.output_only, sweep.nodes[0]))
            order.append(self.sweep_of[heappop(ready)[1]])
            sorter.done(order[-1])
        return order
