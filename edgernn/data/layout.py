"""Finding the table in a text file: its separator, its header and its rows. `train` and `run` read through here."""

import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from edgernn.data.cells import LARGEST, decimal_mark, is_date, is_missing, is_quantity, to_number
from edgernn.data.recordings import listing
from edgernn.errors import EdgernnError

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
MAX_LINE = 1 << 20
_HEAD_LINES = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a comma may be a decimal mark, and a space part of a date, so they come late
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

Row = tuple[int, list[str]]  # the line's number, and its cells


@dataclass(frozen=True)
class Layout:
    source: str
    names: list[str]  # "column 1" and so on if there is no header
    has_header: bool
    decimal: str | None

    def find(self, name: str) -> int | None:
        """The column with this name, exactly or else apart from letter case and spacing."""
        for key in (str, _name_key):
            found = [index for index, own in enumerate(self.names) if key(own) == key(name)]
            if len(found) > 1:
                raise EdgernnError(f"{self.source} has {len(found)} columns called {name!r}. Rename one.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> int:
        """The column with this name, or this number counted from 1."""
        if (index := self.find(name)) is not None:
            return index
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise EdgernnError(f"{self.source} has no column called {name!r}. Its columns are {listing(self.names)}.")

    def numbers(self, rows: Sequence[Row], columns: Sequence[int]) -> np.ndarray:
        """[rows, columns] in float64, with NaN for missing cells."""
        cells = [row[column] or "nan" for _, row in rows for column in columns]
        plain = self.decimal != "," or "." not in "".join(cells)
        if self.decimal == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            if plain:
                values = np.array(cells, float)
                if not (np.abs(values) > LARGEST).any():
                    return values.reshape(len(rows), -1)
        except ValueError:
            pass  # read again below, cell by cell
        return np.array([[self._number(line, row, column) for column in columns] for line, row in rows])

    def _number(self, line: int, row: list[str], column: int) -> float:
        try:
            return to_number(row[column], self.decimal)
        except ValueError as error:
            where = f"{self.source}, line {line:,}, column {self.names[column]!r}"
            raise EdgernnError(f"{where}: {row[column][:40]!r} {error}. Correct it, or empty the cell.") from None


@contextmanager
def open_table(source: str | Path) -> Iterator[tuple[Layout, Iterator[Row]]]:
    """The layout and the rows of a file, or of standard input for `-`. A pipe is read no further than it must be."""
    piped = str(source) == "-"
    name = "standard input" if piped else str(source)
    if not piped and not Path(source).exists():
        raise EdgernnError(f"there is no file {source}.")
    stream = io.TextIOWrapper(sys.stdin.buffer if piped else open(source, "rb"), "utf-8-sig", newline="")  # noqa: SIM115
    try:
        lines = text_lines(stream, name)
        head = _head(lines, patient=stream.seekable())
        separator, width = find_separator(head, name)
        layout, first_line = _layout(head, separator, width, name)
        yield layout, _rows(chain(head[first_line:], lines), first_line, separator, layout, width)
    finally:
        stream.detach() if piped else stream.close()


def text_lines(stream: TextIO, name: str) -> Iterator[str]:
    try:
        while line := stream.readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise EdgernnError(f"{name} has a line of more than {MAX_LINE:,} characters. A row is one sample.")
            if "\0" in line:
                raise UnicodeError
            yield line
    except UnicodeError:
        raise EdgernnError(f"{name} is not text in the UTF-8 encoding. Save it as 'CSV UTF-8'.") from None


def _head(lines: Iterator[str], patient: bool) -> list[str]:
    head: list[str] = []
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        if not patient and not line.startswith("#"):
            data = [_is_value(word) for word in re.findall(r"[^,;|\s\"]+", line)]
            marks = [len(re.findall(r"[,;|\t]", one)) for one in head[-2:]]
            if any(data) and (2 * sum(data) > len(data) or marks[1:] == [marks[0]] != [0]):
                break
    return head


def find_separator(head: list[str], name: str) -> tuple[str, int]:
    """The first separator that gives most of the later lines one width, since titles come early."""
    lines = [line for line in head if line.strip() and not _is_comment(line)]
    if not lines:
        raise EdgernnError(f"{name} is empty.")
    for separator in _SEPARATORS:
        rows = [row for _, row in _split(lines, 0, separator, name)]
        widths = [len(row) for row in rows[len(rows) // 2 :]]
        width, count = Counter(reversed(widths)).most_common(1)[0]
        if width > 1 and count >= 0.5 * len(widths) and any("".join(row[1:]).strip() for row in rows):
            return separator, width
    return ",", 1


def _layout(head: list[str], separator: str, width: int, name: str) -> tuple[Layout, int]:
    """The layout, and how many lines come before the data."""
    rows = [(line, row) for line, row in _split(head, 0, separator, name) if any(cell.strip() for cell in row)]
    body = [(line, row) for line, row in rows if len(row) == width and not _is_comment(row[0])]
    later = [row for _, row in body[len(body) // 2 :][-30:]]
    valued = [column for column in range(width) if 2 * sum(_is_value(row[column]) for row in later) > len(later)]
    if not body or (len(body) == 1 and not valued):
        raise EdgernnError(f"{name} has no rows of data.")
    if valued:
        start = _first_data_line(body, valued)
        above = [(line, row) for line, row in rows if line < start]
        header, first_line = _header([row for _, row in above], width), start - 1
        if header is None and _is_numbering(body[0][1], later[-1], valued):
            header, first_line = body[0][1], body[0][0]
        elif header is None and above:
            _check_title(above[-1], later, separator, name)
    else:
        first_line, header = max(body[:10], key=lambda row: sum(bool(cell.strip()) for cell in row[1]))
    names = [(header[index].strip() if header else "") or f"column {index + 1}" for index in range(width)]
    decimal = decimal_mark(row[column] for _, row in body for column in valued)
    if decimal is None and separator == ";" and any("," in row[column] for row in later for column in valued):
        decimal = ","  # which is why spreadsheets write semicolons
    return Layout(name, names, header is not None, decimal), first_line


def _first_data_line(body: list[Row], valued: list[int]) -> int:
    """Lines such as `Rate,50,,` are not data if a header follows them."""
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in body]
    wide = next((index for index, count in enumerate(filled) if count > 2), 0)
    candidates = body if _is_data(body[wide][1], valued) else body[wide:]
    return next((line for line, row in candidates if _is_data(row, valued)), body[0][0])


def _header(above: list[list[str]], width: int) -> list[str] | None:
    """Of the rows above the data, the one with the most names. A title has fewer, and so has a row of units."""
    best, most = None, (0, 0)
    for line, row in enumerate(above, 1):
        if _is_comment(row[0]):
            row = row[1:] if row[0] == "#" and len(row) > width else [row[0].lstrip("# "), *row[1:]]
        row = _fitted(row, width) if len(row) > width or len(row) == width - 1 > 1 else row
        names = {cell.strip() for cell in row} - {""}
        # Among equals the later wins, unless it is short enough to be the units of the one before.
        rank = (len(names), line if best is None or 2 * len("".join(row)) > len("".join(best)) > 0 else 0)
        if len(row) == width and 2 * len(names) >= width and rank > most:
            best, most = row, rank
    return best


def _check_title(title: Row, data: list[list[str]], separator: str, name: str) -> None:
    """A header of the wrong width must not pass for a title."""
    line, row = title
    names = sum(bool(cell.strip()) for cell in row)
    halves = separator == "," and all(len(one) == 2 and one[1].isdecimal() and "." not in one[0] for one in data)
    if not _is_comment(row[0]) and (halves or (names > 1 and separator != " ")):
        advice = "If its commas are decimal marks, save it with points." if separator == "," else "Make them agree."
        raise EdgernnError(
            f"{name}, line {line:,} has {len(row)} cells, but the rows below have {len(data[0])}. {advice}"
        )


def _rows(lines: Iterable[str], before: int, separator: str, layout: Layout, width: int) -> Iterator[Row]:
    for line, row in _split(lines, before, separator, layout.source):
        if not "".join(row).strip() or row == layout.names:
            continue
        if _is_comment(row[0]) and (len(row) != width or not any(map(_is_value, row))):
            continue
        if len(row) < width or (len(row) > width and len(row := _fitted(row, width)) > width):
            raise EdgernnError(
                f"{layout.source}, line {line:,} has {len(row)} cells, but the table has {width} columns. "
                "Complete that line or remove it."
            )
        yield line, row


def _split(lines: Iterable[str], before: int, separator: str, name: str) -> Iterator[Row]:
    if separator == " ":
        yield from ((line, text.split()) for line, text in enumerate(lines, before + 1))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        done = 0
        for row in reader:
            yield before + done + 1, row
            done = reader.line_num
    except csv.Error as error:
        raise EdgernnError(f"{name}, line {before + reader.line_num:,}: {error}. Is a quote left open?") from None


def _fitted(row: list[str], width: int) -> list[str]:
    """The row without empty cells at its end, or with them, as a trailing separator leaves it."""
    return row if "".join(row[width:]).strip() else [*row, ""][:width]


def _is_data(row: list[str], valued: list[int]) -> bool:
    cells = [row[column] for column in valued if not is_missing(row[column])]
    return 2 * sum(map(_is_value, cells)) > len(cells)


def _is_numbering(row: list[str], data: list[str], valued: list[int]) -> bool:
    """Whether this is the header 0, 1, 2 that pandas writes above measurements that have no names."""
    names = [row[column] for column in valued if row[column]]
    return len(names) > 1 and names == [str(index) for index in range(len(names))] and "." in "".join(data)


def _is_value(cell: str) -> bool:
    return is_quantity(cell) or is_date(cell)


def _is_comment(text: str) -> bool:
    return text.startswith("#") and not _SPREADSHEET_ERROR.match(text)


def _name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
