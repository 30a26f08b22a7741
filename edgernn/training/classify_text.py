"""One class for each text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data import vocabulary
from edgernn.data.corpus import read_labelled, words_each
from edgernn.data.examples import Examples, whole
from edgernn.data.tokens import FIRST_TOKEN, UNKNOWN, tokenizers
from edgernn.errors import EdgernnError
from edgernn.training.augmented import Augmented, shuffled_parts
from edgernn.training.batching import epochs_for, some
from edgernn.training.classify import CALIBRATION_SEQUENCES
from edgernn.training.framework import keras
from edgernn.training.network import recurrent_stack
from edgernn.training.options import Design, Request
from edgernn.training.task import Batch, Part, Task

_EMBEDDING = 32
_TOKEN_DROPOUT = 0.1  # also what teaches the model the unknown token
_VOCABULARY = 8000
_LONGEST = 1000  # tokens of one text that are trained on


def prepare(request: Request) -> Task:
    request.refuse("a table of texts", "window", "time")
    dataset = read_labelled(Path(request.data), next(iter(request.features or []), None), request.label, request.group)
    say(f"Read {len(dataset.recordings):,} texts. Columns: text: {dataset.features[0]}; target: {dataset.targets[0]}.")
    if all(re.fullmatch(r"\S+\.(wav|flac|mp3|ogg|csv|txt|npy)", one.x[0].lower()) for one in dataset.recordings):
        raise EdgernnError(f"{request.data} lists files. Put those in a folder for each class, and give that folder.")
    # A text that occurs twice would be tested on after it was trained on.
    once = {(" ".join(one.x[0].casefold().split()), str(one.y)): one for one in dataset.recordings}
    if repeats := len(dataset.recordings) - len(once):
        say(f"Left out {repeats:,} rows that repeat another.")
    test = None if request.test is None else read_labelled(Path(request.test), *dataset.features, *dataset.targets)
    parts = shuffled_parts(replace(dataset, recordings=list(once.values())), request, test)

    texts = [one.x[0] for one in parts.recordings["train"]]
    # A single word, such as a name, is seldom seen twice: only its spelling can tell its class.
    spelled = words_each(texts) < 1.5
    tokenizer = vocabulary.characters("".join(texts), _VOCABULARY) if spelled else vocabulary.stems(texts, _VOCABULARY)
    say(f"Vocabulary: {len(tokenizer.tokens):,} {'characters' if spelled else 'word stems'}, from the training part.")
    examples = {
        part: Examples([tokenizer.encode_sentence(one.x[0])[:_LONGEST] for one in rows], whole(rows).targets)
        for part, rows in parts.recordings.items()
    }
    return ClassifyText(replace(parts.card, text={"input": tokenizer.to_json()}), examples)


class ClassifyText(Augmented):
    """Each token's vector starts along the classes that the token speaks for, as naive Bayes would weigh it.

    A few thousand sentences are too few for gradients alone to find that before the network overfits. In training,
    each text's own share of the counts is taken out again, or a word that occurs once would give its label away.
    """

    def __init__(self, card: Card, parts: dict[Part, Examples]) -> None:
        super().__init__(card, parts)
        tokenizer, train, classes = tokenizers(card)[0], parts["train"], len(card.labels)
        self.occurrences = np.zeros((len(tokenizer), classes), np.float32)
        for tokens, label in zip(train.inputs, train.targets, strict=True):
            self.occurrences[np.unique(tokens), label] += 1
        self.occurrences[:FIRST_TOKEN] = 0
        # What each class would get if `classes` more occurrences of a token were spread by chance.
        self.prior = classes * (self.occurrences.sum(axis=0) + 1) / (self.occurrences.sum() + classes)
        # Words carry their evidence from the start. What letters mean together is still to be learned.
        updates, rate = (500, 2e-3) if tokenizer.stem else (3000, 5e-3)
        epochs = epochs_for(updates, len(train), Design.batch_size, most=60)
        self.defaults = Design(units=(32,), dropout=0.3, epochs=epochs, learning_rate=rate)

    def summary(self, design: Design, mask: Any) -> tuple[list[Any], Any]:
        inputs = [keras.Input((None,), dtype="int32", name="x")]
        start = np.log1p(self.occurrences / self.prior) @ self._directions(design)
        start += np.random.default_rng(design.seed).normal(0, 0.01, start.shape)
        hidden = keras.layers.Embedding(*start.shape, weights=[start], name="embedding")(inputs[0])
        if mask is not None:
            inputs.append(keras.Input((None, _EMBEDDING), name="own_evidence"))
            hidden = hidden - inputs[1]
        hidden = keras.layers.Dropout(design.dropout, name="embedding_dropout")(hidden)
        return inputs, recurrent_stack(hidden, design, sequences=False, memory=self.longest, mask=mask)

    def varied(self, sequence: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
        return np.where(rng.random(len(sequence)) < _TOKEN_DROPOUT, UNKNOWN, sequence)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        directions = self._directions(design)
        for (tokens, mask), labels, weights in super().batches(part, design, rng):
            seen, prior = self.occurrences[tokens, labels[:, None]], self.prior[labels, None]
            own = np.log((seen + prior) / (np.maximum(seen - 1, 0) + prior)) * (part == "train")
            yield (tokens, mask, own[..., None] * directions[labels, None]), labels, weights

    def with_validation(self) -> None:
        """The vocabulary and the counts are those of the training part, so more texts would add little."""

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        """Mostly validation texts: the model is too sure of its training texts for rounding to show on them.

        The longest text sets the room in the export of a bidirectional model.
        """
        train, unseen = self.parts["train"].inputs, some(self.parts["validation"].inputs, CALIBRATION_SEQUENCES, rng)
        return {"x": [*unseen, *some(train, CALIBRATION_SEQUENCES - len(unseen), rng), max(train, key=len)]}

    def _directions(self, design: Design) -> np.ndarray:
        """One for each class. They add up to zero, so a token that all classes use alike starts at zero."""
        classes = len(self.card.labels)
        directions = np.random.default_rng([design.seed, 1]).normal(0, 0.4 / np.sqrt(classes), (classes, _EMBEDDING))
        return (directions - directions.mean(axis=0)).astype(np.float32)
