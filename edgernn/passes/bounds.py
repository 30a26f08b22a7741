"""What the values of a float graph can reach on any input, where that can be proved."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from edgernn.ir.graph import Graph, Node
from edgernn.ir.ops import MOVES, REAL

Interval = tuple[float, float]
UNBOUNDED = (-1e30, 1e30)  # finite, so that zero times it is zero

# Monotonic in each operand taken alone, so their extremes lie at the corners.
_AT_CORNERS = frozenset({"add", "sub", "mul", "max", "min", "clip", "sigmoid", "tanh"})
_ONE_OF_THE_INPUTS = frozenset({*MOVES, "reduce_max"})


def hull(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _span(values: np.ndarray) -> Interval:
    return max(float(values.min()), UNBOUNDED[0]), min(float(values.max()), UNBOUNDED[1])


def _bound(node: Node, inputs: list[Interval]) -> Interval:
    if node.op in _AT_CORNERS:
        return _span(REAL[node.op](node, *np.array(list(product(*inputs))).T))
    if node.op in _ONE_OF_THE_INPUTS:
        return hull(*inputs)
    if node.op in ("select", "mix"):
        return hull(*inputs[1:])
    if node.op in ("const", "lookup"):
        return _span(node["value" if node.op == "const" else "table"])
    if node.op == "rms_normalize":
        return -(node.size**0.5), node.size**0.5
    return (0.0, 1.0) if node.op in ("greater", "softmax") else UNBOUNDED


def prove_bounds(graph: Graph, inputs: Mapping[str, Interval]) -> list[Interval]:
    """Suppose that each state stays within [-1, 1], as gated ones do, and give up those that a step takes out."""
    states = {index: graph.nodes[index] for index in graph.updates}
    supposed = {index: hull((-1.0, 1.0), _span(node["initial"])) for index, node in states.items()}
    while True:
        bounds: list[Interval] = []
        for index, node in enumerate(graph.nodes):
            if node.op == "input":
                bounds.append(inputs.get(node["name"], UNBOUNDED))
            elif "bounds" in node.attrs:
                bounds.append(tuple(node["bounds"]))
            elif node.op != "state":
                bounds.append(_bound(node, [bounds[source] for source in node.inputs]))
            elif (entering := graph.delayed_value(index)) is not None and entering < index:
                bounds.append(hull(bounds[entering], _span(node["initial"])))
            else:
                bounds.append(supposed[index])
        broken = [
            index
            for index, held in supposed.items()
            if held != UNBOUNDED and hull(held, bounds[graph.updates[index]]) != held
        ]
        if not broken:
            return bounds
        supposed |= dict.fromkeys(broken, UNBOUNDED)
