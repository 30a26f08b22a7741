"""Sound and text as the inputs of a model that was trained on them, for `read_samples`."""

from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.data import corpus
from edgernn.data.recordings import Dataset
from edgernn.data.sound import read_sounds, side_of
from edgernn.data.text_scoring import one_in, passages
from edgernn.data.tokens import BOUNDARY, tokenizers
from edgernn.ir.log_mel import LogMel

Inputs = list[list[np.ndarray]]  # for each of the model's inputs, its sequences


def read_for_card(source: Path, card: Card, side: str) -> tuple[Inputs, list[Any] | None]:
    """The targets are class numbers, the tokens that come next, or the sentences of a true translation."""
    if card.audio:
        dataset = side_of(read_sounds(source, LogMel.from_json(card.audio), card.labels), side)
        return [[one.x for one in dataset.recordings]], _labels(dataset, card)
    reader, writer = tokenizers(card)
    columns = [next(iter(names), None) for names in (card.features, card.targets)]
    if card.task == "generate":
        read, following = passages(reader.encode(corpus.read_text(source)), len(reader))
        return [_as_steps(read, None)], following
    if card.task == "translate":
        sources, references = zip(*corpus.read_pairs(source, *columns), strict=True)
        targets = [np.array([BOUNDARY, *writer.encode(text)]) for text in references]
        kept = slice(None, None, one_in(sum(map(len, targets)), len(writer)))
        tokens = [reader.encode_sentence(text) for text in sources[kept]]
        return [_as_steps(tokens, card.window), _as_steps(targets[kept], card.window)], list(references[kept])
    if not corpus.holds_texts(source, None):
        lines = filter(str.strip, corpus.read_text(source).split("\n"))
        return [_as_steps([reader.encode_sentence(line) for line in lines], None)], None
    dataset = corpus.read_labelled(source, *columns)
    return [_as_steps([reader.encode_sentence(one.x[0]) for one in dataset.recordings], None)], _labels(dataset, card)


def _labels(dataset: Dataset, card: Card) -> list[Any] | None:
    return [one.y for one in dataset.relabel(card.labels).recordings] if dataset.classes else None


def _as_steps(sequences: list[np.ndarray], most: int | None) -> list[np.ndarray]:
    return [tokens[:most, None].astype(np.int64) for tokens in sequences]
