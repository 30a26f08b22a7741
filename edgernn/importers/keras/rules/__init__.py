"""One function for each kind of Keras layer or operation. Importing a module here registers its rules."""

from edgernn.importers.keras.rules import (
    activations,
    attention,
    convolution,
    core,
    merging,
    normalization,
    operations,
    recurrent,
    shapes,
)

__all__ = [
    "activations",
    "attention",
    "convolution",
    "core",
    "merging",
    "normalization",
    "operations",
    "recurrent",
    "shapes",
]
