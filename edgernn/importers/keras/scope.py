"""What the layers of one model share while they are written into a graph."""

from dataclasses import dataclass, field

from edgernn.errors import EdgernnError
from edgernn.importers.keras.release import Release
from edgernn.ir.builder import Builder, Value
from edgernn.ir.ops import MOVES
from edgernn.ir.staging import READS

MAX_CALLS = 5_000
MAX_ELEMENTS_MOVED = 1 << 25


class Blocked(Exception):
    """A layer cannot run, for a reason that is reported elsewhere."""


@dataclass
class Findings:
    """What a Keras input does not declare, and only its use shows. A new finding means another pass."""

    vocabularies: dict[str, int] = field(default_factory=dict)  # the inputs that are tokens
    sequences: set[str] = field(default_factory=set)  # inputs with one axis, which turns out to be time
    joined: set[tuple[str, str]] = field(default_factory=set)  # time axes that must step together
    cannot_stream: bool = False


@dataclass
class Effort:
    """Bounds the time that any file can take. Nested models can ask for exponentially many calls."""

    calls: int = 0
    elements: int = 0

    @property
    def is_spent(self) -> bool:
        return self.calls > MAX_CALLS or self.elements > MAX_ELEMENTS_MOVED

    def spend(self, calls: int = 0, elements: int = 0) -> None:
        self.calls += calls
        self.elements += elements
        if self.is_spent:
            raise Blocked


@dataclass
class Scope:
    release: Release
    steps: int | None  # the length to assume where the model has none
    findings: Findings
    g: Builder = field(default_factory=Builder)
    obstacles: list[str] = field(default_factory=list)
    parameters: dict[int, tuple[str, int]] = field(default_factory=dict)  # by the identity of the array
    stateful: set[str] = field(default_factory=set)  # layers that keep their state between calls
    collecting: set[str] = field(default_factory=set)  # layers that take a whole sequence as one vector
    exact_axes: set[str] = field(default_factory=set)  # time axes on which a layer is right for one length alone
    bounded_axes: set[str] = field(default_factory=set)  # and those on which it is right up to that length
    other_floats: bool = False  # some tensor so far is in floats of 16 or 64 bits
    effort: Effort = field(default_factory=Effort)

    def longest(self) -> int:
        if self.steps is None:
            raise EdgernnError("it needs to know the number of steps, and the model takes any: give it with --window")
        return self.steps

    def input_behind(self, value: Value) -> str | None:
        """The input whose elements these are, if nothing has been computed from them."""
        node = self.g.draft.nodes[value.index]
        while len(node.inputs) == 1 and (node.op in MOVES or node.op in READS):
            node = self.g.draft.nodes[node.inputs[0]]
        return node["name"] if node.op == "input" else None

    def is_token(self, value: Value) -> bool:
        return self.input_behind(value) in self.findings.vocabularies
