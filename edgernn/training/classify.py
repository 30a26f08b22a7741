"""One class for each sequence."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data.examples import Examples, labelled_stretches, whole, windows
from edgernn.data.recordings import UNLABELLED, Dataset, listing
from edgernn.errors import EdgernnError
from edgernn.training.batching import by_length, epochs_for, pad, pad_with_mask, predict, some
from edgernn.training.framework import keras
from edgernn.training.labelling import count_classes, evaluate_labels, label_weights, smoothed_crossentropy
from edgernn.training.network import normalized, recurrent_stack, scaling_of
from edgernn.training.options import Design, Request
from edgernn.training.parts import divide, read
from edgernn.training.task import Batch, Evaluation, Part, Task
from edgernn.training.variation import vary_gain, vary_pace

CALIBRATION_SEQUENCES = 400
AMPLE_STEPS = 5_000_000  # with more to train on, the validation part is not missed
LONGEST_CLIP = 512  # stretches of one class up to this length are examples as they stand
LONGEST_DEFAULT_WINDOW = 128
OVERLAP = 4  # windows that share a step, except in the test part


def prepare(request: Request) -> Task:
    dataset = read(request)
    window = request.window or _default_window(dataset)
    parts = divide(dataset, request, least=window or 1)
    examples = {}
    for part, recordings in parts.recordings.items():
        pieces = labelled_stretches(recordings)
        if window:
            pieces = windows(pieces, window, window if part == "test" else -(-window // OVERLAP))
        if not pieces:
            needed = f"{window:,} consecutive steps of one class. Use a shorter --window" if window else "a label"
            raise EdgernnError(f"{dataset.source}: nothing in the {part} part has {needed}.")
        examples[part] = whole(pieces)
    longest = max(len(one) for part in examples.values() for one in part.inputs)
    say(f"Examples of up to {longest:,} steps: " + ", ".join(f"{len(v):,} {k}" for k, v in examples.items()) + ".")
    task = Classify(replace(parts.card, window=longest), examples)
    task.validation_noise = min(len(examples["validation"]) ** -0.5, 0.05)
    if absent := [label for label, count in zip(task.card.labels, task.counts, strict=True) if not count]:
        say(f"No training example has the class {listing(absent)}, so the model will never answer it.")
    return task


def _default_window(dataset: Dataset) -> int | None:
    """None if the data is made of clips, each of which is one example."""
    if dataset.precut:
        return None
    lengths = np.array([len(one.x) for one in labelled_stretches(dataset.recordings)])
    typical = int(np.median(np.repeat(lengths, np.maximum(1, lengths * 1000 // lengths.sum()))))
    if typical < 4:
        raise EdgernnError(
            f"{dataset.source}: the label changes every row or two, but classify needs consecutive rows of one class, "
            "a row for each step. For a label at each step use --task tag; if each row is a whole sequence, "
            "save the rows as x_train in a .npz file."
        )
    if len(lengths) == len(dataset.recordings) and lengths.max() <= LONGEST_CLIP:
        return None
    return min(LONGEST_DEFAULT_WINDOW, 2 ** int(np.log2(typical / 2)))


class Classify(Task):
    """Real-valued sequences of any lengths, each with a class number."""

    loss = staticmethod(smoothed_crossentropy)
    each_step = False

    def __init__(self, card: Card, parts: dict[Part, Examples]) -> None:
        self.card, self.parts = card, parts
        self.counts = count_classes(parts["train"].targets, len(card.labels))
        lengths = {len(sequence) for part in parts.values() for sequence in part.inputs}
        self.longest, self.ragged = max(lengths), len(lengths) > 1
        self.defaults = Design(epochs=epochs_for(1500, len(parts["train"]), Design.batch_size))

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        return scaling_of(self.parts["train"].inputs)

    def build(self, design: Design, training: bool) -> keras.Model:
        steps = None if self.ragged or self.each_step else self.longest
        x = keras.Input((steps, len(self.scaling[0])), name="x")
        mask = keras.Input((None,), dtype="bool", name="mask") if training and self.ragged else None
        hidden = recurrent_stack(
            normalized(x, *self.scaling), design, sequences=self.each_step, memory=self.longest, mask=mask
        )
        return keras.Model(x if mask is None else (x, mask), self.head(hidden), name=self.card.task)

    def head(self, hidden: keras.KerasTensor) -> keras.KerasTensor:
        return keras.layers.Dense(len(self.card.labels), activation="softmax", name="y")(hidden)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        examples, size = self.parts[part], design.batch_size
        for members, steps in by_length(examples.inputs, size, rng):
            x, mask = pad_with_mask([examples.inputs[index] for index in members], size, steps)
            x = x.astype(np.float32, copy=False)
            if part == "train" and design.variation:
                x = vary_gain(x, mask, design.variation, rng)
                x = x if self.each_step else vary_pace(x, mask, design.variation, rng)
            shape = (size, steps) if self.each_step else (size,)
            labels = pad([examples.targets[index] for index in members], shape, np.int32, UNLABELLED)
            weights = label_weights(labels, self.counts, design.class_weights)
            yield (x, mask) if self.ragged else x, np.maximum(labels, 0), weights

    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        examples = self.parts[part]
        return evaluate_labels(self.card, predict(model, examples.inputs), examples.targets, self.counts)

    def with_validation(self) -> Task | None:
        train, validation = self.parts["train"], self.parts["validation"]
        if sum(map(len, train.inputs)) > AMPLE_STEPS:
            return None
        widened = copy.copy(self)
        both = Examples(train.inputs + validation.inputs, [*train.targets, *validation.targets])
        widened.parts = {**self.parts, "train": both}
        return widened

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        return {"x": some(self.parts["train"].inputs, CALIBRATION_SEQUENCES, rng)}
