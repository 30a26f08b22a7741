"""Normalizing a vector by its own statistics."""

import numpy as np

from edgernn.ir.builder import Builder, Value


def rms_normalize(g: Builder, x: Value, epsilon: float, groups: int = 1) -> Value:
    """Each of `groups` equal runs, over its root mean square."""
    return g.concat(*(g.rms_normalize(part, epsilon) for part in g.split(x, groups)))


def layer_normalize(g: Builder, x: Value, epsilon: float, groups: int = 1) -> Value:
    """Each of `groups` equal runs, to a mean of 0 and a variance of 1."""
    centred = (part - g.reduce_sum(part, factor=1 / part.size) for part in g.split(x, groups))
    return g.concat(*(g.rms_normalize(part, epsilon) for part in centred))


def unit_normalize(g: Builder, x: Value, groups: int = 1) -> Value:
    """Each of `groups` equal runs, to a length of 1. Zero stays zero."""
    return rms_normalize(g, x, 1e-24, groups) / np.sqrt(x.size // groups)
