"""Giving the quiet elements of a vector more of their 16 bits.

A vector has one scale, which its largest element sets. That starves the high bins of a spectrum, and the LSTM cells
that stay small beside the few that count up. Each gets a gain where it is made, which is undone where it is used.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Array, Graph, Node
from edgernn.passes.rewrite import rebuild, use_counts

_MOST_GAIN = 16
_SPARE_RANGE = 2  # beyond the usual headroom: one element's peak says less about the field than the peak of all
_LARGE_CELL = 8  # below this, even the smallest cell has bits enough


def _gains(peaks: Array) -> Array:
    """Powers of two, so that each and its inverse are exact."""
    ratios = np.clip(peaks.max() / (_SPARE_RANGE * np.maximum(peaks, 1e-30)), 1, _MOST_GAIN)
    return np.exp2(np.round(np.log2(ratios))).astype(np.float32)


def _can_take_gains(graph: Graph, magnitudes: list[int], twins: list[list[int]]) -> bool:
    """Products with equal weights are stored once, so they must all be changed alike or not at all."""
    nodes, users, counts = graph.nodes, graph.consumers(), use_counts(graph)
    sides = {side for index in magnitudes for side in nodes[index].inputs}
    return (
        len({nodes[index].size for index in (*magnitudes, *sides)}) == 1
        and all(nodes[side].op == "linear" and counts[side] == 1 for side in sides)
        and all(counts[index] == sum(nodes[user].op == "linear" for user in users[index]) for index in magnitudes)
        and all(sides.issuperset(group) or sides.isdisjoint(group) for group in twins)
    )


def lift_quiet_bins(graph: Graph, twins: list[list[int]], peaks: Sequence[Array]) -> Graph:
    """The gains go into the products on both sides of a `hypot`, at no cost. `peaks` is by node and element."""
    nodes, magnitudes = list(graph.nodes), graph.find("hypot")
    if not magnitudes or not _can_take_gains(graph, magnitudes, twins):
        return graph
    gains = _gains(np.max([peaks[index] for index in magnitudes], axis=0))
    for side in {side for index in magnitudes for side in nodes[index].inputs}:
        attrs = {"weights": nodes[side]["weights"] * gains[:, None], "bias": nodes[side]["bias"] * gains}
        nodes[side] = replace(nodes[side], attrs=attrs)

    def gain_of(part: int, alike: tuple[int, ...]) -> Array:
        """Where one twin takes a spectrum, another may take the zeros that pad it."""
        pads = nodes[part].op == "const" and not nodes[part]["value"].any() and not set(alike).isdisjoint(magnitudes)
        return gains if pads or part in magnitudes else np.ones(nodes[part].size, np.float32)

    for group in twins:
        places = list(zip(*(nodes[index].inputs for index in group), strict=True))
        for index in group:
            columns = np.hstack(list(map(gain_of, nodes[index].inputs, places)))
            nodes[index] = replace(
                nodes[index], attrs={**nodes[index].attrs, "weights": nodes[index]["weights"] / columns}
            )
    return replace(graph, nodes=nodes)


def lift_small_cells(graph: Graph, peaks: Sequence[Array]) -> Graph:
    """For `c = f * c + gain * (i * g)` and `tanh(c / gain)`, at two more multiplies a unit.

    On an endless stream a coarse cell drifts: a decay or an increment of under half a count is lost at every step.
    """
    nodes, users, counts = graph.nodes, graph.consumers(), use_counts(graph)
    after: dict[int, Array] = {}
    before: dict[int, Array] = {}
    for state, update in graph.updates.items():
        if counts[state] != 1 or not users[state] or nodes[state]["initial"].any() or nodes[update].op != "add":
            continue
        (kept,), terms = users[state], nodes[update].inputs
        is_cell = kept in terms and all(
            (nodes[x].op, counts[x], nodes[x].size) == ("mul", 1, nodes[state].size) for x in terms
        )
        is_cell = is_cell and len({*terms, *nodes[kept].inputs}) == 4
        if is_cell and counts[update] == 2 and [nodes[user].op for user in users[update]] == ["tanh"]:
            gains = _gains(peaks[update])
            if peaks[update].max() > _LARGE_CELL and np.median(gains) > 1:
                after[sum(terms) - kept], before[users[update][0]] = gains, 1 / gains

    def emit(new: Graph, index: int, node: Node) -> int:
        def times(value: int, factors: Array) -> int:
            constant = new.add(Node("const", (), node.size, {"value": factors}, node.layer))
            return new.add(Node("mul", (value, constant), node.size, {}, node.layer, node.clock))

        if index in before:
            node = replace(node, inputs=(times(node.inputs[0], before[index]),))
        return times(new.add(node), after[index]) if index in after else new.add(node)

    return rebuild(graph, emit) if after else graph
