"""Writing a network as equations. Values know their timeline, and `build` works out the stages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Node
from edgernn.ir.model import Model, Port
from edgernn.ir.ops import REAL
from edgernn.ir.schedule import Timeline
from edgernn.ir.staging import READS, Draft, split_into_stages
from edgernn.ir.verify import MAX_SIZE, verify

TIME = Timeline()
MAX_NODES = 100_000
MAX_ELEMENTS = 1 << 26  # of all nodes together


@dataclass(frozen=True, eq=False)
class Value:
    """A vector at each step of a timeline, or a single vector if it has none."""

    builder: "Builder"
    index: int
    size: int
    timeline: Timeline | None

    __array_ufunc__ = None  # so that `array * value` comes here

    def __add__(self, other: "Operand") -> "Value":
        return self.builder.elementwise("add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.builder.elementwise("sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.builder.elementwise("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        if isinstance(other, Value):
            return self.builder.elementwise("div", self, other)
        return self * (1 / np.asarray(other, np.float64))

    def __rsub__(self, other: "Operand") -> "Value":
        return self.builder.elementwise("sub", other, self)

    def __neg__(self) -> "Value":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | ArrayLike


def _floats(values: ArrayLike) -> Any:
    array = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(array).all():
        raise EdgernnError("its weights hold NaN or infinity")
    return array


class Builder:
    """Misuse that a model file can cause raises `EdgernnError` with a reason; the importer adds the layer."""

    def __init__(self) -> None:
        self.draft = Draft()
        self.ports: list[Port] = []
        self.current_layer = ""
        self.elements = 0

    @contextmanager
    def layer(self, name: str) -> Iterator[None]:
        outer, self.current_layer = self.current_layer, name
        try:
            yield
        finally:
            self.current_layer = outer

    def _add(self, op: str, inputs: Sequence[Value], size: int, timeline: Timeline | None, **attrs: Any) -> Value:
        self.elements += size
        if len(self.draft.nodes) >= MAX_NODES or self.elements > MAX_ELEMENTS:
            raise EdgernnError(f"the model needs more than {MAX_NODES:,} operators or {MAX_ELEMENTS:,} values")
        if size < 1:
            raise EdgernnError("it would yield no values")
        self.draft.nodes.append(Node(op, tuple(x.index for x in inputs), int(size), attrs, self.current_layer))
        self.draft.timelines.append(timeline)
        return Value(self, len(self.draft.nodes) - 1, int(size), timeline)

    def value(self, index: int) -> Value:
        return Value(self, int(index), self.draft.nodes[index].size, self.draft.timelines[index])

    def op(self, op: str, inputs: Sequence[Value], size: int, **attrs: Any) -> Value:
        """Any operator of `ops.py`. Inputs without a timeline are the same at every step."""
        timelines = {x.timeline for x in inputs} - {None}
        if len(timelines) > 1:
            raise EdgernnError("it joins sequences whose steps do not line up")
        sources = [self.draft.nodes[x.index] for x in inputs]
        if all(source.op == "const" for source in sources):
            with np.errstate(all="ignore"):
                return self.const(REAL[op](Node(op, (), size, attrs), *(source["value"][None] for source in sources)))
        return self._add(op, inputs, size, next(iter(timelines), None), **attrs)

    # Sources

    def input(self, port: Port) -> Value:
        self.ports.append(port)
        return self._add("input", (), port.size, port.timeline, name=port.name, token=port.kind == "token")

    def const(self, values: ArrayLike) -> Value:
        flat = _floats(values).reshape(-1)
        return self._add("const", (), flat.size, None, value=flat)

    def state(
        self,
        name: str,
        size: int,
        timeline: Timeline | None,
        initial: Operand | None = None,
        bounds: tuple[float, float] | None = None,
    ) -> Value:
        """What `update` gave it a step ago. `bounds` stands in for calibration: (0, 32767) makes an exact counter."""
        if timeline is None:
            raise EdgernnError("its input is not a sequence")
        if size > MAX_SIZE:
            raise EdgernnError(f"its state of {size:,} values is past the limit of {MAX_SIZE:,}")
        if isinstance(initial, Value) and self.draft.nodes[initial.index].op == "const":
            initial = self.draft.nodes[initial.index]["value"]
        start = np.zeros(size, np.float32)
        if initial is not None and not isinstance(initial, Value):
            start = start + _floats(initial).reshape(-1)
        extra = {"bounds": [float(bound) for bound in bounds]} if bounds else {}
        state = self._add("state", (), size, timeline, name=name, initial=start, **extra)
        if not isinstance(initial, Value):
            return state
        seeded = self.select(self.is_first(timeline), initial, state)
        self.draft.seeded[seeded.index] = state.index
        return seeded

    def update(self, state: Value, value: Value) -> Value:
        if value.size != state.size:
            raise EdgernnError(f"it puts {value.size} values into a state of {state.size}")
        self.draft.updates[self.draft.seeded.get(state.index, state.index)] = value.index
        return value

    def is_first(self, timeline: Timeline) -> Value:
        flag = self.state("first", 1, timeline, initial=1, bounds=(0, 1))
        self.update(flag, self.const(0))
        return flag

    def step_number(self, timeline: Timeline) -> Value:
        """0, 1, 2, ... as exact integers. The integer graph stops counting at 32767."""
        count = self.state("count", 1, timeline, bounds=(0, 32767))
        self.update(count, count + 1)
        return count

    # Arithmetic

    def elementwise(self, op: str, *operands: Operand, **attrs: Any) -> Value:
        """A shorter operand repeats to the length of the longest."""
        values = [x if isinstance(x, Value) else self.const(x) for x in operands]
        size = max(x.size for x in values)
        if any(size % x.size for x in values):
            raise EdgernnError(f"it combines {' and '.join(str(x.size) for x in values)} values")
        values = [x if x.size in (1, size) else self.gather(x, np.arange(size) % x.size) for x in values]
        return self.op(op, values, size, **attrs)

    def linear(self, weights: ArrayLike, x: Value, bias: ArrayLike | None = None) -> Value:
        """`weights` is `[outputs, x.size]`."""
        matrix = _floats(weights)
        offsets = _floats(np.zeros(len(matrix)) if bias is None else bias).reshape(-1)
        if matrix.shape != (len(offsets), x.size):
            raise EdgernnError(f"its weights {matrix.shape} do not fit {x.size} inputs and {len(offsets)} biases")
        return self.op("linear", [x], len(matrix), weights=matrix, bias=offsets)

    def lookup(self, table: ArrayLike, token: Value) -> Value:
        rows = _floats(table)
        return self.op("lookup", [token], rows.shape[1], table=rows)

    def matvec(self, matrix: Value, vector: Value, transposed: bool = False) -> Value:
        return self.op("matvec", [matrix, vector], matrix.size // vector.size, transposed=transposed)

    def sigmoid(self, x: Value) -> Value:
        return self.elementwise("sigmoid", x)

    def tanh(self, x: Value) -> Value:
        return self.elementwise("tanh", x)

    def function(self, name: str, x: Value) -> Value:
        return self.elementwise("function", x, name=name)

    def clip(self, x: Value, low: float = -np.inf, high: float = np.inf) -> Value:
        return self.elementwise("clip", x, low=float(low), high=float(high))

    def select(self, flag: Value, if_set: Operand, otherwise: Operand) -> Value:
        return self.elementwise("select", flag, if_set, otherwise)

    def mix(self, share: Value, a: Value, b: Value) -> Value:
        """`share * a + (1 - share) * b`."""
        if self.draft.nodes[share.index].is_gate:
            return self.elementwise("mix", share, a, b)
        return b + share * (a - b)

    def reduce_sum(self, x: Value, groups: int = 1, factor: float = 1.0) -> Value:
        return self.op("reduce_sum", [x], groups, factor=float(factor))

    def reduce_max(self, x: Value, groups: int = 1) -> Value:
        return self.op("reduce_max", [x], groups)

    def softmax(self, x: Value, groups: int = 1, mask: Value | None = None) -> Value:
        return self.op("softmax", [x] if mask is None else [x, mask], x.size, groups=int(groups))

    def rms_normalize(self, x: Value, epsilon: float) -> Value:
        return self.op("rms_normalize", [x], x.size, epsilon=float(epsilon))

    # Moving elements

    def concat(self, *parts: Value) -> Value:
        return parts[0] if len(parts) == 1 else self.op("concat", parts, sum(part.size for part in parts))

    def slice(self, x: Value, start: int, size: int) -> Value:
        return x if (start, size) == (0, x.size) else self.op("slice", [x], size, start=int(start))

    def split(self, x: Value, parts: int) -> list[Value]:
        return [self.slice(x, part * (x.size // parts), x.size // parts) for part in range(parts)]

    def gather(self, x: Value, indices: ArrayLike) -> Value:
        chosen = np.asarray(indices, np.int64).reshape(-1)
        if chosen.size and (np.diff(chosen) == 1).all():
            return self.slice(x, chosen[0], chosen.size)
        return self.op("gather", [x], chosen.size, indices=chosen)

    # Time that streams

    def window(self, x: Value, steps: int) -> Value:
        """The last `steps` steps side by side, oldest first, with zeros before the sequence starts."""
        if steps == 1:
            return x
        earlier = self.state("delay", (steps - 1) * x.size, x.timeline)
        line = self.concat(earlier, x)
        self.update(earlier, self.slice(line, x.size, earlier.size))
        return line

    def sample(self, x: Value, first: int = 0, period: int = 1) -> Value:
        """`x[first::period]`."""
        time = self._timeline_of(x)
        slower = replace(time, first=time.first + int(first) * time.period, period=time.period * int(period))
        return x if slower == time else self._add("copy", [x], x.size, slower)

    def repeat(self, x: Value, timeline: Timeline) -> Value:
        """A single vector at every step. `Timeline("", count=n)` has `n` steps."""
        return self._add("copy", [x], x.size, timeline)

    def last(self, x: Value) -> Value:
        """`x[-1]`. It streams unless the result goes back into a sequence."""
        self._timeline_of(x)
        return self._read("last", x, x.size, None)

    # Time that needs the whole sequence

    def reverse(self, x: Value) -> Value:
        node = self.draft.nodes[x.index]
        if x.timeline is None:
            return x
        if node.op == "reverse":
            return self.value(node.inputs[0])
        if node.op == "concat":  # so that the parts are stored, and not their join as well
            return self.concat(*(self.reverse(self.value(part)) for part in node.inputs))
        return self._read("reverse", x, x.size, x.timeline)

    def ahead(self, x: Value, offset: int, timeline: Timeline | None = None) -> Value:
        """`x[t + offset]` at each step `t` of its own timeline or of another one, with zeros outside it."""
        own = self._timeline_of(x)
        if not offset and timeline in (None, own):
            return x
        return self._read("ahead", x, x.size, timeline or own, offset=int(offset))

    def whole(self, x: Value, rows: int) -> Value:
        """A sequence of up to `rows` steps as one vector, with zeros past its end."""
        self._timeline_of(x)
        return self._read("whole", x, rows * x.size, None, rows=int(rows))

    def _timeline_of(self, x: Value) -> Timeline:
        if x.timeline is None:
            raise EdgernnError("its input is not a sequence")
        return x.timeline

    def _computed(self, x: Value) -> Value:
        """Only what a stage computes can be stored."""
        if self.draft.nodes[x.index].op in READS | {"const"}:
            return self._add("copy", [x], x.size, x.timeline)
        return x

    def _read(self, op: str, x: Value, size: int, timeline: Timeline | None, **attrs: Any) -> Value:
        stored_already = self.draft.nodes[x.index].op == "input" and op != "last"
        return self._add(op, [x if stored_already else self._computed(x)], size, timeline, **attrs)

    def build(self, outputs: Mapping[str, Value], shapes: Mapping[str, tuple[int, ...]] | None = None) -> Model:
        """The model that yields these outputs, whose names differ from the inputs'. Unused work is dropped."""
        results = {name: self._computed(value).index for name, value in outputs.items()}
        stages, graphs, obstacle = split_into_stages(self.draft, results)
        ports = [Port(name, y.size, y.timeline, shape=(shapes or {}).get(name)) for name, y in outputs.items()]
        model = Model(list(self.ports), ports, stages, graphs, stream_obstacle=obstacle)
        verify(model)
        return model
