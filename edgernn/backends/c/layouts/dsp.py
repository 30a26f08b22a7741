"""The layouts that `dsp_linear.h` reads, which explains them."""

import numpy as np

from edgernn.backends.c.layouts.rows import Rows, padded, records
from edgernn.ir.graph import Array

_TILE = 4
_MOST_SHORT_SUM_BITS = 24
_SHORT_RUN, _LONG_RUN = 4, 12  # groups of a sparse tile
_RETURN_CODE, _GROUP_CODE, _AROUND_PAIRS_CODE = 4, 72, 56  # bytes of a sparse routine


def _fields(rows: Rows) -> tuple[Array, Array, Array]:
    """For each tile: the first values of its sums, its groups of weights, and its multipliers."""
    tiles, bias = len(rows) // _TILE, rows.bias.astype(np.int64)
    weights = padded(rows.weights, 4, axis=1).astype(np.int32)
    groups = weights.reshape(len(rows), weights.shape[1] // 4, 4)
    even = bias[::2] - (groups[::2, :, :2] * groups[::2, :, 2:]).sum(axis=(1, 2), dtype=np.int64)
    pairs = 256 * bias[1::2] + bias[::2]
    if rows.sum_bits > _MOST_SHORT_SUM_BITS:
        even += pairs >> 32
    sums = np.stack([even, pairs], axis=1).reshape(tiles, _TILE)
    halfwords = (256 * groups[1::2] + groups[::2]).astype("<i2").reshape(tiles, 2, groups.shape[1], 4)
    # Rows of padding get a multiplier too, since a word of zero means something else in a sparse tile.
    return sums.astype("<i4"), halfwords.transpose(0, 2, 1, 3), np.maximum(rows.multiplier, 1).reshape(tiles, _TILE)


def pack(rows: Rows) -> bytes:
    sums, groups, multipliers = _fields(rows.padded(_TILE))
    whole = rows.weights.shape[1] // 4
    return records(sums, groups[:, :whole], groups[:, whole:, :, :2], multipliers)


def sparse_run(columns: int) -> int:
    """The groups that a sparse routine has unrolled."""
    return _LONG_RUN if columns > 4 * _LONG_RUN else _SHORT_RUN


def _way_back(rows: Rows, groups: int) -> int:
    """The jump that enters a sparse routine this many groups before the code that finishes a tile."""
    pair = 10 if rows.sum_bits > _MOST_SHORT_SUM_BITS else 6 if 0 <= rows.shift <= 23 else 7  # wide instructions
    return -_GROUP_CODE * groups - 2 * 4 * pair - _AROUND_PAIRS_CODE


def _sparse_tile(columns: Array, tile: Rows, run: int) -> bytes:
    sums, groups, multipliers = (field[0] for field in _fields(tile))
    skipped = -len(columns) % run if len(columns) else run
    twos = np.concatenate([np.zeros((skipped, 2, 4), "<i2"), groups]).reshape(-1, 2, 8)
    offsets = np.pad(2 * columns, (skipped, 0)).astype("<u2").reshape(-1, 2)
    stored = np.frombuffer(records(twos[:, 0], offsets, twos[:, 1]), np.uint8).reshape(-1, 18 * run)
    absent = 18 * skipped - 2 * (skipped % 2)
    runs = bytes(4).join(each.tobytes() for each in stored)[absent:]
    stride = sums.nbytes + 4 + stored.shape[1] - absent + multipliers.nbytes
    sums[0:4:2] += stride
    jump = _way_back(tile, run - skipped)
    return sums.tobytes() + np.array([jump, stride], "<i2").tobytes() + runs + multipliers.tobytes()


def pack_sparse(rows: Rows) -> bytes:
    run = sparse_run(rows.weights.shape[1])
    # Four sums, the jump to the return, and a step over these 20 bytes and the distance that r0 stays behind.
    last = np.array([0] * 8 + [_way_back(rows, run) - _RETURN_CODE, 20 + 18 * run + 8], "<i2")
    return b"".join(_sparse_tile(*each, run) for each in rows.sparse_tiles(_TILE)) + last.tobytes()
