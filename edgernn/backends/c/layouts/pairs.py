"""Sparse tiles for the kernels that take two blocks at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, Rows, padded
from edgernn.ir.graph import Array


def paired_blocks(rows: Rows, address_of: Callable[[Array], Array], alignment: int) -> Iterator[tuple[bytes, Rows]]:
    """For each tile: a word with its even count of blocks, then their operands' addresses, and its rows."""
    for columns, tile in rows.sparse_tiles():
        listed = np.array([len(columns) + len(columns) % 2, 0, *address_of(columns)], np.uint16)
        weights = padded(tile.weights, 2 * SPARSE_COLUMNS, axis=1)
        yield padded(listed, alignment // 2).tobytes(), replace(tile, weights=weights)
