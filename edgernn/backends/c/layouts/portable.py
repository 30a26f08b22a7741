"""The layout that `portable.h` reads."""

import numpy as np

from edgernn.backends.c.layouts.rows import Rows, padded, records
from edgernn.ir.graph import Array

_TILE = 8


def pack(rows: Rows) -> bytes:
    rows = rows.padded(_TILE)
    by_column = rows.weights.reshape(len(rows) // _TILE, _TILE, -1).transpose(0, 2, 1)
    return records(rows.bias.reshape(-1, _TILE), by_column, rows.multiplier.reshape(-1, _TILE))


def block_list(columns: Array) -> bytes:
    return padded(np.array([len(columns), *columns], np.uint16), 2).tobytes()


def pack_sparse(rows: Rows) -> bytes:
    return b"".join(block_list(columns) + pack(tile) for columns, tile in rows.sparse_tiles())
