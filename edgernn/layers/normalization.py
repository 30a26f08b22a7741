"""Normalization: by stored statistics, or by those of the vector itself."""

import numpy as np
from numpy.typing import ArrayLike

from edgernn.ir.builder import Builder, Value


def affine(g: Builder, x: Value, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Value:
    """`x * scale + shift`, less whichever half does nothing."""
    scaled = x if np.all(np.equal(scale, 1)) else x * scale
    return scaled if not np.any(shift) else scaled + shift


def standardize(
    g: Builder, x: Value, mean: ArrayLike, deviation: ArrayLike, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0
) -> Value:
    """The mean goes first, so that a channel far from zero keeps its small variations."""
    return affine(g, affine(g, x, shift=np.negative(mean)), np.divide(scale, deviation, dtype=np.float64), shift)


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
