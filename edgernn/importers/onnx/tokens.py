"""Inputs that index a table. The device cannot compute with a token, so any function of one becomes a table too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder
from edgernn.importers.onnx.file import OnnxFile
from edgernn.importers.onnx.tensors import constants_in, places_in, sources_in
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array

# What may lie between an input and the table that it indexes. Keras casts its tokens, and wraps negative ones around.
_KEEP_TOKENS = {"Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose"}
_KEEP_TOKENS |= {"Unsqueeze", "Cast", "Add", "Sub", "Mul", "Clip", "Min", "Max", "Where"}


def vocabularies(file: OnnxFile) -> dict[str, int]:
    """By input, the rows of the largest table that it indexes."""
    origins, found = {port.name: port.name for port in file.graph.inputs}, dict[str, int]()
    for node in file.graph.every_node():
        if node.op == "Gather" and len(node.inputs) == 2 and node.inputs[1] in origins:
            if (table := file.graph.constant(node.inputs[0])) is not None and table.ndim:
                port = origins[node.inputs[1]]
                found[port] = max(found.get(port, 0), len(table))
        elif node.op in _KEEP_TOKENS and (given := [origins[name] for name in node.inputs if name in origins]):
            origins |= dict.fromkeys(node.outputs, given[0])
    return found


class Tokens:
    def __init__(self, g: SharingBuilder) -> None:
        self.g = g
        self._tables: dict[int, tuple[Value | None, Array]] = {}  # by draft node: its token, and its value for each

    def add_input(self, value: Value, vocabulary: int) -> None:
        self._tables[value.index] = (None, np.arange(vocabulary, dtype=np.float32))

    def cover(self, ids: Array) -> bool:
        """Whether these elements are tokens, functions of one token or constants, and not constants alone."""
        sources = set(np.unique(sources_in(ids)).tolist()) - {-1} if self._tables else set()
        return bool(sources) and self._tables.keys() >= sources

    def _table(self, element: Array) -> tuple[Value | None, Array]:
        if (source := int(sources_in(element))) < 0:
            return None, constants_in(element)
        token, table = self._tables[source]
        return token or self.g.slice(self.g.value(source), int(places_in(element)), 1), table

    def apply(self, function: Callable[..., Any], elements: Sequence[Array]) -> Value:
        """Work an elementwise function out for every token, by giving it constants, which the builder folds."""
        tokens, tables = zip(*map(self._table, elements), strict=True)
        token, *others = {each.index: each for each in tokens if each}.values()
        if others:
            raise EdgernnError("it computes with two tokens at once")
        result = function(
            *(self.g.const(table) if each else table[None] for each, table in zip(tokens, tables, strict=True))
        )
        table = self.g.node(result)["value"]
        # A token past a table's end takes its last row, so a mask needs only two.
        changes = np.flatnonzero(table != table[-1])
        value = self.g.lookup(table[: changes[-1] + 2 if len(changes) else 1, None], token)
        self._tables[value.index] = (token, table)
        return value

    def look_up(self, rows: Array, element: Array) -> Value:
        token, places = self._table(element)
        if not token:
            return self.g.const(rows[int(places)])
        chosen = np.clip(places.astype(np.int64), -len(rows), len(rows) - 1)
        return self.g.lookup(rows if np.array_equal(chosen, np.arange(len(rows))) else rows[chosen], token)
