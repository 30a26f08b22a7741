"""Letting buffers that are never live together share their memory."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    first: int
    last: int
    size: int


def share(lifetimes: Mapping[Key, Lifetime]) -> tuple[dict[Key, int], int]:
    """Offsets in one arena at which no two live buffers overlap, and its size.

    The largest goes first, and each to the lowest place that is free for as long as it lives. That is also what
    TensorFlow Lite Micro's `GreedyMemoryPlanner` does, and `tflite/arena.py` relies on it.
    """
    order = sorted(lifetimes, key=lambda key: -lifetimes[key].size)
    firsts, lasts, _ = np.array([lifetimes[key] for key in order]).reshape(-1, 3).T
    offsets = dict.fromkeys(lifetimes, 0)
    spans: list[tuple[int, int]] = []
    for count, key in enumerate(order):
        first, last, size = lifetimes[key]
        live = np.flatnonzero((firsts[:count] <= last) & (first <= lasts[:count])).tolist()
        offset = 0
        for start, end in sorted({spans[other] for other in live}):
            if start >= offset + size:
                break
            offset = max(offset, end)
        offsets[key] = offset
        spans.append((offset, offset + size))
    return offsets, max((end for _, end in spans), default=0)
