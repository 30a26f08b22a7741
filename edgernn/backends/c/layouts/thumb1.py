"""The layouts that `thumb1.h` reads, which explains them."""

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, Rows, records
from edgernn.ir.graph import Array

_TILE = 8
_LOAD_ORDER = [2, 3, 4, 5, 0, 1, 6, 7]  # of the sums, as the low registers take them
_END_OF_BLOCKS = b"\xff" * 4


def _fields(rows: Rows) -> tuple[Array, Array, Array]:
    """For each tile: the first values of its sums, its columns, and its multipliers."""
    tiles = len(rows) // _TILE
    sums = (rows.bias - (rows.weights.sum(axis=1, dtype=np.int64) << rows.bits - 1)).reshape(-1, 4)
    for row in (2, 1, 0):
        sums[:, row] += 256 * sums[:, row + 1]
    columns = (rows.weights.view(np.uint8) ^ 128).reshape(tiles, _TILE, rows.weights.shape[1]).transpose(0, 2, 1)
    return sums.astype("<i4").reshape(tiles, _TILE)[:, _LOAD_ORDER], columns, rows.multiplier.reshape(tiles, _TILE)


def pack(rows: Rows) -> bytes:
    return records(*_fields(rows.padded(_TILE)))


def _sparse_tile(starts: Array, tile: Rows) -> bytes:
    sums, columns, multipliers = _fields(tile)
    blocks = records(2 * starts.astype("<i4"), columns.reshape(-1, SPARSE_COLUMNS, _TILE)) if len(starts) else b""
    return sums.tobytes() + blocks + _END_OF_BLOCKS + multipliers.tobytes()


def pack_sparse(rows: Rows) -> bytes:
    return b"".join(_sparse_tile(*each) for each in rows.sparse_tiles())
