"""Rounding a matrix to int8 so that its product changes least (the GPTQ method).

Each column's rounding error is pushed onto the columns still to come, weighted by how the inputs vary together.
"""

import numpy as np

from edgernn.ir.graph import Array
from edgernn.passes.statistics import Moments

_BLOCK = 64


class Rounder:
    """For products whose operands have these moments, and are counted in `steps`."""

    def __init__(self, moments: Moments, steps: Array) -> None:
        self.mean = moments.mean / steps
        self.varies = np.ones(len(steps), bool)
        self.order, self.spread, self.covariance = np.arange(len(steps)), None, None
        if moments.products is None:
            return
        covariance = moments.products / max(moments.count, 1) / np.outer(steps, steps) - np.outer(self.mean, self.mean)
        variances = np.maximum(np.diag(covariance), 0)
        self.varies = (variances > 0) | (self.mean != 0)
        # Damping keeps the result from fitting the calibration alone, the more so the fewer samples there are.
        # Its last two terms are the operands' own rounding, and that of the float32 sums.
        damping = min(0.002 + 0.02 * len(steps) / max(moments.count, 1), 1.0)
        covariance[np.diag_indices(len(steps))] = (
            variances + damping * (variances + variances.mean() / 4) + 1 / 12 + 1e-4 * self.mean**2
        )
        self.covariance = covariance.astype(np.float32)
        self.order = np.argsort(-variances, kind="stable")
        inverse = np.linalg.inv(covariance[np.ix_(self.order, self.order)])
        upper = np.linalg.cholesky((inverse + inverse.T) / 2).T
        self.spread = (upper / np.diag(upper)[:, None]).astype(np.float32)

    def best_of(self, weights: Array, scales: Array) -> tuple[Array, Array]:
        """Round at several scales for each row, `[candidates, rows]`. Return which was best, and its weights."""
        exact = (weights / scales[..., None].astype(np.float32)).reshape(-1, weights.shape[1])
        rounded = self.round(exact)
        best = np.zeros(len(weights), int)
        if len(scales) > 1 and self.covariance is not None:
            errors = (exact - rounded) * self.varies
            best = ((errors @ self.covariance * errors).sum(axis=1).reshape(scales.shape) * scales**2).argmin(axis=0)
        return best, rounded.reshape(len(scales), *weights.shape)[best, np.arange(len(weights))]

    def round(self, weights: Array) -> Array:
        """Round weights that are in units of their row's scale. Zeros stay zero, so pruned blocks survive."""
        if self.spread is None:
            return np.clip(np.rint(weights), -127, 127).astype(np.int8)
        columns = np.ascontiguousarray(np.clip(weights, -127, 127).T[self.order], np.float32)
        kept = columns != 0
        for start in range(0, len(columns), _BLOCK):
            block = slice(start, start + _BLOCK)
            errors = np.empty_like(columns[block])
            for done, column in enumerate(range(start, start + len(errors))):
                wanted = columns[column] - self.spread[start:column, column] @ errors[:done]
                columns[column] = np.clip(np.rint(wanted), -127, 127) * kept[column]
                errors[done] = wanted - columns[column]
            columns[block.stop :] -= self.spread[block, block.stop :].T @ errors
        return np.ascontiguousarray(columns[np.argsort(self.order)].T, np.int8)
