"""Cutting recordings into what a model takes. Training, `export` and `verify` all cut here."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgernn.data.recordings import UNLABELLED, Recording
from edgernn.data.splitting import runs

MOST_WINDOWS = 250_000


@dataclass(frozen=True)
class Examples:
    inputs: list[np.ndarray]  # each [steps, features]: views, so that overlapping windows cost no memory
    targets: list[np.ndarray] | np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)


def whole(recordings: list[Recording]) -> Examples:
    return Examples([one.x for one in recordings], [one.y for one in recordings if one.y is not None])


def labelled_stretches(recordings: Iterable[Recording]) -> list[Recording]:
    """The pieces that have one class throughout."""
    stretches = []
    for one in recordings:
        if one.y is None or one.y.ndim == 0:
            stretches.append(one)
        else:
            stretches += [Recording(one.x[a:b], np.asarray(one.y[a]), one.group) for a, b in runs(one.y)]
    return [one for one in stretches if one.y is None or one.y != UNLABELLED]


def windows(recordings: Iterable[Recording], window: int, hop: int, keep_short: bool = False) -> list[Recording]:
    """Every `hop` steps, a window. A recording that is shorter than one is dropped, or kept as it is."""
    return [
        one.piece(start, start + window)
        for one in recordings
        for start in range(0, max(len(one.x) - window + 1, keep_short), hop)
    ]


def futures(recordings: list[Recording], window: int, horizon: int) -> Examples:
    """Every window, or MOST_WINDOWS evenly spaced, with the [horizon, targets] values that follow it."""
    hop = sum(len(one.x) for one in recordings) // MOST_WINDOWS + 1
    inputs, targets = [], []
    for one in recordings:
        assert one.y is not None
        for now in range(window, len(one.x) - horizon + 1, hop):
            inputs.append(one.x[now - window : now])
            targets.append(one.y[now : now + horizon])
    return Examples(inputs, targets)
