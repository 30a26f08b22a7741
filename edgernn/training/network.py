"""The layers that every task's model shares. All are stock Keras."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from edgernn.data.recordings import moments
from edgernn.training.framework import keras
from edgernn.training.options import Design


def scaling_of(arrays: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its deviation, or its own size where it never changes."""
    mean, deviation = moments(arrays)
    constant = deviation <= np.maximum(1e-7 * np.abs(mean), 1e-18)
    return mean, np.where(constant, np.maximum(np.abs(mean), 1), deviation)


def normalized(x: Any, mean: np.ndarray, deviation: np.ndarray) -> Any:
    # Normalization divides by no less than 1e-7, which would flatten a column of nanoamperes given in amperes.
    if deviation.min() < 1e-6:
        return keras.layers.Rescaling((1 / deviation).tolist(), (-mean / deviation).tolist(), name="normalization")(x)
    return keras.layers.Normalization(mean=mean.tolist(), variance=(deviation**2).tolist(), name="normalization")(x)


def cell_layer(design: Design, units: int, **options: Any) -> keras.layers.RNN:
    kinds = {"gru": keras.layers.GRU, "lstm": keras.layers.LSTM, "rnn": keras.layers.SimpleRNN}
    return kinds[design.cell](units, **options)


def recurrent_stack(
    x: Any, design: Design, *, sequences: bool, stateful: bool = False, memory: int | None = None, mask: Any = None
) -> Any:
    """The design's recurrent layers over `x`, giving every step's output or the last.

    `memory` is the longest distance in steps that may matter. `mask` is false at padding.
    """
    rng = np.random.default_rng(design.seed)
    zero = keras.ops.zeros_like(x[:, 0, :1]) if design.learned_state else None
    for depth, units in enumerate(design.units, 1):
        name = f"{design.cell}_{depth}"
        every_step = sequences or depth < len(design.units)
        layer = cell_layer(design, units, return_sequences=every_step, stateful=stateful, name=name)
        if design.bidirectional:
            layer = keras.layers.Bidirectional(layer, name=f"bidirectional_{name}")
        initial = None
        if zero is not None:
            # A Dense layer of zero is its bias: a trainable constant that needs no custom layer.
            states = len(directions(layer)) * (2 if design.cell == "lstm" else 1)
            initial = [keras.layers.Dense(units, name=f"{name}_initial_{index}")(zero) for index in range(states)]
        x = layer(x, initial_state=initial, mask=mask)
        if memory:
            for direction in directions(layer):
                _spread_time_constants(direction.cell, design.cell, memory, rng)
        if design.layer_norm:
            x = keras.layers.LayerNormalization(name=f"{name}_norm")(x)
        if design.dropout:
            x = keras.layers.Dropout(design.dropout, name=f"{name}_dropout")(x)
    return x


def directions(layer: keras.Layer) -> list[keras.layers.RNN]:
    """The recurrent layers in a layer: none, itself, or a forward and a backward one."""
    if isinstance(layer, keras.layers.Bidirectional):
        return [layer.forward_layer, layer.backward_layer]
    return [layer] if isinstance(layer, keras.layers.RNN) else []


def recurrent_layers(model: keras.Model) -> list[keras.layers.RNN]:
    return [direction for layer in model.layers for direction in directions(layer)]


def _spread_time_constants(cell: Any, kind: str, memory: int, rng: np.random.Generator) -> None:
    """Start the units forgetting at rates from one step to `memory` steps, so that gradients reach that far at once.

    After Tallec and Ollivier, "Can recurrent neural networks warp time?" (2018).
    """
    keep = rng.uniform(0, np.log(2 * memory), cell.units)
    bias = cell.bias.numpy()
    if kind == "gru":
        bias[0, : cell.units] = keep
    elif kind == "lstm":
        bias[: 2 * cell.units] = np.concatenate([-keep, keep])
    cell.bias.assign(bias)
