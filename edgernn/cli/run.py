from pathlib import Path
from typing import Any

import click

from edgernn.cli.shared import PATH
from edgernn.errors import EdgernnError


@click.command("run")
@click.argument("folder", type=PATH, metavar="DIR")
@click.argument("data", required=False)
@click.option(
    "--backend", type=click.Choice(["native", "tflite", "onnx", "reference"]), default="native", show_default=True
)
@click.option("--labels", is_flag=True, help="Print the best class's name and score, not every score.")
@click.option("--ends", is_flag=True, help="Print a line only when a window ends.")
@click.option("--counts", is_flag=True, help="DATA holds what the C's step takes: raw counts, with --input-scale.")
@click.option("--pcm", is_flag=True, help="DATA is raw mono 16-bit sound, as from `arecord -t raw`.")
@click.option("--prompt", help="Continue this text with a `generate` model, in place of DATA.")
@click.option("--length", type=click.IntRange(0), default=300, show_default=True, help="Tokens to generate.")
@click.option("--temperature", type=float, default=0.8, show_default=True, help="0 takes the likeliest token.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same text.")
def command(folder: Path, data: str | None, backend: str, labels: bool, prompt: str | None, **options: Any) -> None:
    """Stream DATA through an export: one line out for each line in, or for each sound file.

    DATA may be - for standard input.
    """
    from edgernn.api.running import Reading, lines_for
    from edgernn.runtime.answers import print_answers
    from edgernn.runtime.folder import open_export
    from edgernn.runtime.loading import open_stream

    if (data is None) == (prompt is None):
        raise click.UsageError("give DATA, or --prompt for a model that generates text.")
    export, reading = open_export(folder), Reading(**options)
    stream = open_stream(export, backend)
    if labels and not stream.labels:
        raise EdgernnError(f"{folder} has no class names, so --labels has nothing to print.")
    if data is None:
        click.echo(f"{prompt}{stream.generate(str(prompt), reading.length, reading.temperature, reading.seed)}")
        return
    print_answers(lines_for(export, stream, data, reading), stream.labels if labels else None, not Path(data).is_file())
