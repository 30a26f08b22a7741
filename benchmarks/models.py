"""The eight models that everything is measured on, and their exports."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import edgernn
from edgernn.ir.graph import Array

PRECISIONS = ("int8", "int16")
SPARSITY = 0.75


@dataclass(frozen=True)
class Shape:
    """One recurrent layer and a dense output, at every step."""

    cell: str
    inputs: int
    units: int
    outputs: int
    sparse: bool = False

    @property
    def name(self) -> str:
        return f"{self.cell}{self.units}"

    @property
    def multiplies(self) -> int:
        return ((4 if self.cell == "lstm" else 3) * (self.inputs + self.units) + self.outputs) * self.units

    def samples(self, *count: int, seed: int = 0) -> Array:
        return np.random.default_rng(seed).normal(size=(*count, self.inputs)).astype(np.float32)


_SIZES = ((3, 16, 4), (6, 32, 6), (10, 64, 12), (40, 128, 12))
SHAPES = [Shape(cell, *size) for cell in ("lstm", "gru") for size in _SIZES]
LARGEST = [shape for shape in SHAPES if shape.units == 128]


def _pruned(kernel: Array, rng: np.random.Generator) -> Array:
    """In blocks of 4 inputs by 8 units, chosen at random."""
    blocks = (len(kernel) // 4, kernel.shape[1] // 8)
    kept = rng.permutation(np.prod(blocks)).reshape(blocks) >= SPARSITY * np.prod(blocks)
    return kernel * np.kron(kept, np.ones((4, 8), np.float32))


@cache
def keras_model(shape: Shape) -> Any:
    """Its weights are random: a step costs the same whatever they are."""
    import keras

    keras.utils.set_random_seed(shape.units)
    cell = getattr(keras.layers, shape.cell.upper())(
        shape.units, return_sequences=True, bias_initializer="random_normal"
    )
    head = keras.layers.Dense(shape.outputs, bias_initializer="random_normal")
    model = keras.Sequential([keras.Input((None, shape.inputs)), cell, head])
    if shape.sparse:
        rng, (kernel, recurrent, bias) = np.random.default_rng(0), cell.get_weights()
        cell.set_weights([_pruned(kernel, rng), _pruned(recurrent, rng), bias])
    return model


@dataclass
class Exports:
    """Makes each export when it is first asked for."""

    root: Path
    _made: dict[tuple[Shape, str, str], Path] = field(default_factory=dict)

    def folder(self, shape: Shape, precision: str, format: str = "c") -> Path:
        if (key := (shape, precision, format)) not in self._made:
            folder = self._made[key] = self.root / str(len(self._made))
            edgernn.export(keras_model(shape), folder, shape.samples(64, 32), "net", precision=precision, format=format)
        return self._made[key]
