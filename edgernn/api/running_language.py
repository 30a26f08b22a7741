"""Sound and text for `edgernn run`."""

from collections.abc import Iterator
from pathlib import Path

from edgernn.card import Card
from edgernn.data import corpus
from edgernn.data.sound import read_sounds, side_of
from edgernn.ir.graph import Array
from edgernn.ir.log_mel import LogMel
from edgernn.runtime.answers import plain_lines


def clips(card: Card, data: str) -> Iterator[Array]:
    """In the order of their files' names."""
    return (one.x for one in side_of(read_sounds(Path(data), LogMel.from_json(card.audio)), "test").recordings)


def text_lines_of(card: Card, data: str) -> Iterator[str]:
    """Of a table like the one that the model was trained on, the column of texts."""
    path = Path(data)
    if card.task != "generate" and path.suffix.lower() in (".csv", ".tsv") and corpus.holds_texts(path, None):
        name = next(iter(card.features), "")
        if card.task == "translate":
            yield from (source for source, _ in corpus.read_pairs(path, name))
        else:
            yield from corpus.read_column(path, name)
        return
    yield from plain_lines(data)
