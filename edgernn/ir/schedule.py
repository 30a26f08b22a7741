"""Time, which lies outside the graphs: which stage steps over what, and the driver that does it.

This module needs only NumPy, so that a wrapper which runs without edgernn can carry it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """Steps `first`, `first + period`, ... of an axis: an input's steps, or a fixed `count` of them."""

    axis: str = "time"
    first: int = 0
    period: int = 1
    count: int | None = None

    def length(self, steps: Any) -> Any:
        """How many steps this has when its axis has `steps`, an integer or an array of them."""
        return np.maximum(((self.count or steps) - self.first + self.period - 1) // self.period, 0)


def rows_on(timeline: Timeline | None, steps: int) -> int:
    """Of a tensor on this timeline, when its axis has `steps`."""
    return int(timeline.length(steps)) if timeline else 1


@dataclass(frozen=True)
class Read:
    """What a stage's input takes from a tensor at step `t`. Rows outside the tensor read as zeros."""

    tensor: str
    # row: row t + offset.  reverse: row t from the end.  fixed: the tensor, which has no time.
    # whole: its first `rows` rows as one vector.
    mode: Literal["row", "reverse", "fixed", "whole"]
    offset: int = 0
    rows: int = 0


@dataclass(frozen=True)
class Stage:
    """One graph, stepped from a fresh state over a timeline, or once if it has none."""

    timeline: Timeline | None
    reads: dict[str, Read]  # by the graph's input name
    # By the graph's output name, which names a tensor too: a row for each step on which the output's clock
    # fires, or, where the timeline is None, only the last of them.
    writes: dict[str, Timeline | None]


@dataclass
class Tensor:
    """A batch of sequences `[batch, rows, size]`, zero past their lengths, or of vectors `[batch, size]`."""

    values: Any
    lengths: Any = None


# Takes a batch of inputs and says which of the batch have not ended; returns the outputs whose clocks fired.
Step = Callable[[dict[str, Any], Any], Mapping[str, Any]]


def _rows_to_read(read: Read, tensor: Tensor, steps: int) -> Any:
    """The input at every step, as `[batch, steps, size]`."""
    values = tensor.values
    if read.mode == "whole":
        kept = values[:, : read.rows]
        values = np.pad(kept, ((0, 0), (0, read.rows - kept.shape[1]), (0, 0))).reshape(len(values), -1)
    if read.mode in ("whole", "fixed"):
        return np.broadcast_to(values[:, None], (len(values), steps, values.shape[1]))
    if read.mode == "row" and not read.offset and values.shape[1] == steps:
        return values
    lengths, step = tensor.lengths[:, None], np.arange(steps)[None]
    rows = lengths - 1 - step if read.mode == "reverse" else step + read.offset
    inside = (rows >= 0) & (rows < lengths)
    return values[np.arange(len(values))[:, None], np.where(inside, rows, 0)] * inside[..., None]


def run_stage(stage: Stage, step: Step, tensors: dict[str, Tensor], axes: Mapping[str, Any]) -> None:
    """Step one stage over a batch and add what it writes to `tensors`. `axes` has each sequence's length."""
    batch = len(next(iter(tensors.values())).values)

    def lengths_of(timeline: Timeline | None) -> Any:
        return np.broadcast_to(timeline.length(axes.get(timeline.axis)) if timeline else 1, batch)

    lengths = lengths_of(stage.timeline)
    steps = int(lengths.max())
    feeds = {name: _rows_to_read(read, tensors[read.tensor], steps) for name, read in stage.reads.items()}
    rows: dict[str, list[Any]] = {name: [] for name, timeline in stage.writes.items() if timeline}
    for t in range(steps):
        alive = t < lengths
        for name, value in step({name: feed[:, t] for name, feed in feeds.items()}, alive).items():
            if name in rows:
                rows[name].append(value if alive.all() else np.where(alive[:, None], value, 0))
            else:
                held = tensors.get(name)
                tensors[name] = Tensor(value if held is None else np.where(alive[:, None], value, held.values))
    for name, values in rows.items():
        tensors[name] = Tensor(np.stack(values, axis=1), lengths_of(stage.writes[name]))


def run_stages(
    stages: Iterable[Stage], steps: Iterable[Step], inputs: Mapping[str, Tensor], axes: Mapping[str, Any]
) -> dict[str, Tensor]:
    """Run every stage, each with a fresh `Step`, and return all tensors. Every clock must fire at least once."""
    tensors = dict(inputs)
    for stage, step in zip(stages, steps, strict=True):
        run_stage(stage, step, tensors, axes)
    return tensors
