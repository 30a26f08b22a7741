"""What a time column says about the rows: their order, and where a recording breaks off."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from edgernn.data.cells import is_date, is_missing
from edgernn.data.layout import Layout, Row
from edgernn.errors import EdgernnError

# A pause breaks a recording if it is this many times the longest ordinary step. Weekends and nights are ordinary.
GAP = 5
_ORDINARY = 0.98
# Time that goes back more often than this is in no order at all, rather than restarting with each recording.
_SHUFFLED = 0.2


class Clock:
    """Reads one file's times, in chunks. 01/02/2024 is read both ways until the file rules one out."""

    def __init__(self, layout: Layout, columns: Sequence[int]) -> None:
        self.layout, self.columns = layout, columns
        self.readings: dict[str | None, list[np.ndarray]] = {}

    def add(self, rows: Sequence[Row]) -> None:
        texts = [row[self.columns[0]].strip() for _, row in rows]
        texts = ["" if is_missing(text) else text for text in texts]
        for column in self.columns[1:]:
            texts = [text and f"{text} {row[column].strip()}" for text, (_, row) in zip(texts, rows, strict=True)]
        if not self.readings:
            self.readings = {spelling: [] for spelling in _spellings(next(filter(None, texts), ""))}
        for spelling in list(self.readings):
            if spelling is None:
                self.readings[None].append(self.layout.numbers(rows, self.columns[:1])[:, 0])
                continue
            seconds = _seconds(texts, spelling)
            unread = [index for index in np.flatnonzero(np.isnan(seconds)).tolist() if texts[index]]
            if not unread:
                self.readings[spelling].append(seconds)
            elif len(self.readings) > 1:
                del self.readings[spelling]
            else:
                raise EdgernnError(
                    f"{self.layout.source}, line {rows[unread[0]][0]:,}: {texts[unread[0]][:40]!r} is not a time like "
                    "the others. Write times as 2024-12-31 23:59:00, or take the rows in order with --time none."
                )

    def times(self) -> np.ndarray:
        """Of the readings that are left, the one that jumps least."""
        readings = [hold_last(np.concatenate(chunks)) for chunks in self.readings.values()]
        best = min(readings, key=lambda times: np.nansum(np.abs(np.diff(times))))
        return np.nan_to_num(best, nan=next(iter(best[~np.isnan(best)]), 0))


def hold_last(values: np.ndarray) -> np.ndarray:
    """Replace each NaN by the last value above it, where there is one."""
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    return np.take_along_axis(values, np.maximum.accumulate(np.where(np.isnan(values), 0, rows)), axis=0)


def in_order(times: np.ndarray) -> np.ndarray:
    """The indices that put rows oldest first. A clock that restarts now and then is left as it is."""
    steps = np.diff(times)
    back, moves = np.sum(steps < 0), np.sum(steps != 0)
    if back <= _SHUFFLED * moves:
        return np.arange(len(times))
    return np.arange(len(times))[::-1] if back >= (1 - _SHUFFLED) * moves else np.argsort(times, kind="stable")


def breaks(times: np.ndarray) -> np.ndarray:
    """The rows that follow a long pause or a restart of the clock."""
    steps = np.diff(times)
    if not np.any(steps > 0):
        return np.array([], int)
    return np.flatnonzero(np.abs(steps) > GAP * np.quantile(steps[steps > 0], _ORDINARY, method="lower")) + 1


def _spellings(first: str) -> list[str | None]:
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", first):
        return ["ISO8601"]
    if not is_date(first):
        return [None]
    if re.fullmatch(r"\d+:\d\d(:\d\d)?([.,]\d+)?", first):
        return ["duration"]
    if re.match(r"\d{4}-\d\d-\d\d", first):
        return ["ISO8601", "month first"]
    return ["month first"] if re.match(r"\d{4}", first) else ["month first", "day first"]


def _seconds(texts: list[str], spelling: str) -> np.ndarray:
    """NaN where a text cannot be read."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    column = pd.Series(texts)
    if spelling == "duration":
        parts = column.str.replace(",", ".").str.extract(r"^(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)$").astype(float)
        return (parts[0].fillna(0) * 3600 + parts[1] * 60 + parts[2]).to_numpy()
    dayfirst = spelling == "day first"
    with warnings.catch_warnings(action="ignore"):
        guess = spelling if spelling == "ISO8601" else guess_datetime_format(max(texts[:50], key=len), dayfirst)
        dates = pd.to_datetime(column, format=guess or "mixed", dayfirst=dayfirst, errors="coerce", utc=True)
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
