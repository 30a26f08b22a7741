"""A TFLite subgraph in the making: tensors and operators, and the operators that only move elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from edgernn.ir.graph import Array

_MOST_PARTS = 10  # that TensorFlow Lite Micro concatenates at once


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float = 0.0  # real = integer * scale, with no zero point; 0 for plain integers
    data: Array | None = None
    row_scales: Array | None = None  # in place of `scale`
    name: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Operator:
    code: str  # its name in the schema
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    options: dict[str, Any]


def single(value: float) -> float:
    """A scale as the flatbuffer will hold it."""
    return float(np.float32(value))


@dataclass
class Subgraph:
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    _known: dict[Any, Tensor] = field(default_factory=dict)  # so that nothing is stored or computed twice

    @property
    def tensors(self) -> list[Tensor]:
        used = [tensor for operator in self.operators for tensor in (*operator.inputs, *operator.outputs)]
        return list(dict.fromkeys([*self.inputs, *self.outputs, *used]))

    @property
    def operator_codes(self) -> list[str]:
        return sorted({operator.code for operator in self.operators})

    def add_input(self, name: str, size: int, dtype: DTypeLike, scale: float) -> Tensor:
        self.inputs.append(Tensor((1, size), np.dtype(dtype), single(scale), name=name))
        return self.inputs[-1]

    def add_output(self, name: str, tensor: Tensor) -> None:
        """Each output is a tensor of its own, so that it has its own name and its own place in the arena."""
        if tensor.name or tensor.data is not None:
            shape = self.constant(tensor.shape, np.int32)
            copy = Tensor(tensor.shape, tensor.dtype, tensor.scale)
            self.operators.append(Operator("RESHAPE", (tensor, shape), (copy,), {}))
            tensor = copy
        tensor.name = name
        self.outputs.append(tensor)

    def drop_unused(self) -> None:
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        self.operators = kept[::-1]

    def constant(self, values: ArrayLike, dtype: DTypeLike, scale: float = 0.0) -> Tensor:
        data = np.array(values, dtype)
        tensor = Tensor(data.shape, data.dtype, single(scale), data)
        return self._known.setdefault((data.shape, data.dtype, tensor.scale, data.tobytes()), tensor)

    def emit(
        self,
        code: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        scale: float | None = None,
        **options: Any,
    ) -> Tensor:
        """By default the result has the inputs' broadcast shape, and the type and scale of the first."""
        result = Tensor(
            tuple(shape or np.broadcast_shapes(*(tensor.shape for tensor in inputs))),
            inputs[0].dtype if dtype is None else np.dtype(dtype),
            inputs[0].scale if scale is None else single(scale),
        )
        key = (code, *inputs, result.shape, result.dtype, result.scale, *options.items())
        if self._known.setdefault(key, result) is result:
            self.operators.append(Operator(code, tuple(inputs), (result,), options))
        return self._known[key]

    def cast(self, x: Tensor, dtype: DTypeLike, scale: float | None = None) -> Tensor:
        """The same integers, which must fit the new type."""
        return self.emit("CAST", [x], dtype=dtype, scale=scale)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return x if x.shape == shape else self.emit("RESHAPE", [x, self.constant(shape, np.int32)], shape)

    def slice(self, x: Tensor, start: int, size: int) -> Tensor:
        if size == x.size:
            return x
        return self.emit(
            "SLICE", [x, self.constant([0, start], np.int32), self.constant([1, size], np.int32)], (1, size)
        )

    def split(self, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        if len(sizes) == 1:
            return [x]
        parts = [Tensor((1, size), x.dtype, x.scale) for size in sizes]
        inputs = (x, self.constant(sizes, np.int32), self.constant(1, np.int32))
        self.operators.append(Operator("SPLIT_V", inputs, tuple(parts), {"numSplits": len(parts)}))
        return parts

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        """The parts have one scale."""
        if len(parts) > _MOST_PARTS:
            return self.concat([self.concat(parts[at : at + _MOST_PARTS]) for at in range(0, len(parts), _MOST_PARTS)])
        if len(parts) == 1:
            return parts[0]
        return self.emit("CONCATENATION", parts, (1, sum(part.size for part in parts)), axis=1)

    def gather(self, table: Tensor, rows: Tensor) -> Tensor:
        """TensorFlow Lite Micro gathers from int8 alone."""
        return self.emit("GATHER", [table, rows], (*rows.shape, *table.shape[1:]))
