"""Holding data out by subject, by recording or by time, before any window is cut."""

from itertools import compress, pairwise

import numpy as np

from edgernn.data.recordings import UNLABELLED, Recording

# With fewer groups or recordings than this, one of them is too large a part to hold out, and time is used.
ENOUGH_TO_CHOOSE_FROM = 4
_BLOCKS = 20

Split = tuple[list[Recording], list[Recording]]


def hold_out(counts: np.ndarray, share: float) -> np.ndarray:
    """Choose the last units that make up `share` of each class, and never most of one.

    `counts` is [units, classes]: how much of each class a unit (a window, a file, a subject) holds.
    """
    totals = counts.sum(axis=0)
    held, chosen = np.zeros(counts.shape[1]), np.zeros(len(counts), bool)
    # First the units that bring each of their classes nearer to its share; then, if that is too little, any that can.
    for nearer in (True, False):
        for unit in np.flatnonzero(~chosen & counts.any(axis=1))[::-1]:
            own = counts[unit] > 0
            if nearer:
                wanted = np.all((held + counts[unit] / 2 <= share * totals)[own])
            else:
                wanted = held.sum() < 0.8 * share * totals.sum() and np.any((held < share * totals / 2)[own])
            if wanted and np.all(held + counts[unit] <= totals / 2):
                held += counts[unit]
                chosen[unit] = True
    return chosen


def split_whole(recordings: list[Recording], classes: int, share: float) -> Split:
    """Hold out whole groups, or whole recordings where there are no groups. `classes` is 0 if there are none."""
    numbers: dict[str | int, int] = {}
    units = [
        numbers.setdefault(index if one.group is None else one.group, len(numbers))
        for index, one in enumerate(recordings)
    ]
    counts = np.zeros((len(numbers), max(classes, 1)), np.float32)
    for unit, one in zip(units, recordings, strict=True):
        counts[unit] += _class_counts(one, classes)
    chosen = hold_out(counts, share)[units]
    return list(compress(recordings, ~chosen)), list(compress(recordings, chosen))


def split_ends(recordings: list[Recording], share: float, least: int = 1) -> Split:
    """Hold out the end of each recording, where both pieces can have `least` steps."""
    kept, held = [], []
    for one in recordings:
        steps = len(one.x)
        cut = min(int(steps * (1 - share)), steps - least)
        if cut < least:
            kept.append(one)
        else:
            kept.append(one.piece(0, cut))
            held.append(one.piece(cut, steps))
    return kept, held


def split_latest(recordings: list[Recording], share: float, window: int, horizon: int) -> Split:
    """Hold out the latest steps of each group, or of everything if there are no groups.

    A short held part may look back on the `window` steps before it. No value to forecast is ever in both parts.
    """
    timelines: dict[str | None, list[Recording]] = {}
    for one in recordings:
        timelines.setdefault(one.group, []).append(one)
    kept, held = [], []
    for timeline in timelines.values():
        total = sum(len(one.x) for one in timeline)
        cut = min(int(total * (1 - share)), total - horizon)
        context = window if total - cut < 3 * (window + horizon) else 0
        for one in timeline:
            if cut > 0:
                kept.append(one.piece(0, cut))
            if cut < len(one.x):
                held.append(one.piece(max(cut - context, 0), len(one.x)))
            cut -= len(one.x)
    return kept, held


def split_blocks(recordings: list[Recording], classes: int, share: float) -> Split:
    """Hold out the latest stretches of time that leave most of every class to train on."""
    size = max(1, sum(len(one.x) for one in recordings) // _BLOCKS)
    starts = [range(0, len(one.x), size) for one in recordings]
    counts = [
        _class_counts(one.piece(start, start + size), classes)
        for one, own in zip(recordings, starts, strict=True)
        for start in own
    ]
    chosen = iter(hold_out(np.array(counts), share))
    parts: Split = ([], [])
    for one, own in zip(recordings, starts, strict=True):
        flags = np.array([next(chosen) for _ in own])
        for first, last in runs(flags):
            parts[int(flags[first])].append(one.piece(first * size, last * size))
    return parts


def runs(values: np.ndarray) -> list[tuple[int, int]]:
    """The start and the stop of each stretch of equal values."""
    return list(pairwise([0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]))


def _class_counts(recording: Recording, classes: int) -> np.ndarray:
    if not classes or recording.y is None:
        return np.array([len(recording.x)])
    labels = recording.y.ravel()
    return np.bincount(labels[labels != UNLABELLED], minlength=classes)
