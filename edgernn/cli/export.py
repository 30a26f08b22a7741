from pathlib import Path
from typing import Any

import click

import edgernn
from edgernn.cli.shared import PATH, CommaList, Result, answer, json_option, print_table


def show_errors(result: Result) -> None:
    forms = [(title, key) for title, key in (("C", "c"), (".tflite", "tflite")) if result["precision"][key]]
    if forms:
        rows = [(title, result["precision"][key], f"{result['error'][key]:.2%}") for title, key in forms]
        print_table(("format", "precision", "error, measured on held-out data"), rows)
    if layers := result.get("error_by_layer"):
        refined = result["refined_layers"]
        rows = [(row["layer"], f"{row['error']:.2%}", "refined" * (row["layer"] in refined)) for row in layers]
        click.echo()
        print_table(("layer", "error of the C, up to here", ""), rows)


def _show(result: Result) -> None:
    click.echo(f"Read {result['origin']}.\n")
    show_errors(result)
    name = result["name"]
    if not result["streams"]:
        call = f"{name}_run() on a whole sequence: this model cannot step"
    elif result["window"]:
        call = f"{name}_window_step() for each sample: this model was trained on windows of {result['window']} steps"
    else:
        call = f"{name}_step() for each sample"
    click.echo(f"\nWrote {result['folder']}." + (f" Call {call}." if "c" in result["formats"] else ""))


@click.command("export")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The export folder.")
@click.option("--calib", type=PATH, metavar="DATA", help="Real inputs.  [default: MODEL.calib.npz]")
@click.option("--name", help="Prefix of the files and the C functions.  [default: from MODEL]")
@click.option(
    "--precision",
    type=click.Choice(["auto", "int8", "int16"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Width of what enters the matrix products. auto takes the cheapest form that meets --max-error.",
)
@click.option("--max-error", type=float, default=0.01, show_default=True, help="Bound on the relative RMS error.")
@click.option("--format", default="c,tflite,onnx", show_default=True, help="What to write.")
@click.option(
    "--input-scale",
    type=CommaList(click.FLOAT),
    metavar="S[,S...]",
    help="The sensor's units for one count. The C's step then takes raw counts.",
)
@click.option("--window", type=int, help="Steps between resets of the state.  [default: as trained]")
@click.option("--hop", type=int, help="Steps between the ends of windows.  [default: the window]")
@click.option(
    "--set",
    "scalars",
    type=(str, float),
    multiple=True,
    callback=lambda context, option, pairs: dict(pairs),
    metavar="INPUT VALUE",
    help="Fix a scalar input of an ONNX model, such as its sample rate.",
)
@json_option
def command(model: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Write a .keras, .h5 or .onnx model as C, TFLite and ONNX."""
    answer(lambda: edgernn.export(model, output, **options), _show, as_json)
