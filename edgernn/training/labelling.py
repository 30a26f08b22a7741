"""What `classify` and `tag` share: the loss, class weights, and the score with its confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.data.recordings import UNLABELLED
from edgernn.data.scoring import Values, decisions, score
from edgernn.training.figures import draw_confusion
from edgernn.training.framework import keras
from edgernn.training.task import Evaluation

SMOOTHING = 0.05


def smoothed_crossentropy(labels: Any, probabilities: Any) -> Any:
    """Label smoothing bounds the logits, which keeps the model calibrated and its outputs easy to quantize."""
    one_hot = keras.ops.one_hot(labels, probabilities.shape[-1])
    return keras.losses.categorical_crossentropy(one_hot, probabilities, label_smoothing=SMOOTHING)


def count_classes(targets: Values, classes: int) -> np.ndarray:
    labels = np.concatenate([np.ravel(target) for target in targets])
    return np.bincount(labels[labels != UNLABELLED], minlength=classes)


def label_weights(labels: np.ndarray, counts: np.ndarray, balanced: bool) -> np.ndarray:
    """Zero for a missing label. Balanced, every class weighs the same in all."""
    weights = counts.sum() / len(counts) / np.maximum(counts, 1) if balanced else np.ones(len(counts))
    return np.where(labels == UNLABELLED, 0, weights[labels]).astype(np.float32)


def evaluate_labels(card: Card, outputs: Sequence[np.ndarray], targets: Values, counts: np.ndarray) -> Evaluation:
    predicted, true = decisions(outputs, targets)
    commonest = int(counts.argmax())
    return Evaluation(
        metrics=score(card, outputs, targets),
        baseline={"accuracy": float(np.mean(true == commonest))},
        baseline_name=f"always answering {card.labels[commonest]}",
        figures={"Confusion matrix": partial(draw_confusion, labels=card.labels, true=true, predicted=predicted)},
    )
