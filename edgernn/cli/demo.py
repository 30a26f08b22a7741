from pathlib import Path

import click

from edgernn.cli.shared import PATH, Result, answer, json_option
from edgernn.targets import TARGETS


def _demo(folder: Path) -> Result:
    from edgernn.api.demo import DATA, NAME, export_and_measure
    from edgernn.api.writing import check_folder
    from edgernn.console import say
    from edgernn.training.train import train

    check_folder(folder)
    model = folder / f"{NAME}.keras"
    say("Training a GRU to tell seven shoulder exercises apart from a smartwatch's motion sensors")
    trained = train(DATA, task="classify", output=model)
    return {"model": str(model), "float_accuracy": trained["metrics"]["accuracy"], **export_and_measure(model, folder)}


def _show(result: Result) -> None:
    cost, folder = result["cost"], Path(result["folder"])
    lines = {
        "float accuracy": f"{result['float_accuracy']:.1%} on two people that training never saw",
        "exported accuracy": f"{result['exported_accuracy']:.1%} ({result['precision']['c']} C, one sample at a time)",
        "latency, this computer": f"{result['host']['nanoseconds']:,.0f} ns a step (measured)",
        f"latency, {cost['target']}": f"{cost['cycles']:,} cycles a step, {cost['cycles'] / 80:.0f} us at 80 MHz "
        f"({cost['source']})",
        "flash": f"{cost['flash']:,} bytes ({cost['source']})",
        "RAM": f"{cost['ram']:,} bytes, stack included ({cost['source']})",
    }
    for title, text in lines.items():
        click.echo(f"{title:24}{text}")
    click.echo(
        f"\nThe model is {result['model']}, its C is in {folder / 'src'}, and {folder / 'report.html'} shows the rest."
    )
    if cost["source"] == "estimated":
        click.echo(f"For exact {cost['target']} figures, and no board: {TARGETS[cost['target']].install_command}")


@click.command("demo")
@click.option("-o", "--output", type=PATH, default="edgernn-demo", show_default=True, metavar="DIR")
@json_option
def command(output: Path, as_json: bool) -> None:
    """Train, export, stream and measure a small GRU."""
    answer(lambda: _demo(output), _show, as_json)
