"""What a task gives to the common loop: its data in batches, its model, and its score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from edgernn.card import Card
from edgernn.training.framework import keras
from edgernn.training.options import Design

Part = Literal["train", "validation", "test"]

# Inputs (an array, or a tuple or dict of them), targets, and the weight of each target in the loss.
Batch = tuple[Any, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # the first is the one that matters most
    baseline: dict[str, float]  # the same metrics, for a naive method
    baseline_name: str
    figures: dict[str, Any] = field(default_factory=dict)  # by title, a function that draws on a matplotlib Figure


class Task(ABC):
    """Data that has been read and split. Making one needs no TensorFlow, and any number of designs can be fitted."""

    card: Card
    defaults: Design
    loss: Any = "sparse_categorical_crossentropy"
    # The batches are consecutive pieces of `batch_size` streams, and the state is carried from each to the next.
    carries_state = False
    # The model answers well before it is trained, without its recurrent layers. That is kept if no epoch is better.
    starts_useful = False
    # The share by which validation losses may differ by chance. Among epochs that close to the best, the last is kept.
    validation_noise = 0.0
    # Why a bidirectional model would be wrong here, if it would.
    causal_because: str | None = None

    @abstractmethod
    def build(self, design: Design, training: bool) -> keras.Model:
        """The model that is saved, or with `training` its twin, which may mask padding or keep state.

        The two have the same weights in the same order.
        """

    @abstractmethod
    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        """One pass over a part, for the twin. Each distinct shape costs a compilation, so there should be few."""

    @abstractmethod
    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        """Score the model that is saved."""

    def features(self, sequence: np.ndarray) -> np.ndarray:
        """What the Keras model takes, for a sequence as the exported model takes it."""
        return sequence

    def with_validation(self) -> Task | None:
        """The same task with its validation part added to its training part, or None if that would not pay."""
        return None

    @abstractmethod
    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        """Training sequences for `export`, by the name of the model's input."""
