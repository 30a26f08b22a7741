"""The sequences on which an integer model is judged."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences, run
from edgernn.ir.model import Model, Port
from edgernn.passes.calibrate import long_rollouts
from edgernn.passes.error import output_error, relative_error

_PROBE_STEPS = 8192
_DOUBTFUL_SEQUENCES, _DOUBTFUL_STEPS, _DOUBTFUL_MULTIPLIES = 384, 32_768, 4e9


class Errors(NamedTuple):
    plain: float  # as reported
    # In the output's counts and about each channel's own mean, so that a large channel or offset hides nothing.
    by_channel: float


def ends_in_probabilities(model: Model) -> bool:
    names = {port.name for port in model.outputs}
    ends = [graph.nodes[index] for graph in model.graphs for name, index in graph.outputs.items() if name in names]
    return any(node.op in ("softmax", "sigmoid") for node in ends)


def _between(port: Port, a: Array, b: Array, share: float, blend: bool) -> Array:
    """Mostly `a`, with a share of `b` blended in or spliced on. It has the length of `a`."""
    if port.timeline:
        b = np.resize(b, a.shape)
    if blend and port.kind == "real":
        return (a + np.float32(share) * (b - a)).astype(np.float32)
    cut = len(a) - round(share * len(a))
    return np.vstack([a[:cut], b[cut:]]) if port.timeline else a


@dataclass
class HeldOut:
    """Sequences that calibration did not see, and what the source model makes of them."""

    source: Model
    inputs: Sequences

    def __len__(self) -> int:
        return len(self.inputs[self.source.inputs[0].name])

    @property
    def steps(self) -> int:
        return max(sum(len(np.atleast_2d(each)) for each in sequences) for sequences in self.inputs.values())

    @cached_property
    def expected(self) -> Sequences:
        return run(self.source, self.inputs)

    def every(self, stride: int) -> "HeldOut":
        part = HeldOut(self.source, {name: each[::stride] for name, each in self.inputs.items()})
        if "expected" in vars(self):
            part.expected = {name: each[::stride] for name, each in self.expected.items()}
        return part

    @cached_property
    def probe(self) -> "HeldOut":
        """An even spread of a few of them, for measurements that are repeated."""
        stride = -(-self.steps // _PROBE_STEPS)
        return self if stride == 1 else self.every(stride)

    @cached_property
    def doubtful(self) -> "HeldOut | None":
        """For a classifier, sequences that lie between two of these.

        Calibration data is mostly training data, on which a classifier is sure, and a sure answer hides any
        rounding. On new people and places it is not, and its error there can be ten times as large.
        """
        if len(self) < 2 or not ends_in_probabilities(self.source):
            return None
        rng, multiplies = np.random.default_rng(0), sum(graph.multiplies for graph in self.source.graphs)
        steps = min(_DOUBTFUL_STEPS, _DOUBTFUL_MULTIPLIES / (multiplies + 1))
        count = int(np.clip(steps * len(self) / self.steps, 2, _DOUBTFUL_SEQUENCES))
        mixed: dict[str, list[Array]] = {name: [] for name in self.inputs}
        for _ in range(count):
            (a, b), share, blend = rng.choice(len(self), 2, replace=False), rng.uniform(0, 0.6), rng.random() < 0.5
            for port in self.source.inputs:
                sequences = self.inputs[port.name]
                mixed[port.name].append(_between(port, sequences[a], sequences[b], share, blend))
        return HeldOut(self.source, mixed)

    @cached_property
    def endless(self) -> "HeldOut | None":
        """For a model without a window, these end to end. Errors that are small at first can build up."""
        joined = (inputs := long_rollouts(self.source, self.inputs)) and HeldOut(self.source, inputs)
        if not joined or not all(np.isfinite(np.vstack(each)).all() for each in joined.expected.values()):
            return None
        return joined

    @property
    def hardest(self) -> "HeldOut":
        """A few sequences on which a loss of precision shows most."""
        return self.endless or (self.probe.doubtful or self).probe

    def judge(self, model: Model, outputs: Sequences) -> Errors:
        """`model` is the integer model whose ports say what a count is."""

        def by_channel(port: Port) -> float:
            got, expected = np.vstack(outputs[port.name]), np.vstack(self.expected[port.name])
            mean = expected.mean(axis=0, dtype=np.float64) * (len(expected) > 1)
            return relative_error((got - mean) / np.array(port.scale), (expected - mean) / np.array(port.scale))

        return Errors(output_error(outputs, self.expected), max(map(by_channel, model.outputs)))

    def errors(self, model: Model) -> Errors:
        return self.judge(model, run(model, self.inputs))

    def error(self, model: Model) -> float:
        return self.errors(model).plain
