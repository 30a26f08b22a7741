"""What every pass that rebuilds a graph needs."""

from collections.abc import Callable
from dataclasses import replace

from edgernn.ir.graph import Graph, Node


def rebuild(graph: Graph, emit: Callable[[Graph, int, Node], int]) -> Graph:
    """Copy a graph node by node, then drop what is no longer used.

    `emit(new, index, node)` gets each node with its inputs renumbered, and returns what stands for it in `new`.
    """
    new, moved = Graph(), list[int]()
    for index, node in enumerate(graph.nodes):
        moved.append(emit(new, index, replace(node, inputs=tuple(moved[source] for source in node.inputs))))
    new.outputs = {name: moved[index] for name, index in graph.outputs.items()}
    new.updates = {moved[state]: moved[update] for state, update in graph.updates.items()}
    return prune(new)


def prune(graph: Graph) -> Graph:
    """Keep the inputs, the states and whatever the outputs and updates need."""
    ends = [*graph.inputs.values(), *graph.outputs.values(), *graph.updates, *graph.updates.values()]
    kept = sorted(graph.needed_for(ends))
    moved = {old: new for new, old in enumerate(kept)}
    return Graph(
        [replace(graph.nodes[old], inputs=tuple(moved[source] for source in graph.nodes[old].inputs)) for old in kept],
        {name: moved[index] for name, index in graph.outputs.items()},
        {moved[state]: moved[update] for state, update in graph.updates.items()},
    )


def use_counts(graph: Graph) -> list[int]:
    """How many nodes, outputs and updates take each value."""
    counts = [len(users) for users in graph.consumers()]
    for index in (*graph.outputs.values(), *graph.updates.values()):
        counts[index] += 1
    return counts
