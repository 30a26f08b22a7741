"""What `edgernn run` prints: one line out for each line in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgernn.api.running_language import clips, text_lines_of
from edgernn.data.arrays import Arrays, holds_arrays
from edgernn.data.sound import holds_sound
from edgernn.data.sources import table_files
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.answers import Sample, answers, pcm_blocks, table_samples, text_answers
from edgernn.runtime.folder import Export
from edgernn.runtime.stream import Signature, Stream


@dataclass(frozen=True)
class Reading:
    """The options of `edgernn run` that say what the data is, and what to make of it."""

    ends: bool
    counts: bool
    pcm: bool
    length: int
    temperature: float
    seed: int


def _filling_in_counts(signature: Signature) -> Signature:
    """What stands for a missing first value must be in the table's units too."""
    if not (table := signature.card.table):
        return signature
    fill = signature.inputs[0].to_integers(np.array(table["fill"])).tolist()
    return replace(signature, card=replace(signature.card, table=table | {"fill": fill}))


def recordings(export: Export, data: str, counts: bool) -> Iterator[Iterable[Sample]]:
    """A table or a pipe is one recording. Each sequence of an array file is one, and so is each table of a folder."""
    if not holds_arrays(data):
        tables = [data] if data == "-" else table_files(Path(data), "test")
        signature = _filling_in_counts(export.signature) if counts else export.signature
        yield from (table_samples(signature, str(table)) for table in tables)
        return
    from edgernn.data.samples import whole_sequences

    samples = whole_sequences(Arrays(data), export.plan.source, "test")
    for index in range(len(samples)):
        arrays = {name: each[index] for name, each in samples.inputs.items()}
        steps = max(len(np.atleast_2d(array)) for array in arrays.values())
        if any(array.ndim > 1 and len(array) != steps for array in arrays.values()):
            raise EdgernnError(f"{data}: this model's inputs do not step together, so they do not make lines.")
        yield ({name: array[t] if array.ndim > 1 else array for name, array in arrays.items()} for t in range(steps))


def lines_for(export: Export, stream: Stream, data: str, reading: Reading) -> Iterator[Array | str | None]:
    card, port = export.plan.source.card, export.plan.model.inputs[0]
    if reading.ends and not stream.window:
        raise EdgernnError(f"{export.folder} has no window for --ends to end.\nExport it with --window.")
    if reading.pcm:
        yield from answers(stream, ({port.name: block} for block in pcm_blocks(port, data)), reading.ends)
    elif card.audio and holds_sound(data):
        for clip in clips(card, data):
            blocks = ({port.name: block} for block in clip)
            yield from answers(stream, blocks, ends_only=True) if reading.ends else [stream.run(clip)]
    elif card.text and not holds_arrays(data):
        yield from text_answers(stream, text_lines_of(card, data), reading.length, reading.temperature, reading.seed)
    else:
        scaled = [port for port in export.plan.model.inputs if reading.counts and port.scale]
        for samples in recordings(export, data, reading.counts):
            if scaled:
                samples = (each | {port.name: port.to_real(each[port.name]) for port in scaled} for each in samples)
            yield from answers(stream, samples, reading.ends)
