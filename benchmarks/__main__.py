"""`python -m benchmarks`."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import jinja2

from benchmarks import chart, cores
from benchmarks.from_python import from_python
from benchmarks.models import SHAPES, Exports
from benchmarks.results import Results
from edgernn.device.programs import run_tool
from edgernn.errors import EdgernnError
from edgernn.files import replacing
from edgernn.runtime.native_build import Host
from edgernn.targets import find_target

PARTS = {"cortex-m": cores.cortex_m, "other-cores": cores.other_cores, "sparse": cores.sparse, "python": from_python}
_HERE = Path(__file__).parent


def _setting() -> dict[str, str]:
    """What the figures were taken with."""
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    processor, arm = Host.this().processor, find_target("cortex-m4")
    return {
        "computer": names[0].split(": ")[1] if names else platform.machine(),
        "instructions": "AVX-512 VNNI" if "vnni" in processor else "AVX2" if "x86" in processor else processor,
        "python": platform.python_version(),
        "litert": version("ai-edge-litert"),
        "onnx_runtime": version("onnxruntime"),
        "gcc": run_tool(arm, arm.prefix + "gcc", "-dumpversion").strip(),
    }


def write_page(results: Results, docs: Path) -> None:
    text = (_HERE / "page.md.j2").read_text(encoding="utf-8")
    template = jinja2.Template(text, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    page = template.render(tables=results.tables, verdicts=results.verdicts, shapes=SHAPES, **_setting())
    with replacing(docs / "benchmarks.md") as path:
        path.write_text(page, encoding="utf-8")
    with replacing(docs / "speed.svg") as path:
        chart.draw(results, path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure, print the tables, and fail if a target does not hold.

    With no part named, this runs them all and rewrites docs/benchmarks.md and docs/speed.svg.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    results = Results()
    with tempfile.TemporaryDirectory() as scratch:
        exports = Exports(Path(scratch))
        for part in parts or PARTS:
            printed = len(results.tables)
            try:
                PARTS[part](exports, results)
            except EdgernnError as error:
                raise click.ClickException(str(error)) from None
            for title, table in list(results.tables.items())[printed:]:
                click.echo(f"{title}\n\n{table}\n")
    click.echo(f"Targets\n\n{results.verdicts}")
    if not parts:
        write_page(results, _HERE.parent / "docs")
    sys.exit(not all(target.holds for target in results.targets))


if __name__ == "__main__":
    main()
