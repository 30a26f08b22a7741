"""The rows of one call to a matrix kernel, and what layouts share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgernn.ir.graph import Array

SPARSE_ROWS, SPARSE_COLUMNS = 8, 4


def padded(array: Array, multiple: int, axis: int = 0) -> Array:
    """With zeros at the end of one axis."""
    missing = -array.shape[axis] % multiple
    return np.pad(array, [(0, missing if each == axis else 0) for each in range(array.ndim)]) if missing else array


def records(*fields: Array) -> bytes:
    """One record for each index of the fields' first axis, holding that entry of each field in turn."""
    return np.hstack([np.ascontiguousarray(field).reshape(len(field), -1).view(np.uint8) for field in fields]).tobytes()


@dataclass(frozen=True)
class Rows:
    weights: Array  # int8 [rows, columns], with each part of the columns padded as the instruction set asks
    bias: Array  # int32
    multiplier: Array  # int16
    bits: int  # of the operands
    sum_bits: int  # every row's sum fits this many bits, the sign included
    shift: int

    def __len__(self) -> int:
        return len(self.bias)

    def padded(self, multiple: int) -> "Rows":
        """With rows of zeros to fill the last tile."""
        weights, bias, multiplier = (padded(array, multiple) for array in (self.weights, self.bias, self.multiplier))
        return replace(self, weights=weights, bias=bias, multiplier=multiplier)

    def take(self, rows: slice | Array) -> "Rows":
        return replace(self, weights=self.weights[rows], bias=self.bias[rows], multiplier=self.multiplier[rows])

    def sparse_tiles(self, height: int = SPARSE_ROWS) -> Iterator[tuple[Array, "Rows"]]:
        """For each tile: the first column of each block that is not zero, and the rows with only those blocks."""
        whole = self.padded(height)
        for start in range(0, len(whole), height):
            tile = whole.take(slice(start, start + height))
            blocks = tile.weights.reshape(height, -1, SPARSE_COLUMNS)
            kept = np.flatnonzero(blocks.any(axis=(0, 2)))
            yield kept * SPARSE_COLUMNS, replace(tile, weights=blocks[:, kept].reshape(height, -1))
