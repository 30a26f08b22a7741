"""Which columns of a table are features, targets, time and groups: as the user says, or else as is plain."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.data.cells import is_date, is_missing, is_quantity
from edgernn.data.layout import Layout, Row
from edgernn.data.recordings import listing
from edgernn.errors import EdgernnError

NONE = "none"  # as --time or --group: do not look for one
LABEL_WORDS = {"label", "labels", "class", "activity", "gesture", "category", "target", "tag"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "t", "ts", "millis", "micros", "ms", "seconds", "sec", "epoch"}
_TIME_WORDS |= {"elapsed", "uptime", "unix", "year", "index", "step", "sample", "frame", "tick", "ticks", "cycle"}
_TIME_UNITS = {"s", "ms", "us", "ns", "sec", "seconds", "utc"}
_PEOPLE_WORDS = {"subject", "user", "participant", "person", "patient"}
_GROUP_WORDS = _PEOPLE_WORDS | {"session", "recording", "trial", "experiment", "run", "series", "sequence", "group"}
_GROUP_WORDS |= {"device", "unit", "engine", "machine", "station", "store", "site", "file", "id"}
_GROUP_WORDS |= {"sample", "segment", "window", "take", "clip"}
_NUMBER_WORDS = {"id", "no", "nr", "num", "number", "name", "code"}


@dataclass(frozen=True)
class Roles:
    """Column names. As a wish, what is empty is inferred."""

    features: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)  # one column, or a date and a time of day
    groups: list[str] = field(default_factory=list)  # a change in any starts a recording; the first decides the split
    columns: list[str] = field(default_factory=list)  # all, in order, for files that have no header
    has_header: bool = True

    def to_table(self) -> dict[str, Any]:
        return {"time": self.time, "groups": self.groups, "columns": self.columns, "has_header": self.has_header}

    @classmethod
    def from_card(cls, card: Card) -> "Roles | None":
        if card.table is None:
            return None
        lists = {key: card.table.get(key) for key in ("time", "groups", "columns")}
        fill = card.table.get("fill")
        if not (
            all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists.values())
            and isinstance(fill, list)
            and len(fill) == len(card.features)
            and all(isinstance(value, int | float) for value in fill)
        ):
            raise EdgernnError("the model's description of its table is damaged. Train or export it again.")
        time, groups, columns = (card.table[key] for key in lists)
        return cls(card.features, card.targets, time, groups, columns, bool(card.table.get("has_header")))

    def name_columns(self, layout: Layout) -> Layout:
        """Give a table that has no header the names from training, and likewise if training had none."""
        if layout.has_header and self.has_header:
            return layout
        inputs = [name for name in self.columns if name not in self.targets or name in self.features]
        for names in (self.features, self.columns, inputs):
            if len(names) == len(layout.names):
                return replace(layout, names=names)
        raise EdgernnError(
            f"{layout.source} has {len(layout.names)} columns, but the model takes {len(self.features)}: "
            f"{listing(self.features)}. Give those alone, or all {len(self.columns)} columns that training had."
        )

    def describe(self) -> str:
        used = {"features": self.features, "target": self.targets, "time": self.time, "groups": self.groups}
        used["not used"] = [name for name in self.columns if not any(name in names for names in used.values())]
        return "; ".join(f"{role}: {listing(names)}" for role, names in used.items() if names)


def infer_roles(layout: Layout, rows: Sequence[Row], wish: Roles, task: str | None) -> Roles:
    """Complete the wish from the first rows. With no task, a column that is named like a label is still set aside."""
    columns = [_Column(layout, rows, index) for index in range(len(layout.names))]
    features, targets, time, groups = (
        [columns[layout.column(name)] for name in names if name != NONE or layout.find(name) is not None]
        for names in (wish.features, wish.targets, wish.time, wish.groups)
    )
    free = [column for column in columns if column not in features + targets + time + groups]
    if not wish.time:
        dates = [column for column in free if column.kind == "date"]
        clock = [column for column in dates[1:2] if ":" in column.cells[0] and ":" not in dates[0].cells[0]]
        time = dates[:1] + clock or [column for column in free if column.is_time() and not column.is_group()][:1]
        if not time and task != "forecast" and len(columns) > 1 and columns[0] in free and columns[0].only_rises():
            time = columns[:1]
    free = [column for column in free if column not in time]
    if not targets and task != "forecast":
        named = [column for column in free if column.is_label(columns)]
        texts = [column for column in free if column.kind == "text" and not column.is_group()]
        targets = named[:1] or (texts if len(texts) == 1 else [])
    # Beside a label called `activity`, a column called `activity_id` is the answer again.
    labels = [target.words - _NUMBER_WORDS for target in targets if task != "forecast"]
    free = [column for column in free if column not in targets and column.words - _NUMBER_WORDS not in labels]
    if not wish.groups:
        groups = sorted((one for one in free if one.is_group()), key=lambda one: not one.words & _PEOPLE_WORDS)
        groups = groups or [one for one in free if one.tells_series_apart(time)][:1]
    if not features:
        measured = [one for one in free if one.kind == "number" and one not in groups and not one.is_bookkeeping()]
        features = [one for one in columns if one in measured or (task == "forecast" and one in targets)]
    if task == "forecast":
        targets = targets or features
    _check(layout, features, targets, task)
    names = ([column.name for column in role] for role in (features, targets, time, groups))
    return Roles(next(names), next(names), next(names), next(names), layout.names, layout.has_header)


def names_time(name: str) -> bool:
    """Whether a column with this name can be nothing but time."""
    return _words(name) - _TIME_UNITS in ({"time"}, {"timestamp"}, {"date"}, {"datetime"})


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


class _Column:
    def __init__(self, layout: Layout, rows: Sequence[Row], index: int) -> None:
        self.layout, self.rows, self.index, self.name = layout, rows, index, layout.names[index]
        self.words = _words(self.name)
        self.cells = [row[index].strip() for _, row in rows if not is_missing(row[index])]
        sample = self.cells[:: len(self.cells) // 100 + 1]
        tests = {"date": is_date, "number": is_quantity, "text": bool}
        self.kind = next((kind for kind, test in tests.items() if 2 * sum(map(test, sample)) > len(sample)), "empty")

    def values(self) -> np.ndarray:
        values = self.layout.numbers(self.rows, [self.index])[:, 0]
        return values[~np.isnan(values)]

    def is_discrete(self) -> bool:
        whole = all(re.fullmatch(r"\D*\d*([.,]0*)?\D*", cell) for cell in set(self.cells))
        return self.kind == "text" or (self.kind == "number" and whole)

    def is_time(self) -> bool:
        """The name is not enough: `T` may be a temperature."""
        if self.kind != "number" or not self.words & _TIME_WORDS:
            return False
        if names_time(self.name):
            return True
        signs = np.sign(np.diff(self.values()))
        # The first row of a pipe is all that there is to judge by.
        return len(self.rows) == 1 or abs(signs.sum()) > 0.75 * np.abs(signs).sum()

    def only_rises(self) -> bool:
        return self.kind == "number" and len(self.cells) >= 200 and bool(np.all(np.diff(self.values()) > 0))

    def is_label(self, columns: "list[_Column]") -> bool:
        lone_y = self.words == {"y"} and not any(column.words in ({"x"}, {"z"}) for column in columns)
        words = self.words - _NUMBER_WORDS
        return ((bool(words) and words <= LABEL_WORDS) or lone_y) and self.is_discrete()

    def is_group(self) -> bool:
        named = (self.words & _GROUP_WORDS and self.words <= _GROUP_WORDS | _NUMBER_WORDS) or "id" in self.words
        return bool(named) and self.is_discrete() and len(set(self.cells)) <= max(1, len(self.cells) // 2)

    def tells_series_apart(self, time: "list[_Column]") -> bool:
        """Whether each time comes once for each of this column's values, as with a row for each city and day."""
        if not time or self.kind != "text" or len(set(self.cells)) > len(self.rows) // 4:
            return False
        times = [tuple(row[column.index] for column in time) for _, row in self.rows]
        pairs = {(when, row[self.index]) for when, (_, row) in zip(times, self.rows, strict=True)}
        return len(set(times)) <= 0.6 * len(times) and len(pairs) == len(times)

    def is_bookkeeping(self) -> bool:
        """A row number or a second clock, from which a model would learn when a thing happened, not what."""
        if len(self.layout.names) == 1:
            return False
        steps = np.diff(self.values())
        return self.is_time() or (len(steps) >= 20 and abs(steps[0]) == 1 and bool(np.all(steps == steps[0])))


def _check(layout: Layout, features: list[_Column], targets: list[_Column], task: str | None) -> None:
    if not features:
        raise EdgernnError(f"{layout.source} has no column of measurements among {listing(layout.names)}.")
    for column in features + (targets if task == "forecast" else []):
        if column.kind in ("text", "date"):
            raise EdgernnError(
                f"{layout.source}: column {column.name!r} holds {column.kind} such as {column.cells[0][:40]!r}, "
                "where numbers are needed. Choose other columns, or encode this one as numbers."
            )
    if task != "forecast" and (both := [column.name for column in targets if column in features]):
        raise EdgernnError(f"{both[0]!r} is the label, so it cannot be among --features: the model would copy it.")
