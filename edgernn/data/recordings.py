"""Sensor data as it was recorded, whichever kind of file it came from, before it is split or cut into windows."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError

UNLABELLED = -1
MAX_CLASSES = 1000
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Recording:
    """Consecutive samples. In `x`, NaN stands only where a column has had no value yet."""

    x: np.ndarray  # [steps, features]
    y: np.ndarray | None = None  # a class for the whole or for each step; or values, NaN where missing
    group: str | None = None  # recordings of one group, such as a subject, are never split between parts

    def piece(self, start: int, stop: int) -> "Recording":
        y = self.y if self.y is None or self.y.ndim == 0 else self.y[start:stop]
        return Recording(self.x[start:stop], y, self.group)


@dataclass(frozen=True)
class Dataset:
    source: str  # for messages
    recordings: list[Recording]
    classes: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    precut: bool = False  # the user has cut it into examples, which are kept whole
    table: dict[str, Any] | None = None  # becomes Card.table

    @property
    def width(self) -> int:
        return self.recordings[0].x.shape[1]

    def relabel(self, classes: Sequence[str]) -> "Dataset":
        """Number the classes as a model does. One that it does not know gets a number that it never predicts."""
        numbers = {class_key(name): number for number, name in enumerate(classes)}
        new = [numbers.get(class_key(name), len(classes)) for name in self.classes]
        if new and min(new) == len(classes):
            if not all(name.isdecimal() and int(name) < len(classes) for name in self.classes):
                raise EdgernnError(
                    f"{self.source} has the classes {listing(self.classes)}, but the model's are {listing(classes)}."
                )
            new = [int(name) for name in self.classes]
        lookup = np.array([*new, UNLABELLED], np.int32)
        recordings = [one if one.y is None else replace(one, y=np.asarray(lookup[one.y])) for one in self.recordings]
        return replace(self, recordings=recordings, classes=list(classes))


def class_key(name: str) -> str:
    """What spellings of one class have in common: `Walk` is `walk` and `1.0` is `1`, but `A` is not `a`."""
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    whole, mark, fraction = name.replace(",", ".").partition(".")
    if mark and whole.lstrip("-").isdecimal() and not fraction.strip("0"):
        return whole
    return (name.casefold().rstrip(".") or name) if len(name) > 1 else name


def name_classes(spellings: Iterable[str], source: str) -> list[str]:
    """One name for each class, the first that was met, in the order of numbers and then of the alphabet."""
    names: dict[str, str] = {}
    for spelling in spellings:
        key = class_key(spelling)
        names.setdefault(key, key if key.lstrip("-").isdecimal() else spelling.strip())
    if len(names) > MAX_CLASSES:
        raise EdgernnError(
            f"{source} has more than {MAX_CLASSES:,} different labels. If they are measurements, use --task forecast."
        )
    order = sorted(names, key=lambda key: (0, int(key), "") if key.removeprefix("-").isdecimal() else (1, 0, key))
    return [names[key] for key in order]


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(name[:40] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def in_blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views that are small enough to compute on, of an array that may be larger than memory."""
    rows = max(1, _ROWS_AT_ONCE * 16 // max(1, array[:1].size))
    return (array[start : start + rows] for start in range(0, len(array), rows))


def moments(arrays: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column of [rows, columns] arrays, without their NaN."""
    count: Any = 0
    mean: Any = 0.0
    squares: Any = 0.0
    for array in arrays:
        for block in in_blocks(array):
            # Sums are taken around the running mean, since a pressure of 101325 +- 3 would cancel otherwise.
            before = block.astype(np.float64) - mean
            count = count + np.sum(~np.isnan(block), axis=0)
            shift = np.nansum(before, axis=0) / np.maximum(count, 1)
            squares = squares + np.nansum(before * (before - shift), axis=0)
            mean = mean + shift
    return mean, np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1))


def fill_leading(recordings: Iterable[Recording], fill: Sequence[float] | np.ndarray) -> None:
    """Give a column that has had no value yet the mean that it had in training."""
    for recording in recordings:
        for block in in_blocks(recording.x):
            if not np.isnan(block[0]).any():
                break
            np.copyto(block, np.asarray(fill, block.dtype), where=np.isnan(block))
