"""Samples from a table or a pipe, one for each line as it arrives, in constant memory."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from edgernn.card import Card
from edgernn.data.cells import is_missing
from edgernn.data.layout import Layout, Row, open_table
from edgernn.data.recordings import listing
from edgernn.data.roles import Roles, infer_roles, names_time
from edgernn.data.tables import missing_cell
from edgernn.data.times import hold_last
from edgernn.errors import EdgernnError


def read_row_blocks(source: str | Path, card: Card, width: int, most: int) -> Iterator[np.ndarray]:
    """Yield float32 [rows, width] from a file, or from standard input for `-`.

    It waits for `most` rows at a time: many for speed, or one for a live sensor.
    As in training, a missing cell repeats the last value of its column, or at first takes its mean in training.
    """
    with open_table(source) as (layout, rows):
        first = list(islice(rows, most))
        roles = Roles.from_card(card) or roles_for_width(layout, first, width)
        layout = roles.name_columns(layout)
        columns = [layout.column(name) for name in roles.features]
        times = [index for index in map(layout.find, roles.time) if index is not None]
        _check_order(layout, first, times)
        last = np.array(card.table["fill"] if card.table else [np.nan] * width, np.float32)
        for chunk in chain([first] if first else [], iter(lambda: list(islice(rows, most)), [])):
            _check_last_time(layout, chunk[-1], times)
            block = layout.numbers(chunk, columns).astype(np.float32)
            if np.isnan(block).any():
                if card.table is None:
                    row, column = np.argwhere(np.isnan(block))[0]
                    raise missing_cell(layout, chunk[row][0], columns[column])
                block = hold_last(np.vstack([last, block]))[1:]
            last = block[-1].copy()
            yield block


def roles_for_width(layout: Layout, rows: list[Row], width: int) -> Roles:
    """The columns for a model that knows no names: all of them, or those that are measurements."""
    if not rows:
        raise EdgernnError(f"{layout.source} has no rows of data.")
    if len(layout.names) == width and not layout.has_header:
        return Roles(layout.names, columns=layout.names, has_header=False)
    roles = infer_roles(layout, rows, Roles(), None)
    # One row of a pipe cannot show whether `T` is a clock or a temperature, but the count of columns can.
    if len(rows) == 1 and len(layout.names) == width and not any(map(names_time, layout.names)):
        roles = infer_roles(layout, rows, Roles(layout.names), None)
    if len(roles.features) != width:
        raise EdgernnError(
            f"{layout.source} has {len(roles.features)} columns of measurements ({listing(roles.features)}), "
            f"but the model takes {width}. Give a table with just the model's inputs, in its order."
        )
    return roles


def _check_last_time(layout: Layout, row: Row, columns: list[int]) -> None:
    """A spreadsheet's last row may be its totals, which are no sample."""
    line, cells = row
    if columns and not (is_missing(time := cells[columns[0]]) or any(map(str.isdigit, time))):
        raise EdgernnError(f"{layout.source}, line {line:,}: {time[:40]!r} is not a time. Remove that line.")


def _check_order(layout: Layout, rows: list[Row], columns: list[int]) -> None:
    """A stream cannot be sorted. In any spelling of a time, the fields mostly fall if the time does."""
    fields = [re.findall(r"(?:^-)?\d+(?:\.\d+$)?", " ".join(row[index] for index in columns)) for _, row in rows[:100]]
    times = [[float(field) for field in own] for own in fields]
    falls = [later < earlier for earlier, later in pairwise(times) if later != earlier]
    if len(falls) >= 5 and sum(falls) > 0.8 * len(falls):
        name = layout.names[columns[0]]
        raise EdgernnError(f"{layout.source} has its newest row first. Sort it by {name!r}, oldest first.")
