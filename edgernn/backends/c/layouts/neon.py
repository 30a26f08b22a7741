"""The layout that `neon.h` reads."""

import numpy as np

from edgernn.backends.c.layouts.pairs import paired_blocks
from edgernn.backends.c.layouts.rows import SPARSE_ROWS, Rows, records


def pack(rows: Rows, tile: int = 16) -> bytes:
    rows = rows.padded(tile)
    # By tile, 8 columns, 8 rows, 4 columns, row and column.
    shape = (len(rows) // tile, tile // 8, 8, rows.weights.shape[1] // 8, 2, 4)
    blocks = rows.weights.reshape(shape).transpose(0, 3, 1, 4, 2, 5)
    return records(blocks, rows.bias.reshape(-1, tile), (rows.multiplier.astype(np.int32) << 15).reshape(-1, tile))


def pack_sparse(rows: Rows) -> bytes:
    tiles = paired_blocks(rows, lambda column: column if rows.bits <= 8 else column + column // 8 * 8, 16)
    return b"".join(listed + pack(tile, SPARSE_ROWS) for listed, tile in tiles)
