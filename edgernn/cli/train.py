"""`edgernn train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edgernn.cli.shared import PATH, CommaList, Result, answer, json_option, print_table
from edgernn.training.options import CELLS, TASKS, TOKENS

_DATA_OPTIONS = (
    click.argument("data", type=PATH),
    click.option("--task", type=click.Choice(TASKS), required=True, help="What the model is to do."),
    click.option("-o", "--output", type=PATH, required=True, metavar="MODEL.keras", help="Where to save the model."),
    click.option("--test", type=PATH, help="Data to score on. Default: a part of DATA is held out."),
    click.option("--label", metavar="COLUMN", help="The column to predict; for a forecast, one or several."),
    click.option("--features", type=CommaList(), metavar="A,B", help="The input columns. Default: all measurements."),
    click.option("--time", metavar="COLUMN", help="The column that orders the rows, or none."),
    click.option("--group", metavar="COLUMN", help="The column that names the subject or recording, or none."),
    click.option("--window", type=int, metavar="N", help="Steps that the model sees at once."),
    click.option("--horizon", type=int, metavar="N", help="Steps to forecast. Default: 1."),
    click.option("--rate", type=int, metavar="HZ", help="The microphone's rate. Default: the files', at most 16000."),
    click.option("--tokens", type=click.Choice(TOKENS), help="What generate predicts. Default: character."),
    click.option("--seed", type=int, metavar="N", help="The same seed gives the same model. Default: 0."),
)


def data_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say what the data is and where the model goes."""
    for option in reversed(_DATA_OPTIONS):
        function = option(function)
    return function


@click.command()
@data_options
@click.option("--cell", type=click.Choice(CELLS), help="The recurrent cell. Default: gru.")
@click.option("--units", type=CommaList(click.INT), metavar="64,32", help="The width of each recurrent layer.")
@click.option("--bidirectional", is_flag=True, default=None, help="Read both ways. Such a model cannot stream.")
@click.option("--layer-norm", is_flag=True, default=None, help="Normalize the output of each recurrent layer.")
@click.option("--learned-state", is_flag=True, default=None, help="Learn the initial state, rather than start at zero.")
@click.option("--attention/--no-attention", default=None, help="Let a translator attend to the source. Default: on.")
@click.option("--dropout", type=float, help="The share of each layer's outputs to drop in training.")
@click.option("--sparsity", type=float, help="The share of recurrent layers' weights to prune, such as 0.75.")
@click.option("--class-weights", is_flag=True, default=None, help="Give rare classes the weight of common ones.")
@click.option("--augment/--no-augment", default=None, help="Vary the training examples. Default: on.")
@click.option("--refit/--no-refit", default=None, help="End by learning from the validation part too. Default: on.")
@click.option("--epochs", type=int, metavar="N", help="Passes over the data. Default: by its size.")
@click.option("--batch-size", type=int, metavar="N", help="Sequences in each update.")
@click.option("--learning-rate", type=float, help="The peak learning rate.")
@click.option("--weight-decay", type=float, help="AdamW's weight decay.")
@click.option("--clip-norm", type=float, help="The largest norm of the gradient. Default: 1.")
@json_option
def command(data: Path, as_json: bool, **options: Any) -> None:
    """Train a model on DATA: a .npz, CSV, TSV or text file, or a folder of CSV or WAV files."""
    from edgernn.training.train import train

    answer(lambda: train(data, **options), show, as_json)


def show(result: Result) -> None:
    baseline = {name: f"{value:.4g}" for name, value in result["baseline"].items()}
    rows = [(name, f"{value:.4g}", baseline.get(name, "")) for name, value in result["metrics"].items()]
    print_table(("test part", "this model", result["baseline_name"]), rows)
    click.echo(f"Saved {result['model']} ({result['parameters']:,} parameters). The report is {result['report']}.")
