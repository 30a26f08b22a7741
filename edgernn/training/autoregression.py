"""The linear part of a forecast: each target from the history of one input, solved in closed form."""

from dataclasses import dataclass

import numpy as np

from edgernn.data.examples import Examples

MOST_LAGS = 512
_MOST_VALUES = 4_000_000  # of the windows that are solved on
_PENALTIES = (1e-6, 1e-4, 1e-2, 1e-1, 1.0, 10.0)


@dataclass(frozen=True)
class Autoregression:
    """In normalized units, the next steps of a target are `window[-lags:, feature] @ kernel + bias`."""

    feature: int
    kernel: np.ndarray  # [lags, horizon]
    bias: np.ndarray
    error: float  # the mean absolute error that is left in training


def solve(
    train: Examples, validation: Examples, feature: int, target: int, scaling: tuple[float, float, float, float]
) -> Autoregression:
    """Ridge regression on the last value and the changes before it, with the penalty that validates best.

    Only the changes are penalized, so that with little data the forecast tends to the last value, not to the mean.
    `scaling` is the mean and deviation of the feature, then of the target.
    """
    (x, y), (check_x, check_y) = (_matrices(part, feature, target, scaling) for part in (train, validation))
    lags = x.shape[1] - 1
    gram, moment = x.T @ x, x.T @ y
    penalized = np.diag(np.diag(gram) * (np.arange(lags + 1) < lags - 1))
    solutions = [
        np.linalg.solve(gram + penalty * penalized + 1e-6 * np.eye(lags + 1), moment) for penalty in _PENALTIES
    ]
    best = min(solutions, key=lambda weights: np.abs(check_x @ weights - check_y).sum())
    kernel = _terms(np.eye(lags))[:, :-1] @ best[:-1]
    return Autoregression(feature, kernel, best[-1], float(np.abs(x @ best - y).sum() / max(y.size, 1)))


def _terms(history: np.ndarray) -> np.ndarray:
    return np.column_stack([np.diff(history), history[:, -1], np.ones(len(history))])


def _matrices(
    examples: Examples, feature: int, target: int, scaling: tuple[float, float, float, float]
) -> tuple[np.ndarray, np.ndarray]:
    size = min(len(examples.inputs[0]), MOST_LAGS) + len(examples.targets[0])
    every = len(examples) * size // _MOST_VALUES + 1
    history = np.array([window[-MOST_LAGS:, feature] for window in examples.inputs[::every]], float)
    future = np.array([values[:, target] for values in examples.targets[::every]], float)
    future = (future - scaling[2]) / scaling[3]
    # A missing value is bridged by its neighbours in the horizon; a window with none is left out.
    known = ~np.isnan(future)
    for row in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)):
        future[row] = np.interp(np.arange(future.shape[1]), np.flatnonzero(known[row]), future[row, known[row]])
    kept = known.any(axis=1)
    return _terms((history[kept] - scaling[0]) / scaling[1]), future[kept]
