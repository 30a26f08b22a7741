"""Keeping an input's padding value recognisable once the input is an integer.

`layers.masks.differs` compares an input with a constant that it marks. That comparison moves to the port's own
integers, where it is exact, and the port keeps every other value off the padding's integer. Padding takes no part in
the choice of the scale, so a value such as -999 saturates.
"""

from edgernn.ir.graph import Array
from edgernn.ir.model import Model, Port


def padding_of(model: Model, port: Port) -> float | None:
    marked = (node for graph in model.graphs for node in graph.nodes if node.attrs.get("padding_of") == port.name)
    return next((float(node["value"][0]) for node in marked), None)


def without_padding(samples: Array, padding: float | None) -> Array:
    if padding is None:
        return samples
    real = (samples != padding).any(axis=1)
    return samples[real] if real.any() else samples
