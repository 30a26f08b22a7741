"""The points of the report's two plots. Neither is in time order, so no recording can be read back from them."""

from dataclasses import dataclass, replace

import numpy as np

from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences, run
from edgernn.ir.model import Model

_PAIRS, _STEPS = 300, 100


@dataclass(frozen=True)
class Accuracy:
    pairs: Array  # [points, 2]: the source model's output and the C's, sorted by the first
    over_time: Array  # [points, 2]: a step, and the relative error up to it since the last point; may be empty


def _at_every_step(model: Model) -> Model:
    """A model that streams has an output at each step, even where its source returns only the last."""
    if not model.streams:
        return model
    (stage,), (graph,) = model.stages, model.graphs
    clock = graph.nodes[graph.outputs[model.outputs[0].name]].clock
    time = stage.timeline and replace(stage.timeline, first=clock.first, period=clock.period)
    outputs = [replace(port, timeline=time) for port in model.outputs]
    return replace(model, outputs=outputs, stages=[replace(stage, writes=dict.fromkeys(stage.writes, time))])


def measure(source: Model, integer: Model, sequences: Sequences) -> Accuracy:
    """On the first output."""
    source, name = _at_every_step(source), source.outputs[0].name
    expected, got = run(source, sequences)[name], run(_at_every_step(integer), sequences)[name]
    exact, rounded = np.vstack(expected), np.vstack(got)
    ranks = np.argsort(exact, axis=None, kind="stable")[np.linspace(0, exact.size - 1, _PAIRS).astype(int)]
    pairs = np.stack([exact.flat[ranks], rounded.flat[ranks]], axis=1)
    if not source.outputs[0].timeline:
        return Accuracy(pairs, np.empty((0, 2)))
    steps = np.concatenate([np.arange(len(each)) for each in expected])
    width = steps.max() // _STEPS + 1
    squares = np.bincount(steps // width, ((rounded - exact) ** 2).mean(axis=1)) / np.bincount(steps // width)
    ends = np.minimum(np.arange(1, len(squares) + 1) * width, steps.max() + 1)
    return Accuracy(pairs, np.stack([ends, np.sqrt(squares) / (exact.std() or 1)], axis=1))
