"""Arithmetic on 16-bit tensors. Every operator saturates, and every tensor's scale is its true one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgernn.backends.tflite.subgraph import Subgraph, Tensor, single
from edgernn.ir.graph import Array

FULL_SCALE = 32768
UNIT = 1 / FULL_SCALE  # the scale that LOGISTIC, TANH and SOFTMAX must yield
# QUANTIZE and ADD shift left before they saturate, so their input can be only so much coarser than their result.
_MOST_GAIN = 4096
_WIDEST_REPEATED = 256  # a constant up to this size is written out, since broadcasting is slow on a microcontroller


class Arithmetic(Subgraph):
    def __init__(self) -> None:
        super().__init__()
        # The tensors that are another one times constants, so that a chain of them takes one operator.
        self._multiples: dict[Tensor, tuple[Tensor, Array]] = {}

    def counts(self, values: ArrayLike, like: Tensor) -> Tensor:
        """A constant with the type and scale of a tensor."""
        return self.constant(np.reshape(values, (1, -1)), like.dtype, like.scale)

    def times(self, x: Tensor, gains: ArrayLike, scale: float) -> Tensor:
        """`x * gains`, at this scale."""
        if np.all(np.equal(gains, 1)) and x.scale == single(scale):
            return x
        x, earlier = self._multiples.get(x, (x, np.ones(1)))
        gains = earlier * gains
        if np.allclose(gains, 1, rtol=1e-6) and x.scale <= _MOST_GAIN * scale:
            if x.scale == single(scale):
                return x
            gains, result = np.ones(1), self.emit("QUANTIZE", [x], scale=scale)
        else:
            # No count but zero survives a larger gain, and MUL would overflow before it saturated.
            most = (FULL_SCALE / 2 - 1) * scale / x.scale
            gains = np.clip(gains, -most, most)
            alike = np.ptp(gains) == 0
            step = np.abs(gains).max() / (FULL_SCALE / 2 if alike else FULL_SCALE - 1) or 1.0
            width = 1 if alike and x.size > _WIDEST_REPEATED else x.shape[1]
            factors = self.constant(np.resize(np.rint(gains / step), (1, width)), np.int16, step)
            result = self.emit("MUL", [x, factors], scale=scale)
        self._multiples[result] = (x, gains)
        return result

    def rescale(self, x: Tensor, scale: float) -> Tensor:
        return self.times(x, 1, scale)

    def origin(self, x: Tensor) -> tuple[Tensor, float]:
        """The tensor that this is one positive number times, and that number."""
        source, gains = self._multiples.get(x, (x, np.ones(1)))
        return (source, float(gains[0])) if np.ptp(gains) == 0 and gains[0] > 0 else (x, 1.0)

    def before_rescaling(self, x: Tensor) -> Tensor:
        """The same numbers, for an operator that takes any scale."""
        source, gain = self.origin(x)
        return source if gain == 1 and 1 / 16 <= source.scale / x.scale <= 16 else x

    def multiply(self, a: Tensor, b: Tensor, scale: float) -> Tensor:
        """`scale` is no finer than the exact product's."""
        for constant, other in ((a, b), (b, a)):
            if constant.data is not None and other in self._multiples and constant.size <= other.size:
                return self.times(other, constant.data.reshape(-1) * constant.scale, scale)
        return self.emit("MUL", [a, b], scale=scale)

    def add(self, a: Tensor, b: Tensor, scale: float, code: str = "ADD") -> Tensor:
        return self.emit(code, [self.before_rescaling(a), self.before_rescaling(b)], scale=scale, potScaleInt16=False)

    def subtract(self, a: Tensor, b: Tensor, scale: float) -> Tensor:
        return self.add(a, b, scale, "SUB")

    def clip(self, x: Tensor, low: int = -FULL_SCALE, high: int = FULL_SCALE - 1) -> Tensor:
        """The limits are counts."""
        limits = np.iinfo(x.dtype)
        for code, limit, end in (("MAXIMUM", low, limits.min), ("MINIMUM", high, limits.max)):
            if limit != end:
                width = x.shape[1] if x.size <= _WIDEST_REPEATED else 1
                x = self.emit(code, [x, self.counts([limit] * width, x)])
        return x

    def is_positive(self, x: Tensor) -> Tensor:
        """A flag: 1 or 0, at a scale of 1."""
        return self.times(self.clip(x, 0, 1), 1 / x.scale, 1.0)

    def is_not_zero(self, x: Tensor) -> Tensor:
        sign = self.times(self.clip(x, -1, 1), 1 / x.scale, 1.0)
        return self.multiply(sign, sign, 1.0)

    def select(self, flag: Tensor, if_set: Tensor, otherwise: Tensor) -> Tensor:
        """Exact, and without the booleans that SELECT takes and accelerators lack."""
        unset = self.subtract(self.counts(1, flag), flag, 1.0)
        size = max(flag.size, if_set.size, otherwise.size)
        terms = [self.multiply(value, chosen, value.scale) for value, chosen in ((if_set, flag), (otherwise, unset))]
        for term, other in zip(terms, (otherwise, if_set), strict=True):
            if other.data is not None and not other.data.any() and term.size == size:
                return term
        return self.add(terms[0], terms[1], if_set.scale)

    def product(self, x: Tensor, weights: Array, bias: Array, unit: float, sums_per_count: ArrayLike) -> Tensor:
        """FULLY_CONNECTED. One count of a row's sum is worth `unit`, and so many of them make a count of the result.

        `sums_per_count` is one number, or one for each row: `unit` is then true of the row with the most.
        """
        coarsest = float(np.max(sums_per_count))
        matrix = Tensor(weights.shape, weights.dtype, single(unit / x.scale), weights)
        wide = np.dtype(np.int32 if x.dtype == np.int8 else np.int64)
        offsets = Tensor(bias.shape, wide, single(matrix.scale * x.scale), bias.astype(wide))
        if np.size(sums_per_count) > 1:
            for tensor in (matrix, offsets):
                tensor.row_scales = tensor.scale * coarsest / np.asarray(sums_per_count)
        return self.emit("FULLY_CONNECTED", [x, matrix, offsets], (x.shape[0], len(weights)), scale=unit * coarsest)

    def row_sums(self, x: Tensor, scale: float, factor: float = 1.0) -> Tensor:
        """`[rows, columns]` to `[rows, 1]`, times a factor."""
        ones, unit = np.full((1, x.shape[1]), np.sign(factor), np.int8), x.scale * (abs(factor) or 1.0)
        # The kernel can scale a sum up by less than 128.
        return self.rescale(self.product(x, ones, np.zeros(1), unit, max(scale / unit, 1 / 64)), scale)

    def row_maxima(self, x: Tensor) -> Tensor:
        """`[rows, columns]` to `[rows, 1]`. TensorFlow Lite Micro has no REDUCE_MAX for 16 bits."""
        rows, columns = x.shape
        image = self.reshape(x, 1, rows, columns, 1)
        # VALID padding is 1.
        window: dict[str, Any] = {"padding": 1, "strideW": 1, "strideH": 1, "filterWidth": columns, "filterHeight": 1}
        return self.reshape(self.emit("MAX_POOL_2D", [image], (1, rows, 1, 1), **window), rows, 1)
