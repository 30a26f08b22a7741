"""Dividing the user's sequences into those that calibrate and those that measure the error."""

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model

HELD_OUT_ONE_IN = 4
_FEWEST_SEQUENCES = 8  # a recording is cut into at least this many pieces, so that both parts see all of it
_SHORTEST_PIECE, _LONGEST_PIECE = 16, 2048
_MUCH_LONGER = 1.5
# More calibration than this changes nothing but the wait: (steps, multiplies), and never fewer than the last.
_MOST_STEPS, _MOST_MULTIPLIES, _ENOUGH_STEPS = 65_536, 4e10, 8192


def _lengths(model: Model, sequences: Sequences) -> Array:
    timed = [list(map(len, sequences[port.name])) for port in model.inputs if port.timeline]
    return np.max(timed, axis=0) if timed else np.ones(len(sequences[model.inputs[0].name]), int)


def _check_it_varies(sequences: Sequences, source: str) -> None:
    def varies(each: list[Array]) -> bool:
        first = np.atleast_2d(each[0])[0]
        return any((sequence != first).any() for sequence in each)

    if not any(varies(list(each)) for each in sequences.values()):
        raise EdgernnError(
            f"{source} is constant in every channel, so it says nothing of the model's ranges.\n"
            "Calibrate on real recordings, like those that the model was trained on."
        )


def _in_pieces(model: Model, sequences: Sequences) -> Sequences:
    """Cut long recordings where the model takes any length. Pieces run side by side, which is far quicker."""
    axes = {port.timeline and port.timeline.axis for port in model.inputs}
    if model.window or not model.streams or len(axes) > 1:
        return sequences
    lengths = _lengths(model, sequences)
    shortest = max(_SHORTEST_PIECE, 2 * max(model.fewest_steps.values()))
    wanted = lengths.sum() // _FEWEST_SEQUENCES if len(lengths) < HELD_OUT_ONE_IN else _LONGEST_PIECE
    counts = np.maximum(lengths // max(min(wanted, _LONGEST_PIECE), shortest), 1)
    return {
        name: [piece for sequence, count in zip(each, counts, strict=True) for piece in np.array_split(sequence, count)]
        for name, each in sequences.items()
    }


def joined_to_window(model: Model, sequences: Sequences, source: str) -> Sequences:
    """Put sequences end to end if the window is much longer: the state grows, and errors build up, with length."""
    axes, lengths = {port.timeline and port.timeline.axis for port in model.inputs}, _lengths(model, sequences)
    if not model.window or not model.streams or len(axes) > 1 or model.window < _MUCH_LONGER * lengths.max():
        return sequences
    if (count := lengths.sum() // model.window) < 2:
        raise EdgernnError(
            f"{source} has {lengths.sum():,} steps in all, and it takes two windows of {model.window:,} to measure "
            "the error.\nGive more data, or a shorter --window."
        )
    return {name: np.split(np.vstack(each)[: count * model.window], count) for name, each in sequences.items()}


def _within_budget(indices: Array, lengths: Array, steps: float) -> Array:
    """An even spread, since data is often sorted by class or by time."""
    count = int(np.clip(len(indices) * steps / lengths[indices].sum(), 2, None))
    return indices[np.unique(np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int))]


def _extremes(model: Model, sequences: Sequences, indices: Array) -> list[int]:
    """The sequences that hold the largest and smallest value of each channel, for up to 32 channels."""
    found = []
    for port in model.inputs:
        if port.kind != "token":
            rows = [np.atleast_2d(sequences[port.name][index])[:, :: -(-port.size // 32)] for index in indices]
            found += [*np.argmax([each.max(axis=0) for each in rows], axis=0)]
            found += [*np.argmin([each.min(axis=0) for each in rows], axis=0)]
    return [int(indices[position]) for position in found]


def split(model: Model, sequences: Sequences, source: str) -> tuple[Sequences, Sequences]:
    """Return the sequences to calibrate on, and those to hold out. The same data always divides the same way."""
    _check_it_varies(sequences, source)
    sequences = _in_pieces(model, sequences)
    lengths = _lengths(model, sequences)
    if len(lengths) < 2:
        raise EdgernnError(
            f"{source} holds one short sequence. The error is measured on sequences that calibration has not seen, "
            "so it takes at least two.\nGive a few hundred if you can."
        )
    groups = np.array_split(np.arange(len(lengths)), max(len(lengths) // HELD_OUT_ONE_IN, 1))
    rng = np.random.default_rng(0)
    held = np.array([group[rng.integers(len(group))] for group in groups])
    rest = np.setdiff1d(np.arange(len(lengths)), held)
    steps = np.clip(_MOST_MULTIPLIES / max(sum(g.multiplies for g in model.graphs), 1), _ENOUGH_STEPS, _MOST_STEPS)
    chosen = _within_budget(rest, lengths, steps)
    if len(chosen) < len(rest):
        chosen = np.union1d(chosen, _extremes(model, sequences, rest)).astype(int)
    calibrating, measuring = (
        {name: [each[index] for index in part] for name, each in sequences.items()}
        for part in (chosen, _within_budget(held, lengths, steps / 2))
    )
    return calibrating, measuring
