"""Sequences as batches of a few fixed shapes, since each new shape is compiled anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from edgernn.training.framework import keras, tf

_LENGTH_QUANTILES = (0.4, 0.75, 0.95, 1.0)
_WORTH_SORTING = 20_000  # steps; below this, padding them all costs less than compiling another shape
_STEPS_AT_ONCE = 1 << 16


def by_length(
    sequences: Sequence[np.ndarray], batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, int]]:
    """Shuffled batches of sequences of like length: their indices, and the length to pad them to."""
    lengths = np.array([len(sequence) for sequence in sequences])
    quantiles = _LENGTH_QUANTILES if len(lengths) * lengths.max() > _WORTH_SORTING else 1.0
    bounds = np.unique(np.quantile(lengths, quantiles, method="higher"))
    order = rng.permutation(len(lengths))
    buckets = np.searchsorted(bounds, lengths[order])
    batches = []
    for bucket, bound in enumerate(bounds):
        members = order[buckets == bucket]
        batches += [(members[start : start + batch_size], int(bound)) for start in range(0, len(members), batch_size)]
    return (batches[index] for index in rng.permutation(len(batches)))


def pad(arrays: Sequence[np.ndarray] | np.ndarray, shape: tuple[int, ...], dtype: type, fill: float = 0) -> np.ndarray:
    """Stack arrays into [batch] or [batch, steps], followed by their other axes, with `fill` where they run out."""
    padded = np.full(shape + np.shape(arrays[0])[len(shape) - 1 :], fill, dtype)
    for row, array in enumerate(arrays):
        padded[(row, slice(len(array))) if len(shape) > 1 else row] = array
    return padded


def pad_with_mask(sequences: Sequence[np.ndarray], size: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """A batch of `size`, and a mask that is false at padding. A row of padding has one step, to pool over."""
    lengths = pad(np.array([len(sequence) for sequence in sequences]), (size,), int, 1)
    dtype = np.float32 if sequences[0].dtype.kind == "f" else sequences[0].dtype.type
    return pad(sequences, (size, steps), dtype), np.arange(steps) < lengths[:, None]


def lanes(length: int, count: int, steps: int, rng: np.random.Generator, least: int = 1) -> Iterator[np.ndarray]:
    """Positions [count, steps] in a stream that is read at `count` places at once, each batch continuing the last.

    The stream is a ring, entered at a random place, and read round again if it takes that to make `least` batches.
    """
    batches = max(least, -(-length // (count * steps)))
    starts = rng.integers(length) + np.arange(count) * length // count
    for batch in range(batches):
        yield (starts[:, None] + batch * steps + np.arange(steps)) % length


def predict(model: keras.Model, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The output of a one-input model for each sequence, with no padding."""
    port = model.inputs[0]
    signature = [tf.TensorSpec(port.shape, port.dtype)]
    call = tf.function(lambda x: model(x, training=False), input_signature=signature, autograph=False)
    of_length = defaultdict(list)
    for index, sequence in enumerate(sequences):
        of_length[len(sequence)].append(index)
    outputs: dict[int, np.ndarray] = {}
    for length, members in of_length.items():
        size = max(1, _STEPS_AT_ONCE // length)
        for start in range(0, len(members), size):
            batch = members[start : start + size]
            x = np.array([sequences[index] for index in batch], port.dtype)
            outputs.update(zip(batch, call(x).numpy(), strict=True))
    return [outputs[index] for index in range(len(sequences))]


def epochs_for(updates: int, examples: int, batch_size: int, most: int = 200) -> int:
    """The epochs that make about so many updates: small data is passed over often, and large data a few times."""
    return int(np.clip(round(updates / -(-examples // batch_size)), 3, most))


def some(sequences: Sequence[np.ndarray], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    return [sequences[index] for index in rng.permutation(len(sequences))[:count]]
