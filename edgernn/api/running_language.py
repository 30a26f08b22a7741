"""Sound and text for `edgernn run`."""

import io
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from edgernn.card import Card
from edgernn.data import corpus
from edgernn.data.layout import text_lines
from edgernn.data.sound import read_sounds, side_of
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Port
from edgernn.runtime.stream import Stream


def clips(card: Card, data: str) -> Iterator[Array]:
    """In the order of their files' names."""
    return (one.x for one in side_of(read_sounds(Path(data), LogMel.from_json(card.audio)), "test").recordings)


def pcm_blocks(port: Port, data: str) -> Iterator[Array]:
    """Raw mono PCM of 16 bits, low byte first, as it arrives."""
    if not port.rate:
        raise EdgernnError("--pcm is for a model that was trained on sound.")
    with nullcontext(sys.stdin.buffer) if data == "-" else open(data, "rb") as file:
        while block := file.read(2 * port.size):
            yield port.to_real(np.frombuffer(block.ljust(2 * port.size, b"\0"), "<i2"))


def text_answers(stream: Stream, data: str, length: int, temperature: float, seed: int) -> Iterator[Array | str]:
    """For each line, its scores, its translation, or the line as the model would end it."""
    for line in _lines(stream, data):
        if stream.signature.card.task == "generate":
            pieces = islice(stream.write(line, temperature, seed), length)
            yield line + "".join(takewhile(lambda piece: "\n" not in piece, pieces))
        elif stream.signature.card.task == "translate":
            yield stream.translate(line) if line.strip() else ""
        else:
            yield stream.run(line)


def _lines(stream: Stream, data: str) -> Iterator[str]:
    """Of a table like the one that the model was trained on, the column of texts."""
    card, path = stream.signature.card, Path(data)
    if card.task != "generate" and path.suffix.lower() in (".csv", ".tsv") and corpus.holds_texts(path, None):
        name = next(iter(card.features), "")
        if card.task == "translate":
            yield from (source for source, _ in corpus.read_pairs(path, name))
        else:
            yield from corpus.read_column(path, name)
        return
    with nullcontext(sys.stdin.buffer) if data == "-" else open(data, "rb") as file:
        text = io.TextIOWrapper(file, "utf-8-sig")
        yield from (line.rstrip("\n") for line in text_lines(text, "standard input" if data == "-" else data))
