"""A whole network: its ports, and the step graphs with the schedule that joins them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edgernn.card import Card
from edgernn.ir.graph import Array, Graph
from edgernn.ir.schedule import Stage, Timeline


@dataclass(frozen=True)
class Port:
    """An input or output. Its name is also the name of its tensor in the schedule."""

    name: str
    size: int
    timeline: Timeline | None  # None: one vector for a whole sequence
    kind: Literal["real", "token", "count"] = "real"  # a count is a whole number up to 32767, such as a length
    vocabulary: int | None = None
    shape: tuple[int, ...] | None = None  # of one step in the source model, less its batch axis; None for (size,)
    time_axis: int = 0  # where the source model has time among those axes
    # For each channel, real = integer * scale + offset. Every port of an integer model has them, tokens apart.
    # An input of a float model has a scale only if its integers have a fixed meaning, as PCM does.
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    rate: int | None = None  # samples a second, if each step is a block of PCM
    padding: float | None = None  # the value of masked steps, which has its integer to itself

    def to_integers(self, values: Array) -> Array:
        """Round half away from zero and saturate, with NaN as zero: in float32, exactly as the C does."""
        if self.kind == "token":
            return np.asarray(values).astype(np.int64)
        integers = self._nearest(values)
        if self.padding is None:
            return integers
        taken = self._nearest(np.full(self.size, self.padding))
        clashes = (integers == taken) & (np.asarray(values, np.float32) != np.float32(self.padding))
        return np.where(clashes, np.where(taken > 0, taken - 1, taken + 1), integers)

    def _nearest(self, values: Array) -> Array:
        gain = (1 / np.array(self.scale, np.float64)).astype(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (np.asarray(values, np.float32) - np.array(self.offset, np.float32)) * gain
        scaled = np.clip(np.nan_to_num(scaled), -32768, 32767)
        return np.trunc(scaled + np.copysign(np.float32(0.5), scaled)).astype(np.int64)

    def to_real(self, integers: Array) -> Array:
        return integers.astype(np.float32) * np.array(self.scale, np.float32) + np.array(self.offset, np.float32)


@dataclass
class Model:
    """`graphs[i]` is the step of `stages[i]`. A model that streams has one of each."""

    inputs: list[Port]
    outputs: list[Port]
    stages: list[Stage]
    graphs: list[Graph]
    steps: int | None = None  # the length that the source was built for; None if it takes any, or is stateful
    card: Card = field(default_factory=Card)
    parameters: dict[str, int] = field(default_factory=dict)  # by layer, as the source counts them
    origin: str = ""  # what kind of file it came from, such as "Keras 2.1.4"
    stream_obstacle: str | None = None  # why it cannot step, naming the layer
    # By input axis, [fewest, most] steps of a whole sequence, where the arithmetic is right for no others (Flatten).
    step_limits: dict[str, list[int]] = field(default_factory=dict)

    @property
    def streams(self) -> bool:
        return self.stream_obstacle is None

    @property
    def is_integer(self) -> bool:
        return any(graph.is_integer for graph in self.graphs)

    @property
    def window(self) -> int | None:
        """The most steps that the state is known to be valid for."""
        return self.card.window or self.steps

    @property
    def fewest_steps(self) -> dict[str, int]:
        """For each input axis, the length below which some layer would have nothing to yield."""
        fewest = {port.timeline.axis: 1 for port in self.inputs if port.timeline}
        if not self.streams:
            fewest |= {axis: limits[0] for axis, limits in self.step_limits.items()}
        for stage, graph in zip(self.stages, self.graphs, strict=True):
            if (time := stage.timeline) and time.axis in fewest:
                latest = max(node.clock.first for node in graph.nodes)
                fewest[time.axis] = max(fewest[time.axis], time.first + latest * time.period + 1)
        return fewest
