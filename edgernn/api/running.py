"""What `edgernn run` prints: one line out for each line in."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.api.running_language import clips, pcm_blocks, text_answers
from edgernn.data.sound import holds_sound
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.folder import Export
from edgernn.runtime.stream import Stream

Sample = dict[str, Array]  # one step, by input name
MAX_WHOLE_STEPS = 1_000_000  # that a model which cannot stream, and has no window, takes as one sequence
_FILE_BLOCK = 1024


@dataclass(frozen=True)
class Reading:
    """The options of `edgernn run` that say what the data is, and what to make of it."""

    ends: bool
    counts: bool
    pcm: bool
    length: int
    temperature: float
    seed: int


def _flat(outputs: Any) -> Array | None:
    if isinstance(outputs, Mapping):
        return np.concatenate([np.ravel(each) for each in outputs.values()])
    return None if outputs is None else np.ravel(outputs)


def _from_table(export: Export, data: str) -> Iterator[Sample]:
    from edgernn.data.rows import read_row_blocks

    ports = export.plan.source.inputs
    ends = np.cumsum([port.size for port in ports]).tolist()
    columns = {port.name: slice(end - port.size, end) for port, end in zip(ports, ends, strict=True)}
    # A pipe may be a live sensor, whose every line is answered at once.
    for block in read_row_blocks(data, export.plan.source.card, ends[-1], _FILE_BLOCK if Path(data).is_file() else 1):
        yield from ({name: row[span] for name, span in columns.items()} for row in block)


def recordings(export: Export, data: str) -> Iterator[Iterable[Sample]]:
    """A table or a pipe is one recording. Each sequence of an array file or a folder is one."""
    if data == "-" or not (Path(data).is_dir() or Path(data).suffix.lower() in (".npy", ".npz")):
        yield _from_table(export, data)
        return
    from edgernn.data.samples import read_samples

    samples = read_samples(data, export.plan.source, "test")
    for index in range(len(samples)):
        arrays = {name: each[index] for name, each in samples.inputs.items()}
        steps = max(len(np.atleast_2d(array)) for array in arrays.values())
        if any(array.ndim > 1 and len(array) != steps for array in arrays.values()):
            raise EdgernnError(f"{data}: this model's inputs do not step together, so they do not make lines.")
        yield [{name: array[t] if array.ndim > 1 else array for name, array in arrays.items()} for t in range(steps)]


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


def lines_for(export: Export, stream: Stream, data: str, reading: Reading) -> Iterator[Array | str | None]:
    card, port = export.plan.source.card, export.plan.model.inputs[0]
    if reading.pcm:
        yield from answers(stream, ({port.name: block} for block in pcm_blocks(port, data)), reading.ends)
    elif card.audio and holds_sound(data):
        for clip in clips(card, data):
            blocks = ({port.name: block} for block in clip)
            yield from answers(stream, blocks, ends_only=True) if reading.ends else [stream.run(clip)]
    elif card.text and Path(data).suffix.lower() not in (".npy", ".npz"):
        yield from text_answers(stream, data, reading.length, reading.temperature, reading.seed)
    else:
        scaled = [port for port in export.plan.model.inputs if reading.counts and port.scale]
        for samples in recordings(export, data):
            if scaled:
                samples = (each | {port.name: port.to_real(each[port.name]) for port in scaled} for each in samples)
            yield from answers(stream, samples, reading.ends)
