"""The layout that `x86.h` reads."""

import numpy as np

from edgernn.backends.c.layouts.pairs import paired_blocks
from edgernn.backends.c.layouts.rows import SPARSE_ROWS, Rows, records


def pack(rows: Rows, tile: int = 16) -> bytes:
    rows = rows.padded(tile)
    blocks = rows.weights.reshape(len(rows) // tile, tile, rows.weights.shape[1] // 4, 4).transpose(0, 2, 1, 3)
    offset = 128 if rows.bits <= 8 else 16384
    bias_if_unsigned = (rows.bias - offset * rows.weights.sum(axis=1, dtype=np.int64)).astype(np.int32)
    by_row = (rows.bias, bias_if_unsigned, rows.multiplier.astype(np.int32) << 16)
    return records(blocks, *(numbers.reshape(-1, tile) for numbers in by_row))


def pack_sparse(rows: Rows) -> bytes:
    width = 1 if rows.bits <= 8 else 2
    return b"".join(
        listed + pack(tile, SPARSE_ROWS) for listed, tile in paired_blocks(rows, lambda column: column * width, 32)
    )
