"""Sequences for a given model, from anything that `train` takes: what `export` calibrates on and `verify` checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.data import examples
from edgernn.data.arrays import LENGTHS, Arrays, holds_arrays, read_labels
from edgernn.data.language_samples import read_for_card
from edgernn.data.recordings import Dataset, Recording, fill_leading, listing
from edgernn.data.roles import Roles
from edgernn.data.rows import roles_for_width
from edgernn.data.sound import LOUDEST
from edgernn.data.sources import Side, array_name, table_files
from edgernn.data.tables import first_rows, read_tables
from edgernn.errors import EdgernnError
from edgernn.ir.model import Model, Port

CALIBRATION_MARK = "made_by_edgernn"


@dataclass
class Samples:
    """By input, one array for each sequence: [steps, size], or [size] without time. Tokens are int64."""

    inputs: dict[str, list[np.ndarray]]
    targets: list[Any] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))


def read_samples(source: Any, model: Model, part: Side) -> Samples:
    """`part` chooses where the source has both, as a .npz file may. Long recordings are cut to the model's window."""
    if holds_arrays(source):
        return _from_arrays(Arrays(source), model, part)
    if model.card.audio or model.card.text:
        sequences, targets = read_for_card(Path(source), model.card, part)
        return Samples(dict(zip((port.name for port in model.inputs), sequences, strict=True)), targets)
    return _from_tables(Path(source), model, part)


def step_width(source: Any) -> int | None:
    """The values in one step of an array of sequences, for a model whose file leaves that open."""
    if not holds_arrays(source):
        return None
    arrays = Arrays(source)
    name = next((name for name in ("x", "x_train") if name in arrays), next(iter(arrays), None))
    if name is None:
        return None
    arrays.inputs = list(arrays)  # end to end or not, a step has the same width
    values = arrays.numbers(name)
    return int(np.size(values[0][0] if np.ndim(values[0]) > 1 else values[0]))


def save_samples(path: Path, inputs: Mapping[str, Sequence[np.ndarray]]) -> None:
    """Write a calibration sample. Sequences of different lengths go end to end, with their lengths beside them."""
    arrays: dict[str, Any] = {CALIBRATION_MARK: np.array(True)}
    for name, sequences in inputs.items():
        if len({len(one) for one in sequences}) == 1:
            arrays[name] = np.array(sequences)
        else:
            arrays[name] = np.concatenate(sequences)
            arrays[name + LENGTHS] = np.array([len(one) for one in sequences])
    np.savez_compressed(path, **arrays)


def _input_names(arrays: Arrays, model: Model, part: Side) -> list[str]:
    if len(model.inputs) > 1:
        arrays.inputs = [port.name for port in model.inputs]
        return [arrays.first_of(name, f"{name}_{part}") for name in arrays.inputs]
    name = model.inputs[0].name
    return [name if name in arrays else next(iter(arrays)) if len(arrays) == 1 else array_name(arrays, part)]


def whole_sequences(arrays: Arrays, model: Model, part: Side) -> Samples:
    """The inputs as they were saved: uncut, and without their truth."""
    names = _input_names(arrays, model, part)
    inputs = {port.name: _sequences(arrays, name, port) for port, name in zip(model.inputs, names, strict=True)}
    if len({len(sequences) for sequences in inputs.values()}) > 1:
        counts = listing([f"{name} {len(sequences):,}" for name, sequences in inputs.items()])
        raise EdgernnError(f"{arrays.source}: each input needs the same number of sequences, but has {counts}.")
    timed = [(port.timeline.axis, port.name) for port in model.inputs if port.timeline]
    for (axis, name), (other_axis, other) in combinations(timed, 2):
        if axis == other_axis and [*map(len, inputs[name])] != [*map(len, inputs[other])]:
            raise EdgernnError(f"{arrays.source}: {name} and {other} step together, but their lengths differ.")
    return Samples(inputs)


def _from_arrays(arrays: Arrays, model: Model, part: Side) -> Samples:
    inputs, port = whole_sequences(arrays, model, part).inputs, model.inputs[0]
    name, sequences = _input_names(arrays, model, part)[0], inputs[port.name]
    if len(inputs) > 1:
        twin = "x" + name.removeprefix(port.name)  # `y` goes with `speed`, and `y_test` with `speed_test`
        return Samples(inputs, None if model.card.text else _targets(arrays, twin, sequences, model))
    targets = _targets(arrays, name, sequences, model)
    # A clip of sound or a sentence is one example, however long it is.
    window = None if model.card.audio or model.card.text or not port.timeline else model.window
    if window and max(map(len, sequences)) > window:
        recordings = [
            _recording(x, targets[index] if targets else None, model.card) for index, x in enumerate(sequences)
        ]
        return _cut(recordings, model, arrays.source)
    return _checked(sequences, targets, model, arrays.source)


def _recording(x: np.ndarray, y: np.ndarray | None, card: Card) -> Recording:
    """A long sequence, with the truth that still applies once it is cut."""
    if card.task == "forecast":
        if y is not None or not set(card.targets) <= set(card.features):
            return Recording(x)
        return Recording(x, x[:, [card.features.index(name) for name in card.targets]] if card.targets else x)
    return Recording(x, y if y is not None and y.shape[:1] in ((), (len(x),)) else None)


def _sequences(arrays: Arrays, name: str, port: Port) -> list[np.ndarray]:
    value = arrays.numbers(name)
    step = port.shape or (port.size,)
    if port.rate and np.ndim(value[0]) < 2 and np.shape(value[0]) != step:  # plain samples: one clip, or a clip a row
        clips = value if np.ndim(value[0]) else [value]
        value = [np.pad(clip, (0, -len(clip) % port.size)).reshape(-1, port.size) for clip in clips]
    if isinstance(value, np.ndarray) and port.timeline:
        is_one = value.ndim == 1 or (value.ndim == len(step) + 1 and _time_first(value, port).shape[1:] == step)
        value = value[None] if is_one else value
    elif isinstance(value, np.ndarray) and value.shape == step != (1,):
        value = value[None]
    sequences = []
    for one in value:
        steps = _time_first(one, port) if port.timeline else one[None]
        if steps[0].size != port.size or (port.timeline and steps.ndim == 1 and port.size != 1):
            shape = value.shape if isinstance(value, np.ndarray) else one.shape
            wanted = f"[sequences, {'steps, ' if port.timeline else ''}{port.size}]"
            raise EdgernnError(
                f"{arrays.source}: {name} has the shape {shape}, which is the wrong width: "
                f"the model's input {port.name!r} takes {port.size} features, as {wanted}."
            )
        sequences.append(_typed(steps.reshape((-1, port.size) if port.timeline else port.size), port, arrays.source))
    return sequences


def _time_first(sequence: np.ndarray, port: Port) -> np.ndarray:
    return np.moveaxis(sequence, port.time_axis, 0) if 0 < port.time_axis < sequence.ndim else sequence


def _typed(values: np.ndarray, port: Port, source: str) -> np.ndarray:
    if port.rate and values.dtype.kind in "iu":
        values = values.astype(np.float32) / 32768
    if port.rate and np.abs(values).max() > LOUDEST:
        raise EdgernnError(f"{source} is not sound as the model takes it: counts of 16-bit PCM, or floats in [-1, 1).")
    if port.kind != "token":
        return values.astype(np.float32, copy=False)
    wrong = (values != np.round(values)) | (values < 0) | (values >= (port.vocabulary or np.inf))
    if wrong.any():
        raise EdgernnError(
            f"{source} holds {values[wrong][0]:g}, which is outside the vocabulary: "
            f"the model's input {port.name!r} takes whole numbers from 0 and below {port.vocabulary}."
        )
    return values.astype(np.int64)


def _targets(arrays: Arrays, name: str, sequences: list[np.ndarray], model: Model) -> list[Any] | None:
    """Beside a plain `x`, a `y` of fractions is taken to be some model's output, not the truth."""
    key = "target" if "target" in arrays else "y" + name.removeprefix("x")
    if key not in arrays or key == name or key in arrays.inputs:
        return None
    y, card = arrays[key], model.card
    if not isinstance(y, list | tuple) and np.ndim(y) == 0:
        raise EdgernnError(f"{arrays.source}: {key} must have an entry for each sequence, but is one value.")
    if len(sequences) == 1 and len(y) == len(sequences[0]) > 1:
        y = [y]
    if (
        key == "y"
        and card.task != "forecast"
        and any(one.dtype.kind == "f" and np.any(one % 1) for one in map(np.asarray, y[:10]))
    ):
        return None
    if len(y) != len(sequences):
        raise EdgernnError(f"{arrays.source}: {name} has {len(sequences):,} sequences, but {key} has {len(y):,}.")
    if not card.labels and np.asarray(y[0]).dtype.kind in "biuf":
        if any(np.isinf(one).any() for one in y):
            raise EdgernnError(f"{arrays.source}: {key} holds infinity. A missing target is NaN.")
        return [np.asarray(one) for one in y]
    # A model from elsewhere has no names for its outputs, but `classes` may give them.
    known = card.labels or np.ravel(arrays.get("classes", [])).astype(str).tolist()
    if not known:
        return None
    each_step = card.task == "tag" if card.labels else np.ndim(y[0]) > 0 and np.size(y[0]) > 1
    classes, labels = read_labels(arrays, key, y, [len(one) for one in sequences] if each_step else None)
    recordings = [Recording(x, label) for x, label in zip(sequences, labels, strict=True)]
    return [one.y for one in Dataset(arrays.source, recordings, classes).relabel(known).recordings]


def _from_tables(source: Path, model: Model, part: Side) -> Samples:
    card, port = model.card, model.inputs[0]
    if len(model.inputs) > 1 or not port.timeline:
        names = listing([port.name for port in model.inputs])
        raise EdgernnError(f"{source} is a table, but this model needs a .npz file with the arrays {names}.")
    files = table_files(source, part)
    if (roles := Roles.from_card(card)) is None:
        roles = roles_for_width(*first_rows(next(iter(files))), port.size)
    labelled = bool(card.labels) and not roles.targets and all(files.values())
    dataset = read_tables(source, files if labelled else dict.fromkeys(files), roles, card.task, bool(card.table))
    if card.table:
        fill_leading(dataset.recordings, card.table["fill"])
    recordings = dataset.relabel(card.labels).recordings if card.labels else dataset.recordings
    has_truth = (card.labels or card.task == "forecast") and all(one.y is not None and one.y.size for one in recordings)
    typed = [Recording(_typed(one.x, port, str(source)), one.y if has_truth else None) for one in recordings]
    return _cut(typed, model, str(source))


def _cut(recordings: list[Recording], model: Model, source: str) -> Samples:
    card, window = model.card, model.window
    if card.task == "forecast" and window and card.horizon and recordings[0].y is not None:
        cut = examples.futures(recordings, window, card.horizon)
        if cut.inputs:
            return _checked(cut.inputs, list(cut.targets), model, source)
        recordings = [Recording(one.x) for one in recordings]
    if card.task == "classify":
        recordings = examples.labelled_stretches(recordings)
    if window:
        recordings = examples.windows(recordings, window, window, keep_short=model.steps is None)
    if not recordings:
        raise EdgernnError(f"{source} has no stretch of {window} steps, which is the model's window.")
    cut = examples.whole(recordings)
    return _checked(cut.inputs, list(cut.targets) or None, model, source)


def _checked(sequences: list[np.ndarray], targets: list[Any] | None, model: Model, source: str) -> Samples:
    port = model.inputs[0]
    if port.timeline and (shortest := min(map(len, sequences))) < (fewest := model.fewest_steps[port.timeline.axis]):
        raise EdgernnError(f"{source} has a sequence of {shortest} steps, but the model needs at least {fewest}.")
    return Samples({port.name: sequences}, targets)
