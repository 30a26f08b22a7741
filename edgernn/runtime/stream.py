"""What every back end offers: step, reset, run and windows, in the source model's units and shapes.

The Raspberry Pi wrapper carries this module, so it needs only NumPy and plain descriptions of the ports.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.data.sound import read_clip
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.model import Port
from edgernn.ir.schedule import Stage, Step, Tensor, run_stages
from edgernn.runtime.language import TextVerbs

_ONE = np.ones(1, bool)


@dataclass(frozen=True)
class Signature:
    """All that a stream must know of its model."""

    inputs: list[Port]
    outputs: list[Port]
    stages: list[Stage]
    stream_obstacle: str | None
    fewest_steps: dict[str, int]  # by axis
    most_steps: int | None  # set if the arithmetic itself has room for no more, as attention's has
    window: int | None
    hop: int | None
    labels: list[str]
    card: Card = field(default_factory=Card)


def _numbers(port: Port, values: Any) -> Array:
    try:
        array: Array = np.asarray(values, np.float64 if port.kind == "token" else np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise EdgernnError(f'input "{port.name}" must be numbers: {error}') from None
    if port.rate and np.asarray(values).dtype.kind in "iu":
        if np.abs(array).max(initial=0) > 32768:
            raise EdgernnError(f'input "{port.name}" takes counts of 16-bit PCM, or floats in [-1, 1).')
        return array / np.float32(32768)
    if port.kind != "token":
        return array
    wrong = ~((array == np.floor(array)) & (array >= 0) & (array < (port.vocabulary or 2**31)))
    if wrong.any():
        raise EdgernnError(
            f'input "{port.name}" holds {array[wrong].flat[0]:g}, and its tokens are whole numbers '
            f"from 0 to {(port.vocabulary or 2**31) - 1}."
        )
    return array.astype(np.int64)


def as_sample(port: Port, values: Any) -> Array:
    """One step's values as `[size]`."""
    array = _numbers(port, values)
    if array.size != port.size:
        raise EdgernnError(f'input "{port.name}" takes {port.size} values a step, and got shape {array.shape}.')
    return array.reshape(-1)


def as_sequence(port: Port, values: Any) -> Array:
    """A whole sequence, laid out as the source model takes it less the batch axis, as `[steps, size]`."""
    if port.rate and isinstance(values, (str, PathLike)):
        values = read_clip(values, port.rate, str(values))
    array = _numbers(port, values)
    if port.rate and array.ndim == 1:
        array = np.pad(array, (0, -len(array) % port.size)).reshape(-1, port.size)
    if 0 < port.time_axis < array.ndim:
        array = np.moveaxis(array, port.time_axis, 0)
    if not array.ndim or math.prod(array.shape[1:]) != port.size:
        raise EdgernnError(
            f'input "{port.name}" takes one sequence of {port.size} values a step, with no batch axis, '
            f"and got shape {np.shape(values)}."
        )
    return array.reshape(len(array), port.size)


class Stream(TextVerbs, ABC):
    """A back end supplies `reset`, `_step` and `_run`, on checked arrays by port name."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.labels, self.window, self.hop = signature.labels, signature.window, signature.hop

    @abstractmethod
    def reset(self) -> None:
        """Return `step` to the state before the first sample."""

    @abstractmethod
    def _step(self, inputs: dict[str, Array]) -> Mapping[str, Array] | None:
        """From `[size]` to float32 `[size]`, or None if this step has no output."""

    @abstractmethod
    def _run(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        """From a fresh state, leaving `step`'s alone. Ports with a timeline are `[steps, size]`, others `[size]`."""

    def step(self, x: Any) -> Any:
        """One sample in, that step's output out: None on the steps that a model which strides or pools skips."""
        if self.signature.stream_obstacle:
            raise EdgernnError(f"{self.signature.stream_obstacle}.\nCall run(sequence), or use windows().")
        outputs = self._step({port.name: as_sample(port, values) for port, values in self._by_port(x)})
        return None if outputs is None else self._shaped(outputs)

    def run(self, sequence: Any) -> Any:
        """From a fresh state: what the source model returns, less its batch axis.

        A model that was trained on text also takes a string, and one trained on sound its samples or a file's path.
        """
        if isinstance(sequence, str) and self.signature.card.text:
            sequence = self._tokenizers[0].encode_sentence(sequence)
        given = self._by_port(sequence)
        inputs = {port.name: (as_sequence if port.timeline else as_sample)(port, values) for port, values in given}
        return self._shaped(self.run_flat(inputs))

    def run_flat(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        """`run` on arrays by port name, with time first and each step flat."""
        for axis, fewest in self.signature.fewest_steps.items():
            ports = [port for port in self.signature.inputs if port.timeline and port.timeline.axis == axis]
            lengths = sorted({len(inputs[port.name]) for port in ports})
            if len(lengths) > 1:
                raise EdgernnError(f"inputs that step together have different lengths: {lengths}.")
            most = self.signature.most_steps
            if lengths[0] < fewest or (most and lengths[0] > most):
                allowed = str(most) if most == fewest else f"{fewest} to {most}" if most else f"at least {fewest}"
                raise EdgernnError(f'input "{ports[0].name}" has {lengths[0]} steps, and the model takes {allowed}.')
        return self._run(inputs)

    def windows(self, window: int | None = None, hop: int | None = None) -> "Windows":
        """The way to run a model that was trained on windows over an endless stream."""
        if not (length := window or self.window):
            raise EdgernnError("this model has no window. Give one, or call step().")
        return Windows(self, length, hop or (self.hop if length == self.window else None) or length)

    def _by_port(self, given: Any) -> list[tuple[Port, Any]]:
        ports = self.signature.inputs
        if not isinstance(given, Mapping) and len(ports) == 1:
            return [(ports[0], given)]
        if not isinstance(given, Mapping) or set(given) != {port.name for port in ports}:
            raise EdgernnError(f"this model takes a dict with the keys {[port.name for port in ports]}.")
        return [(port, given[port.name]) for port in ports]

    def _shaped(self, outputs: Mapping[str, Array]) -> Any:
        results = {}
        for port in self.signature.outputs:
            flat = outputs[port.name]
            values = flat if port.shape is None else flat.reshape(flat.shape[:-1] + port.shape)
            results[port.name] = np.moveaxis(values, 0, port.time_axis) if port.time_axis and flat.ndim > 1 else values
        return results if len(results) > 1 else results.popitem()[1]


class Windows:
    """Takes samples one at a time, and runs each window from a fresh state when it ends, as the C's `window_step`."""

    def __init__(self, stream: Stream, window: int, hop: int) -> None:
        if not all(isinstance(steps, (int, np.integer)) and steps > 0 for steps in (window, hop)):
            raise EdgernnError(f"a window and its hop are numbers of steps above zero, and got {window} and {hop}.")
        self.stream, self.window, self.hop = stream, int(window), int(hop)
        self.reset()

    def reset(self) -> None:
        self._samples: deque[dict[str, Array]] = deque(maxlen=self.window)
        self._until_end = self.window

    def step(self, x: Any) -> Any:
        """None until a window ends, and then its output: its last step's, if a model that streams has one a step."""
        stream, signature = self.stream, self.stream.signature
        self._samples.append({port.name: as_sample(port, values).copy() for port, values in stream._by_port(x)})
        self._until_end -= 1
        if self._until_end:
            return None
        self._until_end = self.hop
        rows = {port: np.array([sample[port.name] for sample in self._samples]) for port in signature.inputs}
        outputs = stream.run_flat({port.name: each if port.timeline else each[-1] for port, each in rows.items()})
        if not signature.stream_obstacle:
            outputs = {name: np.atleast_2d(values)[-1] for name, values in outputs.items()}
        return stream._shaped(outputs)


class StagedStream(Stream):
    """Runs step functions under the model's schedule. `fresh_steps` makes one for each stage, at its initial state.

    They take and yield the ports' integers if `integers` is set, and otherwise the source model's units.
    """

    def __init__(self, signature: Signature, fresh_steps: Callable[[], list[Step]], integers: bool = False) -> None:
        super().__init__(signature)
        self._fresh_steps, self._integers = fresh_steps, integers
        self.reset()

    def reset(self) -> None:
        self._stepping = self._fresh_steps()[0]

    def _entering(self, inputs: dict[str, Array]) -> dict[str, Array]:
        return {
            port.name: (port.to_integers(inputs[port.name]) if self._integers else inputs[port.name])[None]
            for port in self.signature.inputs
        }

    def _leaving(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        return {
            port.name: port.to_real(outputs[port.name][0]) if self._integers else np.array(outputs[port.name][0], "f4")
            for port in self.signature.outputs
        }

    def _step(self, inputs: dict[str, Array]) -> Mapping[str, Array] | None:
        outputs = self._stepping(self._entering(inputs), _ONE)
        return self._leaving(outputs) if outputs else None

    def _run(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        tensors, axes = {name: Tensor(values) for name, values in self._entering(inputs).items()}, {}
        for port in self.signature.inputs:
            if port.timeline:
                axes[port.timeline.axis] = tensors[port.name].lengths = np.array([len(inputs[port.name])])
        results = run_stages(self.signature.stages, self._fresh_steps(), tensors, axes)
        return self._leaving({name: tensor.values for name, tensor in results.items()})
