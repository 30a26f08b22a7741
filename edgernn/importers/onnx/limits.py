"""How much a file may ask for. A few bytes of ONNX can declare any shape or any number of turns of a loop."""

import math
from collections.abc import Iterable

from edgernn.errors import EdgernnError

MAX_FILE_BYTES = 1 << 30
MAX_NODES = 50_000
MAX_NESTING = 16
MAX_PORTS = 256
MAX_BATCH = 4096


class TooLarge(Exception):
    """Ends the whole import, where an `EdgernnError` only marks one node."""


class Budget:
    """Work in proportion to the file's size, plus an allowance that no model for a small device comes near."""

    def __init__(self, nodes: int, weights: int) -> None:
        self._visits = 12_000 + 8 * nodes
        self._nodes = 30_000 + 32 * nodes
        self._elements = (1 << 26) + 32 * weights + 4096 * nodes
        self._largest = (1 << 22) + 2 * weights

    def visit(self) -> None:
        self._visits -= 1
        if self._visits < 0:
            raise TooLarge("its loops or functions expand to too many operators")

    def add_node(self) -> None:
        self._nodes -= 1
        if self._nodes < 0:
            raise TooLarge("one step of it needs too many operators")

    def spend(self, elements: int) -> None:
        self._elements -= elements
        if self._elements < 0:
            raise TooLarge("it works on far more values than it holds")

    def allow(self, shape: Iterable[int]) -> tuple[int, ...]:
        """Ask before making an array of this shape."""
        sizes = tuple(map(int, shape))
        if min(sizes, default=0) < 0 or math.prod(max(size, 1) for size in sizes) > self._largest:
            raise EdgernnError(f"it has a tensor of shape {list(sizes)}, and the limit is {self._largest:,} values")
        return sizes
