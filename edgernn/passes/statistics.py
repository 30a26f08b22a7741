"""What calibration records while a float graph runs: each value's range, and the moments of what enters products."""

from dataclasses import dataclass

import numpy as np

from edgernn.ir.graph import Array, Graph

MAX_COMPENSATED_COLUMNS = 4096  # the covariance grows with the square, and its inverse with the cube
_BUFFERED_VALUES = 1 << 22


@dataclass
class Moments:
    count: int
    total: Array
    products: Array | None

    @classmethod
    def empty(cls, columns: int) -> "Moments":
        return cls(0, np.zeros(columns), np.zeros((columns, columns)) if columns <= MAX_COMPENSATED_COLUMNS else None)

    def add(self, rows: Array) -> None:
        self.count += len(rows)
        self.total += rows.sum(axis=0, dtype=np.float64)
        if self.products is not None:
            self.products += rows.T @ rows

    @property
    def mean(self) -> Array:
        return self.total / max(self.count, 1)


class Recorder:
    """An `interpret.Observer`. It gathers many steps at a time, since NumPy's cost is per call."""

    def __init__(self, graph: Graph, moments: dict[tuple[int, ...], Moments]) -> None:
        self.moments = moments  # by the inputs of the products that share them
        self.low = [np.full(node.size, np.inf) for node in graph.nodes]
        self.high = [np.full(node.size, -np.inf) for node in graph.nodes]
        self._width = sum(node.size for node in graph.nodes)
        self._steps: list[list[Array | None]] = []
        self._rows = 0

    def __call__(self, values: list[Array | None], alive: Array) -> None:
        self._steps.append(values if alive.all() else [None if value is None else value[alive] for value in values])
        self._rows += len(alive)
        if self._rows * self._width > _BUFFERED_VALUES:
            self.flush()

    def flush(self) -> None:
        for index, column in enumerate(zip(*self._steps, strict=True)):
            if present := [value for value in column if value is not None]:
                rows = np.concatenate(present)
                self.low[index] = np.minimum(self.low[index], rows.min(axis=0))
                self.high[index] = np.maximum(self.high[index], rows.max(axis=0))
        for inputs, moments in self.moments.items():
            parts = [[values[index] for index in inputs] for values in self._steps]
            if complete := [each for each in parts if all(part is not None for part in each)]:
                moments.add(np.hstack([np.concatenate(part) for part in zip(*complete, strict=True)]))
        self._steps, self._rows = [], 0

    def peaks(self) -> Array:
        return np.array([np.maximum(-low, high).max() for low, high in zip(self.low, self.high, strict=True)])
