"""One step of a network. The float and the integer form share this structure; `verify.py` states its rules."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Clock:
    """The steps on which a node runs: `first`, `first + period`, and so on. Strides and pooling are clocks."""

    first: int = 0
    period: int = 1

    def fires(self, step: int) -> bool:
        return step >= self.first and (step - self.first) % self.period == 0

    def covers(self, other: "Clock") -> bool:
        """Whether this clock fires whenever the other does."""
        return self.fires(other.first) and other.period % self.period == 0


EVERY_STEP = Clock()


@dataclass(frozen=True)
class Format:
    """How an integer value `q` stands for the number `q * 2**-exponent`."""

    exponent: int
    # Proved for every input, before the operator saturates. If both fit 16 bits, saturation can be left out.
    low: int
    high: int

    @property
    def saturates(self) -> bool:
        return self.low < -32768 or self.high > 32767


@dataclass(frozen=True, eq=False)
class Node:
    """An operator and the vector that it yields. Other nodes name it by its index in the graph."""

    op: str
    inputs: tuple[int, ...]
    size: int
    attrs: dict[str, Any] = field(default_factory=dict)
    layer: str = ""  # the source model's layer, for comments, profiles and errors; it is the user's text
    clock: Clock = EVERY_STEP
    format: Format | None = None  # in integer graphs, for everything but tokens

    def __getitem__(self, attr: str) -> Any:
        return self.attrs[attr]

    @property
    def is_gate(self) -> bool:
        """Whether this node of a float graph stays within [0, 1]."""
        return self.op == "sigmoid" or (self.op == "clip" and self["low"] >= 0 and self["high"] <= 1)


@dataclass
class Graph:
    """Nodes in an order in which they can run. States take their updates together, when the step ends."""

    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, int] = field(default_factory=dict)
    updates: dict[int, int] = field(default_factory=dict)  # state -> its next value, taken when its clock fires

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def find(self, op: str) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.op == op]

    @property
    def inputs(self) -> dict[str, int]:
        return {self.nodes[index]["name"]: index for index in self.find("input")}

    @property
    def is_integer(self) -> bool:
        return any(node.format for node in self.nodes)

    def consumers(self) -> list[list[int]]:
        users: list[list[int]] = [[] for _ in self.nodes]
        for index, node in enumerate(self.nodes):
            for source in dict.fromkeys(node.inputs):
                users[source].append(index)
        return users

    def needed_for(self, targets: Iterable[int]) -> set[int]:
        """The nodes that one step must run to yield these."""
        needed = set(targets)
        for index in reversed(range(len(self.nodes))):
            if index in needed:
                needed.update(self.nodes[index].inputs)
        return needed

    def delayed_value(self, state: int) -> int | None:
        """The value whose last few steps this state holds, if it is a delay line as `Builder.window` makes them."""
        update = self.nodes[self.updates[state]]
        if update.op != "slice":
            return None
        line = self.nodes[update.inputs[0]]
        if line.op == "concat" and len(line.inputs) == 2 and line.inputs[0] == state:
            entering = line.inputs[1]
            if update["start"] == self.nodes[entering].size and update.size % update["start"] == 0:
                return entering
        return None

    @property
    def multiplies(self) -> float:
        """Multiplies in the matrix products of an average step."""
        return sum(self.multiplies_of(node) / node.clock.period for node in self.nodes)

    def multiplies_of(self, node: Node) -> int:
        if node.op == "linear":
            return int(np.size(node["weights"]))
        return self.nodes[node.inputs[0]].size if node.op == "matvec" else 0
