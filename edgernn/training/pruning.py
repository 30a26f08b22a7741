"""Gradual magnitude pruning of input and recurrent kernels, in the blocks that the sparse C kernels skip."""

from __future__ import annotations

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS
from edgernn.training.framework import keras, tf
from edgernn.training.network import recurrent_layers

# The shares of training at which pruning starts and ends. The rest lets the remaining weights recover.
START, END = 0.1, 0.6


def block_mask(kernel: np.ndarray, units: int, sparsity: float) -> np.ndarray:
    """One where a weight stays. The weakest blocks go, but each gate keeps its strongest."""
    inputs, gates = len(kernel), kernel.shape[1] // units
    across = -(-units // SPARSE_ROWS)
    down = -(-inputs // SPARSE_COLUMNS)
    gate, unit = np.divmod(np.arange(gates * units), units)
    block = (gate * down + np.arange(inputs)[:, None] // SPARSE_COLUMNS) * across + unit // SPARSE_ROWS
    sizes = np.bincount(block.ravel())
    strength = (np.bincount(block.ravel(), kernel.ravel() ** 2) / sizes).reshape(gates, -1)
    strength[np.arange(gates), strength.argmax(axis=1)] = np.inf
    weakest = np.argsort(strength.ravel(), kind="stable")[:-gates]
    gone_before = np.cumsum(sizes[weakest]) - sizes[weakest]
    return (~np.isin(block, weakest[gone_before < sparsity * kernel.size - 1e-6])).astype(np.float32)


def sparsity_of(model: keras.Model) -> float:
    kernels = [kernel.numpy() for kernel, _ in _kernels(model)]
    return float(sum(np.sum(kernel == 0) for kernel in kernels) / sum(kernel.size for kernel in kernels))


def prune_at_once(model: keras.Model, sparsity: float) -> None:
    for kernel, units in _kernels(model):
        kernel.assign(kernel * block_mask(kernel.numpy(), units, sparsity))


class Pruner:
    """Raises the sparsity on the cubic schedule of Zhu and Gupta, "To prune, or not to prune" (2017).

    With no `updates` to spread over, it prunes in full at once.
    """

    def __init__(self, model: keras.Model, sparsity: float, updates: int) -> None:
        self.sparsity = sparsity
        self.kernels = _kernels(model) if sparsity else []
        self.masks = [tf.Variable(tf.ones(kernel.shape), trainable=False) for kernel, _ in self.kernels]
        self.schedule = {int(updates * (START + (END - START) * stage)): stage for stage in np.linspace(0, 1, 33)}
        self.finished = not sparsity

    def before_update(self, update: int) -> None:
        if self.finished or update not in self.schedule:
            return
        stage = self.schedule[update]
        for (kernel, units), mask in zip(self.kernels, self.masks, strict=True):
            mask.assign(block_mask(kernel.numpy(), units, self.sparsity * (1 - (1 - stage) ** 3)))
        self.finished = stage == 1

    def apply_masks(self) -> None:
        """Part of every update, since the optimizer's momentum moves pruned weights too."""
        for (kernel, _), mask in zip(self.kernels, self.masks, strict=True):
            kernel.assign(kernel * mask)


def _kernels(model: keras.Model) -> list[tuple[keras.Variable, int]]:
    cells = [layer.cell for layer in recurrent_layers(model)]
    return [(kernel, cell.units) for cell in cells for kernel in (cell.kernel, cell.recurrent_kernel)]
