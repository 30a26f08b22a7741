"""Options and output that the subcommands have in common."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

Result = dict[str, Any]

PATH = click.Path(path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def answer(work: Callable[[], Result], show: Callable[[Result], None], as_json: bool) -> Result:
    """Do the work, keeping whatever libraries print off standard output, then print its result."""
    with redirect_stdout(sys.stderr):
        result = work()
    if as_json:
        click.echo(json.dumps(result))
    else:
        show(result)
    return result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows with the first column to the left and the rest to the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(f"{cell:,}" if type(cell) is int else str(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(table)


class CommaList(click.ParamType):
    """`A,B,C`, with each item converted by another type."""

    name = "list"

    def __init__(self, item: click.ParamType = click.STRING) -> None:
        self.item = item

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        parts = value.split(",") if isinstance(value, str) else value
        return [self.item.convert(str(part).strip(), param, ctx) for part in parts]
