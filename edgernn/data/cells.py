"""What one cell of a table holds: a number, a date, nothing, or text."""

import math
import re
from collections.abc import Iterable

_MISSING = frozenset(("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "\u2013", "\u2014"))
_TRUTH = {"true": 1.0, "false": 0.0}
LARGEST = 3.4e38  # of a float32

_SPACE_IN_NUMBER = re.compile(r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}
_QUANTITY = re.compile(r"[-+\u2212($€£<>~'=\"\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\)?\s*[%°$€£/\"a-zA-Zµ²]{0,5}[-;]?")
_DATE = re.compile(
    r"(\w{2,9},? )?(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}[-/]\d\d$|\d{8}[T ]\d|\d{1,3}:\d\d"
    r"|\d{1,2}\.?[- /][^\W\d]{3,9}\.?[- /]\d{2,4}|[^\W\d]{3,9}\.? \d{1,2}(st|nd|rd|th)?,? \d{4}|[^\W\d]{3,9}[- ]\d{4}$)"
)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_missing_label(cell: str) -> bool:
    """`none` is an ordinary name for a class, though not for a measurement."""
    return is_missing(cell) and cell.strip().lower() != "none"


def is_date(cell: str) -> bool:
    return bool(_DATE.match(cell.strip())) and not _WITH_DECIMAL[","].fullmatch(cell.strip())


def is_quantity(cell: str) -> bool:
    """Whether it is meant as a number, even if a unit or a sign of currency keeps it from being read as one."""
    cell = cell.strip()
    return bool(_QUANTITY.fullmatch(cell)) or cell.lower().lstrip("+-") in ("inf", "infinity", *_TRUTH)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these numbers show, or None if none of them tells."""
    votes = dict.fromkeys(_WITH_DECIMAL, 0)
    for cell in cells:
        fits = [mark for mark, pattern in _WITH_DECIMAL.items() if pattern.fullmatch(cell.strip())]
        if len(fits) == 1:
            votes[fits[0]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def to_number(cell: str, decimal: str | None) -> float:
    """NaN for a missing value. Raises ValueError with the rest of a sentence that starts with the cell."""
    text = _SPACE_IN_NUMBER.sub("", cell.strip()).replace("\u2212", "-").lower()
    if text in _MISSING:
        return math.nan
    if text in _TRUTH:
        return _TRUTH[text]
    if decimal is None and "," in text and _EITHER_WAY.fullmatch(text):
        raise ValueError("could have a decimal comma or a thousands separator. Save numbers as 1234.5")
    mark = decimal or decimal_mark([text]) or "."
    if not any(map(str.isdigit, text)) or not _WITH_DECIMAL[mark].fullmatch(text):
        if text.lstrip("+-") in ("inf", "infinity"):
            raise ValueError("is not finite")
        raise ValueError("is not a number" + (" with a decimal comma, as the others are" if mark == "," else ""))
    value = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    if abs(value) > LARGEST:
        raise ValueError("is not finite in 32 bits")
    return value
