"""What the classifiers of sound and of text share: examples of any length, each varied anew in every epoch."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edgernn.console import say
from edgernn.data.recordings import UNLABELLED, Dataset
from edgernn.errors import EdgernnError
from edgernn.training.batching import by_length, pad, pad_with_mask, predict
from edgernn.training.classify import Classify
from edgernn.training.framework import keras
from edgernn.training.labelling import evaluate_labels, label_weights
from edgernn.training.options import Design, Request
from edgernn.training.parts import Parts, check_classes, divide
from edgernn.training.task import Batch, Evaluation, Part


def shuffled_parts(dataset: Dataset, request: Request, test: Dataset | None, least: int = 1) -> Parts:
    """Files and rows are often sorted by speaker or by source, so that the last of them are no fair sample."""
    check_classes(dataset)
    if test and not test.classes:
        raise EdgernnError(f"{test.source} has no labels, so it cannot be scored. Give each class a folder.")
    order = np.random.default_rng(request.seed).permutation(len(dataset.recordings))
    say(f"Shuffled {len(order):,} examples with seed {request.seed}.")
    dataset = replace(dataset, recordings=[dataset.recordings[index] for index in order])
    return divide(dataset, request, least, test.relabel(dataset.classes).recordings if test else None)


class Augmented(Classify):
    """The model that is saved has no mask, since the device never pads."""

    @abstractmethod
    def summary(self, design: Design, mask: Any) -> tuple[list[Any], Any]:
        """The model's inputs, and one vector for the whole sequence. Only the twin has a mask."""

    @abstractmethod
    def varied(self, sequence: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
        """Another example of the same class, with no more steps than `room_for` allows.

        `strength`, from 0 to 1, scales the changes that might turn one class into another.
        """

    def room_for(self, steps: int) -> int:
        return steps

    def build(self, design: Design, training: bool) -> keras.Model:
        mask = keras.Input((None,), dtype="bool", name="mask") if training else None
        (x, *others), hidden = self.summary(design, mask)
        return keras.Model((x, mask, *others) if training else x, self.head(hidden), name=self.card.task)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        examples, size = self.parts[part], design.batch_size
        for members, steps in by_length(examples.inputs, size, rng):
            sequences = [examples.inputs[index] for index in members]
            if part == "train" and design.augment:
                sequences, steps = [self.varied(one, design.variation, rng) for one in sequences], self.room_for(steps)
            labels = pad([examples.targets[index] for index in members], (size,), np.int32, UNLABELLED)
            weights = label_weights(labels, self.counts, design.class_weights)
            yield pad_with_mask([self.features(one) for one in sequences], size, steps), np.maximum(labels, 0), weights

    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        examples = self.parts[part]
        outputs = predict(model, [self.features(one) for one in examples.inputs])
        return evaluate_labels(self.card, outputs, examples.targets, self.counts)
