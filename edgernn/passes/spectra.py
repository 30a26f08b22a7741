"""Giving the quiet bins of a spectrum more of their 16 bits.

A vector has one scale, which the loudest bin sets, but a network listens to the quiet ones too. Where products yield
the two sides of a `hypot` and only products take its result, a gain for each bin can go into the rows before and come
out of the columns after, at no cost on the device.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Array, Graph
from edgernn.passes.rewrite import use_counts

_MOST_GAIN = 16
_SPARE_RANGE = 2  # beyond the usual headroom: one bin's peak says less about the field than the peak of all bins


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


def lift_quiet_bins(graph: Graph, twins: list[list[int]], highest: Sequence[Array]) -> bool:
    """Change the weights in place, and return whether any did change. `highest` is by node and element."""
    nodes, magnitudes = graph.nodes, graph.find("hypot")
    if not magnitudes or not _can_take_gains(graph, magnitudes, twins):
        return False
    peaks = np.max([highest[index] for index in magnitudes], axis=0)
    gains = np.clip(peaks.max() / (_SPARE_RANGE * np.maximum(peaks, 1e-30)), 1, _MOST_GAIN).astype(np.float32)
    for side in {side for index in magnitudes for side in nodes[index].inputs}:
        attrs = {"weights": nodes[side]["weights"] * gains[:, None], "bias": nodes[side]["bias"] * gains}
        nodes[side] = replace(nodes[side], attrs=attrs)
    for group in twins:
        # Where one of the twins takes a spectrum, another may take the zeros that pad it.
        for index in group:
            lifted = [
                part in magnitudes
                or (_is_zero(graph, part) and any(nodes[x].inputs[place] in magnitudes for x in group))
                for place, part in enumerate(nodes[index].inputs)
            ]
            if any(lifted):
                parts = zip(nodes[index].inputs, lifted, strict=True)
                columns = np.hstack([gains if lift else np.ones(nodes[part].size, np.float32) for part, lift in parts])
                nodes[index] = replace(
                    nodes[index], attrs={**nodes[index].attrs, "weights": nodes[index]["weights"] / columns}
                )
    return bool((gains > 1).any())


def _is_zero(graph: Graph, index: int) -> bool:
    return graph.nodes[index].op == "const" and not graph.nodes[index]["value"].any()
