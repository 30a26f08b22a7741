import csv
import sys
from pathlib import Path

import click

from edgernn.cli.shared import PATH
from edgernn.errors import EdgernnError


@click.command("run")
@click.argument("folder", type=PATH, metavar="DIR")
@click.argument("data")
@click.option(
    "--backend", type=click.Choice(["native", "tflite", "onnx", "reference"]), default="native", show_default=True
)
@click.option("--labels", is_flag=True, help="Print the best class's name and score, not every score.")
@click.option("--ends", is_flag=True, help="Print a line only when a window ends.")
@click.option("--counts", is_flag=True, help="DATA holds what the C's step takes: raw counts, with --input-scale.")
def command(folder: Path, data: str, backend: str, labels: bool, ends: bool, counts: bool) -> None:
    """Stream DATA through an export: one line out for each line in. DATA may be - for standard input."""
    from edgernn.api.running import answers, recordings
    from edgernn.runtime.folder import open_export
    from edgernn.runtime.loading import open_stream

    export = open_export(folder)
    stream = open_stream(export, backend)
    if labels and not stream.labels:
        raise EdgernnError(f"{folder} has no class names, so --labels has nothing to print.")
    scaled = [port for port in export.plan.model.inputs if counts and port.scale]
    writer, live = csv.writer(sys.stdout, lineterminator="\n"), not Path(data).is_file()
    for samples in recordings(export, data):
        if scaled:
            samples = (each | {port.name: port.to_real(each[port.name]) for port in scaled} for each in samples)
        for y in answers(stream, samples, ends):
            if y is not None and labels:
                writer.writerow([stream.labels[y.argmax()], f"{y.max():.4g}"])
            else:
                sys.stdout.write("\n" if y is None else ",".join(["%.7g"] * len(y)) % tuple(y.tolist()) + "\n")
            if live:
                sys.stdout.flush()
