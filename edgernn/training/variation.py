"""Other recordings that the same event might have made. The loop sets how strongly they vary, from 0 to 1."""

import numpy as np

GAIN = 0.2
PACE = 0.3
TRIM = 0.15  # the most that is cut from each end
_KNOTS = 4


def vary_gain(x: np.ndarray, mask: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Scale each channel of each sequence about its own mean, so that a level such as gravity's stays."""
    mean = x.mean(axis=1, keepdims=True, where=mask[..., None], dtype=np.float64)
    return (x + strength * GAIN * rng.standard_normal(mean.shape) * (x - mean)).astype(np.float32)


def vary_pace(x: np.ndarray, mask: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Resample each sequence to its own length, a little faster here and slower there."""
    count, steps, _ = x.shape
    last = mask.sum(axis=1, keepdims=True) - 1
    progress = np.minimum(np.arange(steps) / np.maximum(last, 1), 1)
    paces = np.exp(strength * PACE * rng.standard_normal((count, 1, _KNOTS)))
    warped = (np.clip(progress[..., None] * _KNOTS - np.arange(_KNOTS), 0, 1) * paces).sum(axis=2) / paces.sum(axis=2)
    head, tail = rng.uniform(0, strength * TRIM, (2, count, 1))
    before, fraction = np.divmod((head + warped * (1 - head - tail)) * last, 1)
    rows, before = np.arange(count)[:, None], before.astype(int)
    low, high = x[rows, before], x[rows, np.minimum(before + 1, last)]
    return low + (high - low) * fraction[..., None].astype(np.float32)
