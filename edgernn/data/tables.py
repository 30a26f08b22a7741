"""CSV and TSV files as recordings. Rows pass through in chunks, and what is large is kept on disk."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from edgernn.data import arrays
from edgernn.data.cells import is_missing_label
from edgernn.data.layout import Layout, Row, open_table
from edgernn.data.recordings import (
    MAX_CLASSES,
    UNLABELLED,
    Dataset,
    Recording,
    class_key,
    in_blocks,
    name_classes,
)
from edgernn.data.roles import Roles, infer_roles
from edgernn.data.splitting import runs
from edgernn.data.times import Clock, breaks, hold_last, in_order
from edgernn.errors import EdgernnError

_CELLS_AT_ONCE = 1 << 17
_ROWS_TO_INFER_FROM = 5000


def first_rows(path: Path) -> tuple[Layout, list[Row]]:
    """Enough rows to tell what the columns are. The table is read again afterwards, and a pipe would have lost them."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise EdgernnError(f"{path} is a pipe, and only `edgernn run` reads those. Save the data to a file.")
    with open_table(path) as (layout, rows):
        return layout, list(islice(rows, max(50, min(_ROWS_TO_INFER_FROM, 4 * _CELLS_AT_ONCE // len(layout.names)))))


def roles_of(path: Path, wish: Roles, task: str | None) -> Roles:
    return infer_roles(*first_rows(path), wish, task)


def read_tables(
    source: Path, files: dict[Path, str | None], roles: Roles, task: str | None, allow_missing: bool = True
) -> Dataset:
    """`files` gives each file's class if its folder names one. A file may lack any column but the features."""
    with tempfile.SpooledTemporaryFile(arrays.IN_MEMORY_BYTES) as spool:
        reader = _Reader(roles, task == "forecast", allow_missing, spool)
        tables = [reader.read(path, label) for path, label in files.items()]
        values = reader.values()
    classes = name_classes(reader.spellings, str(source))
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    lookup = np.array([numbers[class_key(spelling)] for spelling in reader.spellings] + [UNLABELLED], np.int32)
    recordings, start = [], 0
    for table in tables:
        own = values[start : start + table.rows]
        start += table.rows
        labels = None if table.labels is None else lookup[table.labels]
        for first, stop, group in _arrange(table, own, labels):
            x, future = np.hsplit(own[first:stop], [len(roles.features)])
            _hold_last_in_place(x)
            y = future if task == "forecast" else None if labels is None else labels[first:stop]
            recordings.append(Recording(x, y, group))
    return Dataset(str(source), recordings, classes, roles.features, roles.targets, table=roles.to_table())


@dataclass
class _Table:
    """What one file holds apart from its measurements, row by row."""

    source: str
    rows: int
    labels: np.ndarray | None
    groups: np.ndarray | None
    group_names: list[str]
    times: np.ndarray | None


class _Reader:
    def __init__(
        self, roles: Roles, forecast: bool, allow_missing: bool, spool: "tempfile.SpooledTemporaryFile"
    ) -> None:
        self.roles, self.allow_missing, self.spool = roles, allow_missing, spool
        # Forecast targets are kept a second time, without filling: a missing one is neither learned nor scored.
        self.measured = roles.features + (roles.targets if forecast else [])
        self.label = [] if forecast else roles.targets
        self.spellings: dict[str, int] = {}

    def read(self, path: Path, folder_label: str | None) -> _Table:
        with open_table(path) as (layout, rows):
            layout = self.roles.name_columns(layout)
            features = [layout.column(name) for name in self.roles.features]
            futures = [layout.find(name) for name in self.measured[len(features) :]]
            label, time, group = (
                [index for name in names if (index := layout.find(name)) is not None]
                for names in (self.label, self.roles.time, self.roles.groups)
            )
            clock, count = Clock(layout, time), 0
            labels, groups = [], []
            keys: dict[tuple[str, ...], int] = {}
            while chunk := list(islice(rows, max(1, _CELLS_AT_ONCE // len(layout.names)))):
                count += len(chunk)
                self._store(layout, chunk, features, futures)
                if time:
                    clock.add(chunk)
                if label or folder_label:
                    labels.append(self._labels([folder_label or row[label[0]] for _, row in chunk], layout))
                if group:
                    found = (tuple(class_key(row[index]) for index in group) for _, row in chunk)
                    groups.append(np.array([keys.setdefault(key, len(keys)) for key in found], np.int32))
        if not count:
            raise EdgernnError(f"{path} has no rows of data.")
        joined = [np.concatenate(chunks) if chunks else None for chunks in (labels, groups)]
        return _Table(str(path), count, joined[0], joined[1], [key[0] for key in keys], clock.times() if time else None)

    def values(self) -> np.ndarray:
        size = self.spool.tell()
        self.spool.seek(0)
        if size <= arrays.IN_MEMORY_BYTES:
            flat = np.frombuffer(bytearray(self.spool.read()), np.float32)
        else:
            flat = np.asarray(np.memmap(self.spool, np.float32, "r+"))
        return flat.reshape(-1, len(self.measured))

    def _store(self, layout: Layout, chunk: Sequence[Row], features: list[int], futures: list[int | None]) -> None:
        x = layout.numbers(chunk, features)
        if not self.allow_missing and np.isnan(x).any():
            row, column = np.argwhere(np.isnan(x))[0]
            raise missing_cell(layout, chunk[row][0], features[column])
        future = np.full((len(x), len(futures)), np.nan)
        for place, index in enumerate(futures):
            if index is not None:
                future[:, place] = (
                    x[:, features.index(index)] if index in features else layout.numbers(chunk, [index]).T
                )
        self.spool.write(np.hstack([x, future]).astype(np.float32).tobytes())

    def _labels(self, cells: list[str], layout: Layout) -> np.ndarray:
        numbers = {
            cell: UNLABELLED if is_missing_label(cell) else self.spellings.setdefault(cell, len(self.spellings))
            for cell in dict.fromkeys(cells)
        }
        if len(self.spellings) > MAX_CLASSES:
            name_classes(self.spellings, layout.source)
        return np.array([numbers[cell] for cell in cells], np.int32)


def missing_cell(layout: Layout, line: int, column: int) -> EdgernnError:
    return EdgernnError(
        f"{layout.source}, line {line:,}: column {layout.names[column]!r} is empty or not finite, "
        "and this model was not trained on a table with a rule for that. Fill it in, or remove the line."
    )


def _arrange(table: _Table, values: np.ndarray, labels: np.ndarray | None) -> Iterator[tuple[int, int, str | None]]:
    """Put the rows in order of group and time, in place, and yield each unbroken recording with its group."""
    groups = np.zeros(table.rows, np.int8) if table.groups is None else table.groups
    order = np.argsort(groups, kind="stable")
    spans = runs(groups[order])
    if table.times is not None:
        for start, stop in spans:
            order[start:stop] = order[start:stop][in_order(table.times[order[start:stop]])]
    if np.any(np.diff(order) != 1):
        for column in (*values.T, *([] if labels is None else [labels])):
            column[:] = column[order]
    for start, stop in spans:
        cuts = [] if table.times is None else (start + breaks(table.times[order[start:stop]])).tolist()
        name = table.group_names[groups[order[start]]] if table.group_names else None
        yield from ((first, last, name) for first, last in pairwise([start, *cuts, stop]))


def _hold_last_in_place(x: np.ndarray) -> None:
    last = x[0]
    for block in in_blocks(x):
        if np.isnan(block).any():
            block[:] = hold_last(np.vstack([last, block]))[1:]
        last = block[-1]
