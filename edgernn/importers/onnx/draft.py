"""The builder as tracing needs it: equal nodes are one node, and element ids turn into vectors."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from edgernn.importers.onnx.limits import Budget
from edgernn.importers.onnx.tensors import constants_in, places_in, sources_in
from edgernn.ir.builder import Builder, Operand, Value
from edgernn.ir.graph import Array, Node
from edgernn.ir.schedule import Timeline
from edgernn.layers import masks


def attribute_key(attrs: dict[str, Any]) -> tuple[Any, ...]:
    """Equal for nodes of one `SharingBuilder` whose attributes are equal."""
    return tuple((name, id(attr) if isinstance(attr, np.ndarray) else attr) for name, attr in attrs.items())


def runs_in(ids: Array) -> list[Array]:
    """Split wherever the source changes."""
    return np.split(ids, np.flatnonzero(np.diff(sources_in(ids))) + 1)


def is_interleaved(ids: Array) -> bool:
    sources = sources_in(ids)
    return bool(np.count_nonzero(np.diff(sources)) > 3 * len(np.unique(sources)))


class SharingBuilder(Builder):
    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self._arrays: dict[tuple[Any, ...], Array] = {}
        self._known: dict[tuple[Any, ...], Value] = {}
        self._keeps_state = self._shares = True

    def _shared(self, array: Array) -> Array:
        self.budget.spend(array.size // 16)
        key = (array.dtype, array.shape, hashlib.sha1(np.ascontiguousarray(array).data, usedforsecurity=False).digest())
        return self._arrays.setdefault(key, array)

    def _add(self, op: str, inputs: Sequence[Value], size: int, timeline: Timeline | None, **attrs: Any) -> Value:
        self.budget.allow([size])
        self.budget.add_node()
        if op in ("state", "input") or not self._shares:
            return super()._add(op, inputs, size, timeline, **attrs)
        attrs = {name: self._shared(attr) if isinstance(attr, np.ndarray) else attr for name, attr in attrs.items()}
        key = (op, tuple(x.index for x in inputs), size, timeline, attribute_key(attrs))
        if key not in self._known:
            self._known[key] = super()._add(op, inputs, size, timeline, **attrs)
        return self._known[key]

    @contextmanager
    def single_step(self) -> Iterator[None]:
        """Cells made here take one step from their initial state, and keep nothing."""
        self._keeps_state = False
        try:
            yield
        finally:
            self._keeps_state = True

    def state(
        self,
        name: str,
        size: int,
        timeline: Timeline | None,
        initial: Operand | None = None,
        bounds: tuple[float, float] | None = None,
    ) -> Value:
        if self._keeps_state:
            return super().state(name, size, timeline, initial, bounds)
        return self.as_value(np.zeros(size) if initial is None else initial)

    def update(self, state: Value, value: Value) -> Value:
        return super().update(state, value) if self._keeps_state else value

    def differs(self, a: Operand, b: Operand) -> Value:
        x, other = map(self.as_value, (a, b) if isinstance(a, Value) else (b, a))
        self._shares = False  # it marks the constants that it makes
        try:
            return masks.differs(self, x, other)
        finally:
            self._shares = True

    def node(self, value: Value) -> Node:
        return self.draft.nodes[value.index]

    def operands_of(self, value: Operand, op: str) -> list[Value]:
        """The inputs of the node that yields this value, if it is that operator."""
        if not isinstance(value, Value) or self.node(value).op != op:
            return []
        return [self.value(index) for index in self.node(value).inputs]

    def number_in(self, value: Value) -> float | None:
        node = self.node(value)
        return float(node["value"][0]) if node.op == "const" and node.size == 1 else None

    def as_value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.const(operand)

    def operand(self, ids: Array) -> Operand:
        """These elements side by side: an array if all of them are constants."""
        return constants_in(ids) if (sources_in(ids) < 0).all() else self.vector(ids)

    def vector(self, ids: Array) -> Value:
        ids = ids.reshape(-1)
        if is_interleaved(ids):
            distinct, places = np.unique(ids, return_inverse=True)
            return self.gather(self.vector(distinct), places)
        return self.concat(*map(self._run, runs_in(ids)))

    def _run(self, ids: Array) -> Value:
        source = sources_in(ids[0])
        return self.const(constants_in(ids)) if source < 0 else self.gather(self.value(source), places_in(ids))
