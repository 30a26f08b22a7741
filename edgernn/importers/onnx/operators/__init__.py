"""The ONNX operators, by family. Each registers itself, so a new one touches only the file of its family."""

from edgernn.importers.onnx.operators import (
    activations,
    arithmetic,
    control,
    convolution,
    indexing,
    normalization,
    products,
    recurrent,
    reductions,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "control",
    "convolution",
    "indexing",
    "normalization",
    "products",
    "recurrent",
    "reductions",
    "shapes",
]
