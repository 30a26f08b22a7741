"""What `python <name>.py` does."""

import argparse
import json
import os
import sys
from collections.abc import Iterator

from edgernn.console import write_utf8
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.answers import answers, pcm_blocks, plain_lines, print_answers, table_samples, text_answers
from edgernn.runtime.pi.benchmark import benchmark, benchmark_text
from edgernn.runtime.pi.wrapper import WRAPPER_BACKENDS, Contents, Wrapper

_BENCHMARK_STEPS = 10_000
_MOST_CALLS = 10_000_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Stream samples through the model: one line out for each line in.")
    parser.add_argument(
        "data", nargs="?", default="-", help="a table with a row for each sample; standard input if absent"
    )
    parser.add_argument("--backend", choices=WRAPPER_BACKENDS, default="auto")
    parser.add_argument("--labels", action="store_true", help="print the best class's name and score, not every score")
    parser.add_argument("--ends", action="store_true", help="print a line only when a window ends")
    parser.add_argument("--pcm", action="store_true", help="the input is raw mono 16-bit sound, as from arecord -t raw")
    parser.add_argument("--benchmark", nargs="?", type=int, const=0, metavar="CALLS", help="time the model and exit")
    parser.add_argument("--json", action="store_true", help="print the benchmark as one JSON object")
    return parser


def _lines_out(stream: Wrapper, options: argparse.Namespace) -> Iterator[Array | str | None]:
    signature = stream.signature
    if signature.card.text:
        return text_answers(stream, plain_lines(options.data), length=300, temperature=0.8, seed=0)
    if options.pcm:
        port = signature.inputs[0]
        return answers(stream, ({port.name: block} for block in pcm_blocks(port, options.data)), options.ends)
    return answers(stream, table_samples(signature, options.data), options.ends)


def _obey(contents: Contents, options: argparse.Namespace) -> None:
    if options.labels and not contents.signature.labels:
        raise EdgernnError("the model has no class names, so --labels has nothing to print.")
    if not 0 <= (options.benchmark or 0) <= _MOST_CALLS:
        raise EdgernnError(f"--benchmark takes up to {_MOST_CALLS:,} calls, and got {options.benchmark}.")
    stream = Wrapper(contents, options.backend)
    if options.benchmark is None:
        live = not os.path.isfile(options.data)
        print_answers(_lines_out(stream, options), stream.labels if options.labels else None, live)
        return
    calls = options.benchmark or max(_BENCHMARK_STEPS // (contents.max_steps or 1), 10)
    result = benchmark(stream, calls, contents.max_steps)
    print(json.dumps(result) if options.json else benchmark_text(result))


def main(contents: Contents) -> int:
    """Return the exit status."""
    write_utf8()
    try:
        _obey(contents, _parser().parse_args())
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, and Python must not flush to it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (EdgernnError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
