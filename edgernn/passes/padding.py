"""Keeping an input's padding value recognisable once the input is an integer.

`layers.masks.differs` compares an input with two constants that it marks. Padding takes no part in the choice of the
input's scale, so a value such as -999 saturates. The constants then move to either side of where it lands.
"""

from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.model import Model, Port
from edgernn.passes.affine import Intake

# Of the largest input: a few steps of the 16-bit values that are compared.
_TOLERANCE = 2.0**-12


def padding_of(model: Model, port: Port) -> float | None:
    marked = (node for graph in model.graphs for node in graph.nodes if node.attrs.get("padding_of") == port.name)
    return next((float(node["value"][0]) for node in marked), None)


def without_padding(samples: Array, padding: float | None) -> Array:
    if padding is None:
        return samples
    real = (samples != padding).any(axis=1)
    return samples[real] if real.any() else samples


def bracket_padding(graph: Graph, port: Port, intake: Intake, samples: Array) -> Graph:
    """`port` has its scales. Zero needs nothing, since a port that may hold it as padding has no offset."""

    def moved(node: Node) -> Node:
        if node.attrs.get("padding_of") != port.name or not node["value"][0]:
            return node
        counts = port.to_integers(np.full(port.size, node["value"][0]))
        if intake.centre is not None:  # raw counts saturate again when they are centred
            counts = np.clip(counts, (intake.centre - 1) * 32768, (intake.centre + 1) * 32768)
        landing = port.to_real(counts)
        value = landing + node["side"] * _TOLERANCE * max(np.abs(landing).max(), np.abs(samples).max())
        return replace(node, size=port.size, attrs={"value": value.astype(np.float32)})

    return replace(graph, nodes=[moved(node) for node in graph.nodes])
