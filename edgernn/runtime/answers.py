"""Reading an endless input, and answering each of its samples. The Raspberry Pi wrapper carries this module."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.data.layout import text_lines
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.model import Port
from edgernn.runtime.stream import Signature, Stream

Sample = dict[str, Array]  # one step, by input name
MAX_WHOLE_STEPS = 1_000_000  # that a model which cannot stream, and has no window, takes as one sequence
_FILE_BLOCK = 1024


def table_samples(signature: Signature, data: str) -> Iterator[Sample]:
    from edgernn.data.rows import read_row_blocks

    ports = signature.inputs
    ends = np.cumsum([port.size for port in ports]).tolist()
    columns = {port.name: slice(end - port.size, end) for port, end in zip(ports, ends, strict=True)}
    # A pipe may be a live sensor, whose every line is answered at once.
    for block in read_row_blocks(data, signature.card, ends[-1], _FILE_BLOCK if Path(data).is_file() else 1):
        yield from ({name: row[span] for name, span in columns.items()} for row in block)


def plain_lines(data: str) -> Iterator[str]:
    with nullcontext(sys.stdin.buffer) if data == "-" else open(data, "rb") as file:
        text = io.TextIOWrapper(file, "utf-8-sig")
        yield from (line.rstrip("\n") for line in text_lines(text, "standard input" if data == "-" else data))


def pcm_blocks(port: Port, data: str) -> Iterator[Array]:
    """Raw mono PCM of 16 bits, low byte first, as it arrives."""
    if not port.rate:
        raise EdgernnError("--pcm is for a model that was trained on sound.")
    with nullcontext(sys.stdin.buffer) if data == "-" else open(data, "rb") as file:
        while block := file.read(2 * port.size):
            if block.startswith(b"RIFF") and block[8:12] == b"WAVE":
                raise EdgernnError("--pcm takes raw samples, and this has a WAV header. Record with `arecord -t raw`.")
            yield port.to_real(np.frombuffer(block.ljust(2 * port.size, b"\0"), "<i2"))


def text_answers(
    stream: Stream, lines: Iterable[str], length: int, temperature: float, seed: int
) -> Iterator[Array | str]:
    """For each line, its scores, its translation, or the line as the model would end it."""
    for line in lines:
        if stream.signature.card.task == "generate":
            pieces = islice(stream.write(line, temperature, seed), length)
            yield line + "".join(takewhile(lambda piece: "\n" not in piece, pieces))
        elif stream.signature.card.task == "translate":
            yield stream.translate(line) if line.strip() else ""
        else:
            yield stream.run(line)


def _flat(outputs: Any) -> Array | None:
    if isinstance(outputs, Mapping):
        return np.concatenate([np.ravel(each) for each in outputs.values()])
    return None if outputs is None else np.ravel(outputs)


def _stepping(stream: Stream, samples: Iterable[Sample]) -> Iterator[Array | None]:
    """Each step's own output, from a state that is reset as each window begins."""
    for count, sample in enumerate(samples):
        if not count or (stream.window and not count % stream.window):
            stream.reset()
        yield _flat(stream.step(sample))


def _windowed(stream: Stream, samples: Iterable[Sample], ends_only: bool) -> Iterator[Array | None]:
    """The latest finished window's output. Until there is one, that of the window so far."""
    windows, latest = stream.windows(), None
    stream.reset()
    for sample in samples:
        if (ended := _flat(windows.step(sample))) is not None:
            yield (latest := ended)
        elif not ends_only:
            waiting = latest is None and not stream.signature.stream_obstacle
            yield _flat(stream.step(sample)) if waiting else latest


def _whole(stream: Stream, samples: Iterable[Sample]) -> Iterator[Array | None]:
    """A model that cannot step answers when a window, or else the input, has ended: on its last lines."""
    ports, remaining = stream.signature.inputs, iter(samples)
    while rows := list(islice(remaining, stream.window or MAX_WHOLE_STEPS + 1)):
        if len(rows) > MAX_WHOLE_STEPS:
            raise EdgernnError(f"this model takes its input whole, and that is over {MAX_WHOLE_STEPS:,} lines.")
        lines: list[Any] = []
        if len(rows) >= max(stream.signature.fewest_steps.values(), default=1):
            inputs = {
                p.name: np.array([row[p.name] for row in rows]) if p.timeline else rows[-1][p.name] for p in ports
            }
            outputs = [np.atleast_2d(each) for each in stream.run_flat(inputs).values()]
            alike = len({len(each) for each in outputs}) == 1 and len(outputs[0]) <= len(rows)
            lines = list(np.hstack(outputs)) if alike else [np.concatenate([each.ravel() for each in outputs])]
        yield from [None] * (len(rows) - len(lines)) + lines


def answers(stream: Stream, samples: Iterable[Sample], ends_only: bool = False) -> Iterator[Array | None]:
    """One output, or None, for each sample. With `ends_only`, just the output of each window."""
    each_step = any(port.timeline for port in stream.signature.outputs)
    if ends_only or (stream.window and not each_step):
        return _windowed(stream, samples, ends_only)
    return (_whole if stream.signature.stream_obstacle else _stepping)(stream, samples)


def print_answers(lines: Iterable[Array | str | None], labels: list[str] | None, live: bool) -> None:
    """With `labels`, the best class and its score stand for all scores. A `live` reader gets each line at once."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for y in lines:
        if y is None or isinstance(y, str):
            sys.stdout.write(f"{y or ''}\n")
        elif labels:
            steps = y.reshape(-1, len(labels))  # several, when a line holds a whole window of a tagger
            writer.writerow([cell for step in steps for cell in (labels[step.argmax()], f"{step.max():.4g}")])
        else:
            sys.stdout.write(",".join(["%.7g"] * len(y)) % tuple(y.tolist()) + "\n")
        if live:
            sys.stdout.flush()
