"""A progress bar on a terminal, and a line every few seconds in a log."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from edgernn.console import say

_SECONDS_BETWEEN_LINES = 3


class Bar:
    def __init__(self, progress: Progress, total: int, logs: bool) -> None:
        self._progress, self._logs = progress, logs
        self._task = progress.add_task("training", total=total)
        self._last_line = -math.inf

    def advance(self) -> None:
        self._progress.advance(self._task)

    def describe(self, text: str) -> None:
        self._progress.update(self._task, description=text)
        if self._logs and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(text)


@contextmanager
def progress_bar(total: int, quiet: bool) -> Iterator[Bar]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, disable=quiet or not console.is_terminal) as progress:
        yield Bar(progress, total, logs=not quiet and not console.is_terminal)
