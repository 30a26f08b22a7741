from pathlib import Path

import click

import edgernn
from edgernn.cli.export import show_errors
from edgernn.cli.shared import PATH, Result, answer, json_option, print_table


def _ports(ports: list[Result]) -> str:
    return ", ".join(
        f"{port['name']} ({port['size']} {'token' if port['kind'] == 'token' else 'value'}{'s' * (port['size'] > 1)} "
        f"{'a step' if port['each_step'] else 'a sequence'})"
        for port in ports
    )


def _show(result: Result) -> None:
    if not result["exportable"]:
        click.echo("exports  no:\n" + "\n".join(f"  - {obstacle}" for obstacle in result["obstacles"]))
        return
    facts = {
        "from": result["origin"],
        "inputs": _ports(result["inputs"]),
        "outputs": _ports(result["outputs"]),
        "labels": ", ".join(result["labels"]),
        "window": result["window"] and f"{result['window']} steps",
        "exports": "precision" not in result and "yes",
        "streams": "yes" if result["streams"] else f"no: {result['stream_obstacle']}",
    }
    click.echo("".join(f"{title:9}{fact}\n" for title, fact in facts.items() if fact))
    rows = [(layer["layer"], layer["parameters"], layer["multiplies"]) for layer in result["layers"]]
    print_table(
        ("layer", "parameters", "multiplies a step"), [*rows, ("all", result["parameters"], result["multiplies"])]
    )
    if "precision" in result:
        click.echo()
        show_errors(result)
    if result["costs"]:
        click.echo()
        figures = ("precision", "instructions", "cycles", "flash", "ram")
        print_table(
            ("estimated", *figures),
            [[cost["target"], *(cost[key] or "" for key in figures)] for cost in result["costs"]],
        )


@click.command("inspect")
@click.argument("model", type=PATH, metavar="MODEL_OR_DIR")
@click.option("--window", type=click.IntRange(1), help="The length, for layers that need one where the model has none.")
@json_option
def command(model: Path, window: int | None, as_json: bool) -> None:
    """Show a model's or an export's layers, obstacles and estimated cost."""
    answer(lambda: edgernn.inspect(model, window), _show, as_json)
