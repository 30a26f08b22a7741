"""The tanh table in the form that takes a core with 16-bit multiplies one load and one multiply."""

import numpy as np

from edgernn.ir.fixed import TABLE_INPUTS, TANH_TABLE
from edgernn.ir.graph import Array


def tanh_chords() -> Array:
    """Each straight piece's slope above its value at zero, modulo 2**16."""
    knots = TANH_TABLE.astype(np.int64)
    slopes = np.diff(knots)
    intercepts = knots[:-1] - slopes * (TABLE_INPUTS[:-1] >> 8)
    return (slopes << 16 | intercepts & 0xFFFF).astype(np.uint32)
