"""`edgernn bench`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from edgernn.cli.shared import PATH, Result, answer, json_option, print_table
from edgernn.targets import TARGETS


def _time_rows(result: Result) -> Iterator[tuple[str, str]]:
    unit, a_step = result["unit"], "a step"
    if steps := result.get("sequence_steps"):
        a_step = f"a step, over a sequence of {steps:,}"
    elif (states := result.get("window", {}).get("states", 1)) > 1:
        a_step = f"a step, for {states} overlapping windows"
    for each in ("instructions", "cycles", "nanoseconds"):
        if result[each] is not None:
            modelled = " (by Arm's timing table, at zero wait states)" * (each == "cycles" and not result["clock_hz"])
            yield each, f"{result[each]:,} {a_step}{modelled}"
    if result["mean"] and result["mean"] < 0.98 * result[unit]:
        yield "mean", f"{result['mean']:,} {unit}, since not every step gives an output"
    if result["latency"]:
        yield "latency", ", ".join(f"{name} {value:,}" for name, value in result["latency"].items()) + f" {unit}"
    if timing := result.get("deadline"):
        clock = f" and {timing['clock_hz'] / 1e6:g} MHz" if timing["clock_hz"] else ""
        assumed = ", if an instruction takes a cycle" if unit == "instructions" else ""
        yield "load", f"{timing['load']:.2%} at {timing['steps_per_second']:g} steps a second{clock}{assumed}"
        verdict = {True: "holds", False: "MISSED", None: "unknown without cycles"}[timing["holds"]]
        allowed, longest = 1e6 / timing["steps_per_second"], timing["longest_step_seconds"] * 1e6
        yield "deadline", f"{verdict}: the longest step takes {longest:,.1f} of {allowed:,.1f} microseconds"


def show(result: Result) -> None:
    click.echo(f"{result['name']} on {result['target']} ({result['source']})")
    memory = [
        ("flash", f"{result['flash']:,} bytes"),
        ("RAM", f"{result['ram']:,} bytes, of which {result['stack']:,} are stack"),
    ]
    for title, text in (*_time_rows(result), *memory):
        click.echo(f"  {title:<14}{text}")
    if result["layers"]:
        click.echo()
        print_table(("layer", "share"), ((name, f"{share:.1%}") for name, share in result["layers"].items()))
    for note in result["notes"]:
        click.echo(note)


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--target", default="host", metavar="TARGET", help=f"One of {', '.join(TARGETS)}.  [default: host]")
@click.option("--port", metavar="PORT[@BAUD]", help="Measure on a board that runs the export's examples/Profile.")
@click.option("--flash", metavar="BYTES", help="Fail above this much flash, as in 32k.")
@click.option("--ram", metavar="BYTES", help="Fail above this much RAM, stack included.")
@click.option("--cycles", metavar="N", help="Fail above this many cycles a step (instructions, if cycles are unknown).")
@click.option("--rate", metavar="HZ", help="Samples a second, for the processor's load and the deadline.")
@click.option("--clock", metavar="HZ", help="The core's clock for --rate, as in 64M.  [default: a common one]")
@json_option
def command(folder: Path, as_json: bool, **options: Any) -> None:
    """Measure an export's time for a step, its flash and its RAM."""
    from edgernn.api.benching import OverBudget, bench

    try:
        answer(lambda: bench(folder, **options), show, as_json)
    except OverBudget as error:
        result = error.result
        answer(lambda: result, show, as_json)
        raise
