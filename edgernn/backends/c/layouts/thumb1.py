"""The layouts that `thumb1.h` reads, which explains them."""

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, Rows
from edgernn.ir.graph import Array

_TILE, _WORD = 8, 4  # rows
_END_OF_BLOCKS = b"\xff" * 4


def _tiles(rows: Rows) -> list[Rows]:
    whole = rows.padded(_WORD)
    return [whole.take(slice(start, start + _TILE)) for start in range(0, len(whole), _TILE)]


def _first_sums(tile: Rows) -> bytes:
    """In the order in which the low registers take them: the second word's, then the first's upper and lower two."""
    sums = (tile.bias - (tile.weights.sum(axis=1, dtype=np.int64) << tile.bits - 1)).reshape(-1, _WORD)
    for row in (2, 1, 0):
        sums[:, row] += 256 * sums[:, row + 1]
    return np.concatenate([*sums[1:], np.roll(sums[0], 2)]).astype("<i4").tobytes()


def _columns(weights: Array) -> bytes:
    return (weights.view(np.uint8) ^ 128).T.tobytes()


def pack(rows: Rows) -> bytes:
    return b"".join(_first_sums(tile) + _columns(tile.weights) + tile.multiplier.tobytes() for tile in _tiles(rows))


def _blocks(weights: Array) -> bytes:
    """Operands have no padding here, so a block starts at whichever column is next and not zero."""
    left, blocks = weights.copy(), []
    for column in np.flatnonzero(weights.any(axis=0)).tolist():
        if left[:, column].any():
            start = min(column, weights.shape[1] - SPARSE_COLUMNS)
            block = left[:, start : start + SPARSE_COLUMNS]
            blocks.append((2 * start).to_bytes(4, "little") + _columns(block))
            block[:] = 0
    return b"".join(blocks) + _END_OF_BLOCKS


def pack_sparse(rows: Rows) -> bytes:
    return b"".join(_first_sums(tile) + _blocks(tile.weights) + tile.multiplier.tobytes() for tile in _tiles(rows))
