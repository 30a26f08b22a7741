from pathlib import Path
from typing import Any

import click

import edgernn
from edgernn.cli import train
from edgernn.cli.shared import Result, answer, json_option, print_table
from edgernn.targets import TARGETS


def _show(result: Result) -> None:
    scored = [row for row in result["trials"] if row["cost"]]
    unit = "instructions" if result["cost"]["cycles"] is None else "cycles"
    rows = [
        (
            row["model"] + " (chosen)" * (row["trial"] == result["winner"]),
            f"{row['score']:.4g}",
            *(row["cost"][key] for key in ("precision", unit, "flash", "ram")),
        )
        for row in sorted(scored, key=lambda row: row["cost"][unit])
    ]
    print_table(("estimated cost", f"validation {scored[0]['metric']}", "precision", unit, "flash", "ram"), rows)
    cost = result["cost"]
    click.echo(
        f"\nBuilt for {result['target']} ({cost['source']}): {cost[unit]:,} {unit} a step, "
        f"{cost['flash']:,} bytes of flash and {cost['ram']:,} of RAM.\n"
    )
    train.show(result)


@click.command("tune")
@train.data_options
@click.option("--target", type=click.Choice([name for name in TARGETS if name != "host"]), required=True)
@click.option("--flash", metavar="BYTES", help="The most flash, as in 32k.")
@click.option("--ram", metavar="BYTES", help="The most RAM, stack included.")
@click.option("--cycles", metavar="N", help="The most cycles a step (instructions, where cycles are unknown).")
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Stop at this many trials, earlier runs' included.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop after this long. With neither limit: 20 trials or 420 seconds.",
)
@click.option("--epochs", type=int, metavar="N", help="Passes over the data in each trial. Default: by its size.")
@click.option("--storage", metavar="URL", help="A database that machines share. Default: MODEL.tune.db, in SQLite.")
@json_option
def command(data: Path, as_json: bool, **options: Any) -> None:
    """Find the best model for DATA that fits a budget on a target."""
    answer(lambda: edgernn.tune(data, **options), _show, as_json)
