"""Text as users keep it: plain files, a table of texts with their labels, or a table of sentence pairs.

Prose breaks the habits of a sensor's table: a row may start with # or a quotation mark, and no number shows where the
header ends. So these tables are read here, and not by `open_table`.
"""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.data.cells import is_date, is_missing, is_missing_label, is_quantity
from edgernn.data.layout import SUFFIXES, Layout, find_separator
from edgernn.data.recordings import MAX_CLASSES, Dataset, Recording, class_key, listing, name_classes
from edgernn.data.roles import LABEL_WORDS
from edgernn.errors import EdgernnError

MAX_BYTES = 256 << 20
_ROWS_TO_INFER_FROM = 200
_TOP_ROWS = 3  # that may be a title or the header, though they are as wide as the table
_LABEL_WORDS = LABEL_WORDS | {"sentiment", "intent", "topic"}

Pair = tuple[str, str]


def read_text(path: Path) -> str:
    """A file, or the .txt files of a folder one after another."""
    if not path.exists():
        raise EdgernnError(f"there is no file or folder {path}.")
    files = sorted(file for file in path.rglob("[!.]*.[tT][xX][tT]")) if path.is_dir() else [path]
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise EdgernnError(f"{path} has more than {MAX_BYTES >> 20} MB of text. Use a part of it.")
    text = "\n".join(map(_decoded, files))
    if not text.strip():
        raise EdgernnError(f"{path} holds no text" + (" in .txt files." if path.is_dir() else "."))
    return text


def _decoded(path: Path) -> str:
    try:
        if "\0" not in (text := path.read_text("utf-8-sig")):
            return text
    except UnicodeError:
        pass
    raise EdgernnError(f"{path} is not text in the UTF-8 encoding. Save it as UTF-8.")


def holds_texts(source: Any, features: Sequence[str] | None) -> bool:
    """Whether this is a table with a text in each row, judged by its first lines."""
    if not isinstance(source, str | Path) or Path(source).suffix.lower() not in SUFFIXES or not Path(source).is_file():
        return False
    with open(source, encoding="utf-8-sig", errors="replace") as file:
        head = file.read(1 << 17).replace("\0", "").split("\n")[:_ROWS_TO_INFER_FROM]
    if not any(line.strip() and not line.startswith("#") for line in head):
        return False
    separator, width = find_separator(head, str(source))
    rows = [row for row in csv.reader(head, delimiter=separator) if len(row) == width and any(row)]
    if len(rows) < 2 or width < 2 or separator == " ":
        return False
    columns = list(zip(*rows, strict=True))
    if features:
        columns = [cells for cells in columns if len(features) == 1 and class_key(cells[0]) == class_key(features[0])]
    texts = [cells for cells in columns if _is_text(cells)]
    return any(len(columns) <= 2 or words_each(cells) >= 2 for cells in texts)


def words_each(texts: Sequence[str]) -> float:
    """On average. A Chinese or Japanese character counts as a word."""
    return float(np.mean([len(re.findall(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+", text)) for text in texts]))


def _is_text(cells: Sequence[str]) -> bool:
    """Words that differ from row to row, as labels do not."""
    worded = {cell for cell in cells if 2 * sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell))}
    worded = {cell for cell in worded if not (is_missing(cell) or is_quantity(cell) or is_date(cell))}
    return 2 * len(worded) > len(cells) or (len(worded) > 10 and words_each(cells) >= 3)


def read_labelled(path: Path, text: str | None, label: str | None, group: str | None = None) -> Dataset:
    """One recording for each row, whose `x` is an array of the one text. Columns that are None are inferred."""
    table = _Table.read(path)
    counts = [Counter(class_key(cell) for cell in cells if cell.strip()) for cells in zip(*table.rows, strict=True)]
    most = min(MAX_CLASSES, len(table.rows) // 2) + _TOP_ROWS
    few = [index for index, keys in enumerate(counts) if 1 < len(keys) <= most and max(keys.values()) > 1]

    def is_heading(row: list[str]) -> bool:
        """Labels recur. What stands above them does not."""
        return bool(few) and all(counts[index][class_key(row[index])] <= 1 for index in few)

    layout, rows = table.headed([text, label], len(list(takewhile(is_heading, table.rows[:_TOP_ROWS]))))
    texts = layout.column(text) if text else _widest(rows)
    groups = layout.column(group) if group and group != "none" else None
    labels = layout.column(label) if label else _label_column(layout, [i for i in few if i not in (texts, groups)])
    if labels == texts:
        raise EdgernnError(f"{path}: {layout.names[labels]!r} cannot be both the text and the label. Use --features.")

    rows = [row for row in rows if row[texts].strip() and not is_missing_label(row[labels])]
    classes = name_classes(dict.fromkeys(row[labels] for row in rows), str(path))
    numbers = {class_key(name): np.asarray(number, np.int32) for number, name in enumerate(classes)}
    recordings = [
        Recording(
            np.array([row[texts]], object),
            numbers[class_key(row[labels])],
            None if groups is None else class_key(row[groups]),
        )
        for row in rows
    ]
    if not recordings:
        raise EdgernnError(f"{path} has no row with both a text and a label.")
    features, targets = [[layout.names[index]] if layout.has_header else [str(index + 1)] for index in (texts, labels)]
    return Dataset(str(path), recordings, classes, features, targets, precut=True)


def read_column(path: Path, name: str) -> list[str]:
    """The texts of a table that need not have labels: under this name, or else in the widest column."""
    table = _Table.read(path)
    layout, rows = table.headed([name], 0)
    column = layout.column(name) if layout.has_header else _widest(rows)
    return [row[column] for row in rows]


def _widest(rows: list[list[str]]) -> int:
    return int(np.argmax([sum(map(len, cells)) for cells in zip(*rows, strict=True)]))


def _label_column(layout: Layout, candidates: list[int]) -> int:
    named = [index for index in candidates if layout.names[index].strip().lower() in _LABEL_WORDS]
    if len(found := named or candidates) != 1:
        raise EdgernnError(
            f"{layout.source} has no column that is plainly the label among {listing(layout.names)}. "
            "Name it with --label. For pairs of sentences, use --task translate."
        )
    return found[0]


def read_pairs(path: Path, source: str | None = None, target: str | None = None) -> list[Pair]:
    """The named columns, or else the first two that are not numbers."""
    table = _Table.read(path)
    like_names = [all(map(_is_name, row)) for row in table.rows[:_ROWS_TO_INFER_FROM]]
    # A header shows only where the sentences have punctuation, or are longer than names.
    shows = 4 * sum(like_names) <= len(like_names)
    layout, rows = table.headed([source, target], shows * (2 if like_names[1] else like_names[0]))
    chosen = [layout.column(name) if name else None for name in (source, target)]
    free = [index for index in range(len(layout.names)) if index not in chosen]
    free.sort(key=lambda index: all(row[index].isdecimal() for row in rows))
    left, right = (free.pop(0) if index is None else index for index in chosen)
    pairs = [(" ".join(row[left].split()), " ".join(row[right].split())) for row in rows]
    if not (pairs := [pair for pair in pairs if all(pair)]):
        raise EdgernnError(f"{path} has no row with both a sentence and its translation.")
    return pairs


def _is_name(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*(\w+([ /-]\w+){0,2})?\s*", cell))


@dataclass(frozen=True)
class _Table:
    source: str
    rows: list[list[str]]  # of one width, from the header on if there is one

    @classmethod
    def read(cls, path: Path) -> "_Table":
        text = read_text(path)
        separator, _ = find_separator(text[: 1 << 20].split("\n")[:_ROWS_TO_INFER_FROM], str(path))
        rows = [(line, row) for line, row in _split(text, separator, path) if "".join(row).strip()]
        width = statistics.mode([len(row) for _, row in rows] or [0])
        if width < 2 or separator == " ":
            raise EdgernnError(f"{path} has one column, where two are needed. Put a tab between them.")
        full = (at for at, (_, row) in enumerate(rows) if len(row) >= width and sum(map(bool, row)) >= 2)
        rows = rows[next(full, len(rows)) :]  # what comes before is a title
        if len(rows) < 2:
            raise EdgernnError(f"{path} has too few rows with two filled cells.")
        for line, row in rows:
            if len(row) < width or "".join(row[width:]).strip():
                raise EdgernnError(
                    f"{path}, line {line:,} has {len(row)} cells, but the table has {width} columns. "
                    f"Complete that line, or put a text that holds {separator!r} in double quotes."
                )
        return cls(str(path), [row[:width] for _, row in rows])

    def headed(self, wanted: list[str | None], guess: int) -> tuple[Layout, list[list[str]]]:
        """The header is the row with a wanted name, or else row number `guess`, where 0 stands for none."""
        keys = {class_key(name) for name in wanted if name and not name.isdecimal()}
        top = enumerate(self.rows[:_TOP_ROWS], 1)
        header = next((number for number, row in top if keys & set(map(class_key, row))), guess)
        cells = self.rows[header - 1] if header else [""] * len(self.rows[0])
        names = [cell.strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
        if header == len(self.rows):
            raise EdgernnError(f"{self.source} has no rows below its header.")
        return Layout(self.source, names, header > 0, None), self.rows[header:]


def _split(text: str, separator: str, path: Path) -> list[tuple[int, list[str]]]:
    """Between tabs, a quotation mark is a part of the sentence, unless the whole file quotes as spreadsheets do."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    try:
        rows = [(reader.line_num, row) for row in reader]
        if separator != "\t" or not any("\t" in cell and "\n" in cell for _, row in rows for cell in row):
            return rows
    except csv.Error as error:
        if separator != "\t":
            raise EdgernnError(f"{path}, line {reader.line_num:,}: {error}. Is a quote left open?") from None
    return [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
