"""The next token of an endless text. The model gives logits, which the device samples from without a softmax."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data import vocabulary
from edgernn.data.corpus import read_text
from edgernn.data.text_scoring import bits_per_token, passages
from edgernn.data.tokens import MAX_TOKENS, tokenizers
from edgernn.errors import EdgernnError
from edgernn.training.batching import lanes, predict, some
from edgernn.training.framework import keras
from edgernn.training.network import recurrent_stack
from edgernn.training.options import Design, Request
from edgernn.training.task import Batch, Evaluation, Part, Task

_EMBEDDING = 32
_UPDATES = 4000
_CALIBRATION_PASSAGES, _CALIBRATION_STEPS = 48, 400
_VOCABULARY = 2000
_UNROLLED = 64  # steps that a gradient is followed back
_TEST_SHARE, _VALIDATION_SHARE = 0.1, 0.02
_FEWEST_CHARACTERS = 500


def prepare(request: Request) -> Task:
    request.refuse("plain text", "label", "features", "group", "time")
    text = read_text(Path(request.data))
    if len(text) < _FEWEST_CHARACTERS:
        raise EdgernnError(f"{request.data} has {len(text)} characters, but it takes {_FEWEST_CHARACTERS} or more.")
    end = len(text) if request.test is not None else int(len(text) * (1 - _TEST_SHARE))
    cut = int(_VALIDATION_SHARE * len(text)) + 50
    test = text[end:] if request.test is None else read_text(Path(request.test))
    # Validation takes the oldest text, since the latest is most like what the model will meet.
    texts: dict[Part, str] = {"validation": text[:cut], "train": text[cut:end], "test": test}
    say("Characters, in this order: " + ", ".join(f"{len(piece):,} {part}" for part, piece in texts.items()) + ".")

    if request.tokens == "word":
        tokenizer = vocabulary.pieces([texts["train"]], _VOCABULARY, sentences=False, keep_case=True)
    else:
        tokenizer = vocabulary.characters(texts["train"], MAX_TOKENS)
    say(f"Vocabulary: {len(tokenizer.tokens):,} tokens, from the training part.")
    parts = {part: tokenizer.encode(piece) for part, piece in texts.items()}
    return Generate(Card("generate", text={"input": tokenizer.to_json()}), parts, request.window or _UNROLLED)


class Generate(Task):
    carries_state = True
    causal_because = "the backward direction would read the very token that is to be predicted."

    def __init__(self, card: Card, parts: dict[Part, np.ndarray], unrolled: int) -> None:
        self.card, self.parts, self.unrolled = card, parts, unrolled
        self.vocabulary = len(tokenizers(card)[0])
        tokens = len(parts["train"])
        batch_size = int(np.clip(tokens // (16 * unrolled), 1, 32))
        epochs = int(np.clip(round(_UPDATES * batch_size * unrolled / tokens), 1, 30))
        self.defaults = Design(units=(256,), dropout=0.05, epochs=epochs, batch_size=batch_size, learning_rate=7e-3)

    @staticmethod
    def loss(tokens: Any, logits: Any) -> Any:
        return keras.losses.sparse_categorical_crossentropy(tokens, logits, from_logits=True)

    def build(self, design: Design, training: bool) -> keras.Model:
        x = keras.Input((None,), batch_size=design.batch_size if training else None, dtype="int32", name="x")
        hidden = recurrent_stack(embedded(x, self.vocabulary, _EMBEDDING), design, sequences=True, stateful=training)
        return keras.Model(x, keras.layers.Dense(self.vocabulary, name="y")(hidden), name=self.card.task)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        tokens = self.parts[part]
        for at in lanes(len(tokens) - 1, design.batch_size, self.unrolled, rng):
            yield tokens[at], tokens[at + 1], np.ones(at.shape, np.float32)

    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        read, following = passages(self.parts[part], self.vocabulary)
        counts = np.bincount(self.parts["train"], minlength=self.vocabulary) + 1
        return Evaluation(
            metrics={"bits_per_token": bits_per_token(predict(model, read), following)},
            baseline={"bits_per_token": float(-np.log2(counts / counts.sum())[np.concatenate(following)].mean())},
            baseline_name="how common each token is, whatever came before",
        )

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        tokens = self.parts["train"]
        pieces = np.array_split(tokens, max(len(tokens) // _CALIBRATION_STEPS, 8))
        return {"x": some(pieces, _CALIBRATION_PASSAGES, rng)}


def embedded(tokens: Any, rows: int, size: int) -> Any:
    """Keras's own start, near zero, leaves the first epochs to growing the vectors."""
    start = keras.initializers.RandomNormal(stddev=0.3)
    return keras.layers.Embedding(rows, size, start, name=f"{tokens.name}_embedding")(tokens)
