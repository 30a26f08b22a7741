"""How good a model's outputs are. `train` and `verify` report the same figures, from here."""

from collections.abc import Sequence

import numpy as np

from edgernn.card import Card
from edgernn.data.recordings import UNLABELLED
from edgernn.data.text_scoring import bits_per_token

Values = Sequence[np.ndarray] | np.ndarray


def score(card: Card, outputs: Values, targets: Values | None, threshold: float = 0.5) -> dict[str, float]:
    """Metrics of one output for each sequence. Missing targets are not scored; with none left, the result is empty.

    Without a task on the card, whole numbers and one-hot rows are classes if they can be, and anything else is a
    measurement.
    """
    if targets is None or len(targets) == 0 or len(outputs) != len(targets):
        return {}
    if card.task == "generate":
        return {"bits_per_token": bits_per_token(outputs, targets)}
    if card.task == "translate":
        return {}  # BLEU needs the model to write by itself
    classes = targets if card.task in ("classify", "tag") else None if card.task else _as_classes(outputs, targets)
    if classes is not None:
        predicted, true = decisions(outputs, classes, threshold)
        return {"accuracy": float(np.mean(predicted == true))} if true.size else {}
    if [*map(np.size, outputs)] != [*map(np.size, targets)]:
        return {}
    errors = np.concatenate([np.ravel(got) - np.ravel(true) for got, true in zip(outputs, targets, strict=True)])
    errors = errors[~np.isnan(np.concatenate([np.ravel(true) for true in targets]))].astype(np.float64)
    return {"mae": float(np.mean(np.abs(errors))), "rmse": float(np.sqrt(np.mean(errors**2)))} if errors.size else {}


def best_classes(outputs: Values, threshold: float = 0.5) -> np.ndarray:
    """The class of every sequence or step. A lone score says yes above the threshold."""
    scores = np.concatenate([np.reshape(output, (-1, np.shape(output)[-1])) for output in outputs])
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > threshold).astype(int)


def decisions(outputs: Values, targets: Values, threshold: float = 0.5) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the true class of every labelled sequence or step."""
    true = np.concatenate([np.ravel(target) for target in targets])
    return best_classes(outputs, threshold)[true != UNLABELLED], true[true != UNLABELLED]


def _as_classes(outputs: Values, targets: Values) -> list[np.ndarray] | None:
    width, sizes = np.shape(outputs[0])[-1], [*map(np.size, outputs)]
    true = np.concatenate([np.ravel(target) for target in targets]).astype(np.float64)
    if width > 1 and sizes == [*map(np.size, targets)]:
        rows = true.reshape(-1, width)
        return [rows.argmax(axis=1)] if np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all() else None
    true[np.isnan(true)] = UNLABELLED
    fit = sizes == [width * np.size(target) for target in targets]
    # One output may as well be a measurement, and -1 is then an ordinary value.
    allowed = range(UNLABELLED, width) if width > 1 or np.asarray(targets[0]).dtype.kind != "f" else range(2)
    return [true.astype(int)] if fit and np.isin(true, [*allowed, 1]).all() else None
