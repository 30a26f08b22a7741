"""How far back in time a gradient reaches, which bounds the memory that a layer can learn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgernn.training.framework import keras, tf
from edgernn.training.network import directions

LONGEST = 256
VANISHED, EXPLODED = 1e-3, 1e2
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
    """For each recurrent layer, the gradient of its last output by its input at each earlier step."""
    batch = _longest_alike(model, samples)
    reaches = {}
    for layer in model.layers:
        for recurrent in directions(layer)[:1]:
            source = tf.nest.flatten(layer.input)[0]
            x = keras.Model(model.inputs, source)(batch)
            reaches[layer.name] = Reach(_sizes(recurrent, tf.convert_to_tensor(x, tf.float32)[:, -LONGEST:]))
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


def _sizes(layer: keras.layers.RNN, x: tf.Tensor) -> np.ndarray:
    def gradient(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(x)
            output = tf.nest.flatten(layer(x))[0]
            last = output[:, -1] if layer.return_sequences else output
        direction = np.random.default_rng(0).standard_normal(last.shape).astype(np.float32)
        return tape.gradient(last, x, direction)

    norms = np.linalg.norm(tf.function(gradient, autograph=False)(x).numpy().astype(np.float64), axis=2)
    sizes = np.median(norms, axis=0)[::-1]
    return sizes / max(sizes[0], 1e-30)
