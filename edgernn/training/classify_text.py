"""One class for each text."""

from __future__ import annotations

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
from edgernn.training.batching import epochs_for
from edgernn.training.framework import keras
from edgernn.training.options import Design, Request
from edgernn.training.pooled import Pooled, shuffled_parts
from edgernn.training.task import Part, Task

_EMBEDDING = 32
_WORD_DROPOUT, _CHARACTER_DROPOUT = 0.3, 0.03  # also what teaches the model the unknown token
_VOCABULARY = 8000
_LONGEST = 1000  # tokens of one text that are trained on


def prepare(request: Request) -> Task:
    request.refuse("a table of texts", "window", "time")
    dataset = read_labelled(Path(request.data), next(iter(request.features or []), None), request.label, request.group)
    say(f"Read {len(dataset.recordings):,} texts. Columns: text: {dataset.features[0]}; target: {dataset.targets[0]}.")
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


class ClassifyText(Pooled):
    def __init__(self, card: Card, parts: dict[Part, Examples]) -> None:
        super().__init__(card, parts)
        self.tokenizer = tokenizers(card)[0]
        self.vocabulary = len(self.tokenizer)
        # Words carry their own evidence from the start. What letters mean together is still to be learned.
        updates, dropout, rate = (500, 0.5, 1.5e-3) if self.tokenizer.stem else (3000, 0.2, 5e-3)
        epochs = epochs_for(updates, len(parts["train"]), Design.batch_size, most=60)
        self.defaults = Design(units=(32,), dropout=dropout, epochs=epochs, learning_rate=rate)

    def entrance(self, design: Design) -> tuple[Any, Any]:
        x = keras.Input((None,), dtype="int32", name="x")
        start = self._first_embedding(np.random.default_rng(design.seed))
        embedded = keras.layers.Embedding(*start.shape, weights=[start], name="embedding")(x)
        return x, keras.layers.Dropout(design.dropout, name="embedding_dropout")(embedded)

    def pool(self, hidden: Any, mask: Any) -> Any:
        return keras.layers.GlobalAveragePooling1D(name="pooling")(hidden, mask=mask)

    def varied(self, sequence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        share = _WORD_DROPOUT if self.tokenizer.stem else _CHARACTER_DROPOUT
        return np.where(rng.random(len(sequence)) < share, UNKNOWN, sequence)

    def _first_embedding(self, rng: np.random.Generator) -> np.ndarray:
        """Start each word along the classes that it speaks for, as naive Bayes would weigh it.

        A few thousand sentences are too few for gradients alone to find this before the network overfits.
        """
        train, classes = self.parts["train"], len(self.card.labels)
        counts = np.zeros((self.vocabulary, classes))
        for tokens, label in zip(train.inputs, train.targets, strict=True):
            counts[np.unique(tokens), label] += 1
        shares = (counts.sum(axis=0) + 1) / (counts.sum() + classes)
        evidence = np.log(counts / shares + classes)
        evidence -= evidence.mean(axis=1, keepdims=True)
        evidence[:FIRST_TOKEN] = 0
        directions = rng.normal(0, 0.15 / np.sqrt(classes), (classes, _EMBEDDING))
        return (evidence @ directions + rng.normal(0, 0.01, (self.vocabulary, _EMBEDDING))).astype(np.float32)
