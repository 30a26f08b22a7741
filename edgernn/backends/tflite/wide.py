"""What TFLite lacks for 16-bit tensors, made of the plain 32-bit operators that every runtime has."""

import math
from dataclasses import dataclass

import numpy as np

from edgernn.backends.tflite.arithmetic import FULL_SCALE, UNIT, Arithmetic
from edgernn.backends.tflite.subgraph import Tensor
from edgernn.ir.fixed import EXP_TABLE
from edgernn.ir.graph import Array

LARGEST = FULL_SCALE - 1


@dataclass(frozen=True)
class Wide:
    """32-bit integers with no scale. Nothing saturates, and `//` truncates as C does."""

    g: Arithmetic
    tensor: Tensor

    def _with(self, code: str, other: "Wide | int") -> "Wide":
        operand = other.tensor if isinstance(other, Wide) else self.g.counts(other, self.tensor)
        return Wide(self.g, self.g.emit(code, [self.tensor, operand]))

    def __add__(self, other: "Wide | int") -> "Wide":
        return self._with("ADD", other)

    def __sub__(self, other: "Wide | int") -> "Wide":
        return self._with("SUB", other)

    def __mul__(self, other: "Wide | int") -> "Wide":
        return self._with("MUL", other)

    def __floordiv__(self, other: "Wide | int") -> "Wide":
        return self._with("DIV", other)

    def at_least(self, other: "Wide | int") -> "Wide":
        return self._with("MAXIMUM", other)

    def at_most(self, other: "Wide | int") -> "Wide":
        return self._with("MINIMUM", other)

    def exactly(self, scale: float) -> Tensor:
        """As 16-bit counts, where they are sure to fit."""
        return self.g.cast(self.tensor, np.int16, scale)

    def saturated(self, scale: float) -> Tensor:
        return self.at_least(-FULL_SCALE).at_most(LARGEST).exactly(scale)


def widen(g: Arithmetic, x: Tensor) -> Wide:
    return Wide(g, g.cast(x, np.int32, 0.0))


def _gather_bytes(g: Arithmetic, high: Tensor, low: Tensor, rows: Tensor) -> Wide:
    """Each byte is stored less 128."""
    return widen(g, g.gather(high, rows)) * 256 + widen(g, g.gather(low, rows)) + 128


def look_up(g: Arithmetic, table: Array, rows: Tensor) -> Wide:
    """Rows of an int16 table."""
    return _gather_bytes(g, g.constant(table >> 8, np.int8, 1), g.constant((table & 255) - 128, np.int8, 1), rows)


def _split_bytes(x: Wide) -> tuple[Wide, Wide]:
    unsigned = x + FULL_SCALE
    high = unsigned // 256
    return high, unsigned - high * 256


def shuffle(g: Arithmetic, x: Tensor, indices: Array) -> Tensor:
    high, low = (g.cast((byte - 128).tensor, np.int8, 1) for byte in _split_bytes(widen(g, g.reshape(x, x.size))))
    rows = g.constant([indices], np.int32)
    return _gather_bytes(g, g.reshape(high, x.size), g.reshape(low, x.size), rows).exactly(x.scale)


def interpolate(g: Arithmetic, table: Array, x: Wide) -> Wide:
    """As `ir.fixed.interpolate`."""
    piece, fraction = _split_bytes(x)
    below, above = (look_up(g, table, (piece + 1 if step else piece).tensor) for step in (0, 1))
    return below + (above - below) * fraction // 256


def divide(g: Arithmetic, a: Tensor, b: Tensor, shift: int, scale: float) -> Tensor:
    """A divisor of zero counts as one."""
    divisor = widen(g, b)
    divisor = divisor + 1 - (divisor * divisor).at_most(1)
    return (widen(g, a) * (1 << shift) // divisor).saturated(scale)


def _square_root(square: Wide, guess: Wide, worst_ratio: float) -> Wide:
    """Newton's method, from a guess that is within this ratio of the root. The result is at least 1."""
    while worst_ratio > 1 + 2 * UNIT:
        guess = (guess + square // guess + 1) // 2
        worst_ratio = (worst_ratio + 1 / worst_ratio) / 2
    return guess


def _magnitude(g: Arithmetic, x: Tensor) -> Tensor:
    return g.emit("MAXIMUM", [x, g.subtract(g.counts(0, x), x, x.scale)])


def hypot(g: Arithmetic, a: Tensor, b: Tensor) -> Tensor:
    first, second = widen(g, _magnitude(g, a)), widen(g, _magnitude(g, b))
    guess = first.at_least(second) + first.at_most(second) // 2
    root = _square_root(first * first + second * second, guess.at_least(1), worst_ratio=1.12)
    return root.at_most(guess).saturated(a.scale)


def _exact_row_sums(g: Arithmetic, x: Tensor) -> Wide:
    """Of values that are not negative. A product yields only 16 bits, so add up what their rounded mean leaves out."""
    mean = g.row_sums(x, x.scale, 1 / x.shape[1])
    return widen(g, mean) * x.shape[1] + widen(g, g.row_sums(g.subtract(x, mean, x.scale), x.scale))


def rms_normalize(g: Arithmetic, x: Tensor, epsilon: int, gain: int, scale: float) -> Tensor:
    """`x * gain / sqrt(sum(x**2) + epsilon)`, in counts. Dividing by the peak first keeps the squares' precision."""
    copies = min(-(-epsilon // LARGEST**2), 4096)
    padded = g.concat([x, g.counts([min(round(math.sqrt(epsilon / copies)), LARGEST)] * copies, x)])
    shares = (widen(g, padded) * LARGEST // widen(g, g.row_maxima(_magnitude(g, padded)))).exactly(UNIT)
    # In Q15, the sum of squares lies between 1 and the size.
    squares = _exact_row_sums(g, g.multiply(shares, shares, UNIT))
    spare_bits = max(15 - padded.size.bit_length(), 0) // 2 * 2 + 1
    spread = padded.size**0.25
    guess = Wide(g, g.constant([[round(spread * 2 ** ((15 + spare_bits) / 2))]], np.int32))
    root = _square_root(squares * (1 << spare_bits), guess, spread)
    gain_over_root = Wide(g, g.constant([[gain << (15 + spare_bits) // 2]], np.int32)) // root
    return g.multiply(g.slice(shares, 0, x.size), gain_over_root.saturated(scale), scale)


def softmax(g: Arithmetic, x: Tensor, kept: Tensor | None, shift: int) -> Tensor:
    """Over each row. Unlike SOFTMAX it gives zero, not one count, to what lies far below the peak."""
    below_peak = ((widen(g, g.row_maxima(x)) - widen(g, x)) * (1 << shift)).at_most(65535)
    powers = interpolate(g, EXP_TABLE, below_peak - FULL_SCALE)
    if kept is not None:
        powers = powers * widen(g, kept)
    total = _exact_row_sums(g, powers.exactly(UNIT)).at_least(LARGEST)
    return ((powers * LARGEST + total // 2) // total).exactly(UNIT)
