"""Giving the quiet bins of a spectrum more of their 16 bits.

A vector has one scale, which its largest element sets, and that starves the high bins. Each gets a gain where it is
made, which is undone where it is used.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Array, Graph
from edgernn.passes.rewrite import use_counts

_MOST_GAIN = 16
_SPARE_RANGE = 2  # beyond the usual headroom: one element's peak says less about the field than the peak of all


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
