"""The layout that `helium.h` reads."""

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS, Rows, padded, records
from edgernn.ir.graph import Array

_TILE, _VECTOR = 4, 16


def _multipliers(rows: Rows) -> Array:
    """The high word of a product with these has been shifted by up to 16 bits already."""
    return (rows.multiplier.astype(np.int32) << 16 - min(max(rows.shift, 0), 16)).reshape(-1, _TILE)


def _by_vector(weights: Array) -> Array:
    """As `[tiles, vectors, rows, columns]`."""
    return weights.reshape(len(weights) // _TILE, _TILE, weights.shape[1] // _VECTOR, _VECTOR).transpose(0, 2, 1, 3)


def pack(rows: Rows) -> bytes:
    rows = rows.padded(_TILE)
    whole = (rows.weights.shape[1] - 1) // _VECTOR * _VECTOR
    last = rows.weights[:, whole:].reshape(len(rows) // _TILE, -1)
    return records(rows.bias.reshape(-1, _TILE), last, _by_vector(rows.weights[:, :whole]), _multipliers(rows))


def _sparse_tile(columns: Array, rows: Rows) -> bytes:
    words = columns // SPARSE_COLUMNS * (1 if rows.bits <= 8 else 2)
    weights = rows.weights if len(words) else np.zeros((_TILE, _VECTOR), np.int8)
    vectors = _by_vector(padded(weights, _VECTOR, axis=1))[0]
    indices = np.pad(words, (0, 4 * len(vectors) - len(words))).astype(np.uint16).reshape(-1, 4)
    return (
        np.uint32(len(vectors)).tobytes()
        + rows.bias.tobytes()
        + records(indices, vectors)
        + _multipliers(rows).tobytes()
    )


def pack_sparse(rows: Rows) -> bytes:
    tiles = [
        _sparse_tile(columns, tile.take(slice(start, start + _TILE)))
        for columns, tile in rows.sparse_tiles()
        for start in range(0, SPARSE_ROWS, _TILE)
    ]
    return b"".join(tiles[: -(-len(rows) // _TILE)])
