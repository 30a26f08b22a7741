"""How far back in time a gradient reaches, which bounds the memory that a layer can learn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgernn.training.framework import keras, tf
from edgernn.training.network import directions

LONGEST = 256
VANISHED, EXPLODED = 1e-3, 1e3
_SEQUENCES = 32


@dataclass(frozen=True)
class Reach:
    sizes: np.ndarray  # by distance in steps, relative to distance 0

    @property
    def verdict(self) -> str:
        if not self.sizes.max() < EXPLODED:
            return "explodes"
        return "vanishes" if self.sizes[-max(1, len(self.sizes) // 10) :].max() < VANISHED else "holds"

    @property
    def steps(self) -> int:
        """The longest distance at which the gradient has not vanished."""
        return int(np.flatnonzero(~(self.sizes < VANISHED)).max(initial=0))


def gradient_reach(model: keras.Model, samples: dict[str, list[np.ndarray]]) -> dict[str, Reach]:
    """For each recurrent layer, the gradient of its last output by its state at each earlier step."""
    batch = _longest_alike(model, samples)
    reaches = {}
    for layer in model.layers:
        for recurrent in directions(layer)[:1]:
            source = tf.nest.flatten(layer.input)[0]
            x = keras.Model(model.inputs, source)(batch)
            reaches[layer.name] = Reach(_sizes(recurrent.cell, tf.convert_to_tensor(x, tf.float32)[:, -LONGEST:]))
    return reaches


def _longest_alike(model: keras.Model, samples: dict[str, list[np.ndarray]]) -> list[np.ndarray]:
    """A batch of the longest samples, cut to one length."""
    chosen = np.argsort([-len(one) for one in samples[model.inputs[0].name]], kind="stable")[:_SEQUENCES]
    batch = []
    for port in model.inputs:
        sequences = [samples[port.name][index] for index in chosen]
        steps = port.shape[1] or min(LONGEST, *map(len, sequences))
        batch.append(
            np.array([one[:steps] for one in sequences], port.dtype).reshape(len(chosen), steps, *port.shape[2:])
        )
    return batch


def _sizes(cell: keras.Layer, x: tf.Tensor) -> np.ndarray:
    """Zeros are added to the state after each step, so that the gradient by them is the gradient by that state."""
    count, steps, _ = x.shape
    initial = tf.nest.flatten(cell.get_initial_state(count))

    def step(states: list[tf.Tensor], now: tuple[tf.Tensor, tf.Tensor]) -> list[tf.Tensor]:
        new = tf.nest.flatten(cell(now[0], states)[1])
        return [state + nudge for state, nudge in zip(new, tf.unstack(now[1]), strict=True)]

    def gradient(x: tf.Tensor, nudges: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(nudges)
            output = tf.scan(step, (tf.transpose(x, (1, 0, 2)), nudges), initial)[0][-1]
        direction = np.random.default_rng(0).standard_normal(output.shape).astype(np.float32)
        return tape.gradient(output, nudges, direction)

    values = tf.function(gradient, autograph=False)(x, tf.zeros((steps, len(initial), count, cell.units))).numpy()
    sizes = np.median(np.sqrt(np.sum(values.astype(np.float64) ** 2, axis=(1, 3))), axis=1)[::-1]
    return sizes / sizes[0]
