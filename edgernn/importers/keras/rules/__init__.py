"""One function for each kind of Keras layer or operation. Importing a module here registers its rules."""

from edgernn.importers.keras.rules import (  # noqa: F401
    activations,
    attention,
    convolution,
    core,
    graph_nodes,
    merging,
    normalization,
    operations,
    recurrent,
    shapes,
)
