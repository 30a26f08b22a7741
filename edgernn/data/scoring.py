"""How good a model's outputs are. `train` and `verify` report the same figures, from here."""

from collections.abc import Sequence

import numpy as np

from edgernn.card import Card
from edgernn.data.recordings import UNLABELLED
from edgernn.data.text_scoring import bits_per_token

Values = Sequence[np.ndarray] | np.ndarray


def score(card: Card, outputs: Values, targets: Values | None) -> dict[str, float]:
    """Metrics of one output for each sequence. Missing targets are not scored; with none left, the result is empty.

    Without a task on the card, whole numbers are classes if they can be, and anything else is a measurement.
    """
    if targets is None or len(targets) == 0 or len(outputs) != len(targets):
        return {}
    if card.task == "generate":
        return {"bits_per_token": bits_per_token(outputs, targets)}
    if card.task == "translate":
        return {}  # BLEU needs the model to write by itself
    output, target = np.asarray(outputs[0]), np.asarray(targets[0])
    if card.task in ("classify", "tag") or (card.task is None and _are_classes(output, targets)):
        predicted, true = decisions(outputs, targets)
        return {"accuracy": float(np.mean(predicted == true))} if true.size else {}
    if output.size != target.size:
        return {}
    errors = np.concatenate([np.ravel(got) - np.ravel(true) for got, true in zip(outputs, targets, strict=True)])
    errors = errors[~np.isnan(np.concatenate([np.ravel(true) for true in targets]))].astype(np.float64)
    return {"mae": float(np.mean(np.abs(errors))), "rmse": float(np.sqrt(np.mean(errors**2)))} if errors.size else {}


def best_classes(outputs: Values) -> np.ndarray:
    """Of every sequence or step. A lone score is the probability of class 1."""
    scores = np.concatenate([np.reshape(output, (-1, np.shape(output)[-1])) for output in outputs])
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0.5).astype(int)


def decisions(outputs: Values, targets: Values) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true class of every labelled sequence or step."""
    true = np.concatenate([np.ravel(target) for target in targets])
    return best_classes(outputs)[true != UNLABELLED], true[true != UNLABELLED]


def _are_classes(output: np.ndarray, targets: Values) -> bool:
    first, width = np.asarray(targets[0]), output.shape[-1]
    if first.dtype.kind not in "biu" or first.size * width != output.size:
        return False
    return all(np.min(target) >= UNLABELLED and np.max(target) < max(width, 2) for target in targets)
