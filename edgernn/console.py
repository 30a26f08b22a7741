"""Progress and messages. They go to standard error, so that standard output holds results alone."""

import io
import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_utf8() -> None:
    """Results are UTF-8, as data is. Windows gives a pipe or a file its code page, which lacks most alphabets."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
