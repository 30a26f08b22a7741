from pathlib import Path

import click

import edgernn
from edgernn.cli.shared import PATH, Result, answer, json_option
from edgernn.errors import EdgernnError
from edgernn.targets import TARGETS

_MOST_CHANNELS_SHOWN = 5


def _metric(name: str, value: float) -> str:
    return f"{value:.2%}" if name == "accuracy" else f"{value:.5g}"


def _show(result: Result) -> None:
    lines = {"ran": f"{result['sequences']:,} sequences on {result['target']}", "error": f"{result['error']:.3%}"}
    if "tflite_error" in result:
        lines["error"] += f" (the .tflite: {result['tflite_error']:.3%})"
    if result["bit_exact"] is not None:
        lines["bit exact"] = "yes" if result["bit_exact"] else "NO"
    if "agreement" in result:
        lines["agreement"] = f"{result['agreement']:.2%}"
    for name, value in result.get("metrics", {}).items():
        lines[name] = f"{_metric(name, value)} (the source model: {_metric(name, result['source_metrics'][name])})"
    for title, text in lines.items():
        click.echo(f"{title:16}{text}")
    if outside := result["outside_calibration"]:
        click.echo("\nThis data leaves the calibrated range, where the export saturates sooner or later:")
        for each in outside[:_MOST_CHANNELS_SHOWN]:
            found, calibrated = ("{:.4g} to {:.4g}".format(*each[key]) for key in ("found", "calibrated"))
            click.echo(f"  channel {each['channel']}: {each['share']:.3%} of samples; {found}, against {calibrated}")
        click.echo("If the error above is too large, export again with such data in --calib.")


@click.command("verify")
@click.argument("folder", type=PATH, metavar="DIR")
@click.argument("data", type=PATH)
@click.option("--target", metavar="TARGET", help=f"One of {', '.join(TARGETS)}.  [default: host]")
@click.option("--port", help="The serial port of a board that runs the export's harness.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Run an even spread of N sequences.")
@json_option
def command(folder: Path, data: Path, target: str | None, port: str | None, limit: int | None, as_json: bool) -> None:
    """Compare an export with its source model on your data."""
    if target and port:
        raise click.UsageError("give --target or --port, not both.")
    result = answer(lambda: edgernn.verify(folder, data, target or "host", port, limit), _show, as_json)
    if result["bit_exact"] is False:
        raise EdgernnError(
            f"the C on {result['target']} does not give the integer interpreter's bits.\n"
            "Build it with -DERNN_PORTABLE to see whether the tuned kernels or the compiler are the cause."
        )
