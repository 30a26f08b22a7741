"""The operators' meaning on integers. This defines the C's result, bit for bit, on every core.

Every value is a 16-bit integer with a power-of-two scale (`Format`), and every operator saturates. Operands
that are added or compared have one exponent. Arrays here are int64, so nothing wraps by accident.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgernn.ir.graph import Array, Node
from edgernn.ir.log_mel import log_mel_of
from edgernn.ir.ops import MOVES, REAL, Meaning, in_groups, matvec, table_rows

# The two gates share one table, since sigmoid(2x) = (1 + tanh(x)) / 2: their inputs span +-16 and +-8.
GATE_INPUT_EXPONENT = {"sigmoid": 11, "tanh": 12}
UNIT_EXPONENT = 15  # of gates, softmax, and the share in `mix`
# One bit of an int16 operand is spare, so that a kernel can add a weight to it or split it into bytes.
OPERAND_BITS = {"int8": 8, "int16": 15}
TABLE_INPUTS = np.arange(-32768, 32769, 256)  # a table has the function's value at each of these


def saturate(x: Array, bits: int = 16) -> Array:
    return np.minimum(np.maximum(x, -(1 << bits - 1)), (1 << bits - 1) - 1)


def round_shift(x: Any, bits: Any) -> Any:
    """Divide by `2**bits`, rounding a half upwards. `bits` is not negative."""
    return (x + (1 << bits >> 1)) >> bits


def tabulate(function: Callable[[Array], Array], in_exponent: int, out_exponent: int) -> Array:
    """A table for `interpolate`, whose chords straddle the curve instead of lying on one side of it."""
    knots, half = TABLE_INPUTS * 2.0**-in_exponent, 128 * 2.0**-in_exponent
    values = function(knots)
    values = values - (function(knots - half) + function(knots + half) - 2 * values) / 3
    return np.clip(np.rint(values * 2.0**out_exponent), -32767, 32767).astype(np.int16)


def interpolate(table: Array, x: Array) -> Array:
    index = (x >> 8) + 128
    below = table[index].astype(np.int64)
    return below + (((table[index + 1] - below) * (x & 255)) >> 8)


TANH_TABLE = tabulate(np.tanh, GATE_INPUT_EXPONENT["tanh"], UNIT_EXPONENT)
# exp(-d) for d in [0, 16), at the input `d * 4096 - 32768`.
EXP_TABLE = tabulate(lambda x: np.exp(-8 - x), 12, UNIT_EXPONENT)
# Negative inputs index from the end.
_TANH_OF = interpolate(TANH_TABLE, np.arange(65536).astype(np.int16).astype(np.int64))


def _floor_sqrt(x: Array) -> Array:
    return np.floor(np.sqrt(x)).astype(np.int64)  # exact below 2**52


def _bit_length(x: Array) -> Array:
    return np.frexp(x)[1].astype(np.int64)


def _linear(node: Node, *parts: Array) -> Array:
    """Inputs are `narrow` nodes of one width. Weights are int8, never -128; `bias` is int32 and holds the rounding.

    `multiplier` is in 1..32767 for each row, and `shift` in -15..30 for the matrix. The verifier proves that each
    row's sum, and the value before saturation, fit 32 bits.
    """
    operands = np.concatenate(parts, axis=1, dtype=np.float64)  # exact, and BLAS is far faster than integer loops
    sums = (operands @ node["weights"].T).astype(np.int64) + node["bias"]
    scaled = (sums * node["multiplier"]) >> 16
    return saturate(scaled >> node["shift"] if node["shift"] >= 0 else scaled << -node["shift"])


def _lookup(node: Node, token: Array) -> Array:
    """The table is int16, or else int8 with a `multiplier` in 0..32767 for each row."""
    rows = table_rows(node, token)
    values = node["table"][rows].astype(np.int64)
    return round_shift(values * node["multiplier"][rows, None], 7) if "multiplier" in node.attrs else values


def _shift(node: Node, x: Array) -> Array:
    """To the right by `bits`, in -15..15."""
    return round_shift(x, node["bits"]) if node["bits"] >= 0 else saturate(x << -node["bits"])


def _div(node: Node, a: Array, b: Array) -> Array:
    """Truncates as C does. `shift` is in 0..15, and a divisor of zero counts as one."""
    quotient = (np.abs(a) << node["shift"]) // np.maximum(np.abs(b), 1)
    return saturate(np.where((a < 0) != (b < 0), -quotient, quotient))


def _softmax(node: Node, x: Array, mask: Array | None = None) -> Array:
    """`shift`, in 0..12, brings the input's exponent to 12. Everything fits 32 unsigned bits."""
    kept = in_groups(np.ones(x.shape, bool) if mask is None else mask != 0, node["groups"])
    grouped = np.where(kept, in_groups(x, node["groups"]), -32768)
    below_peak = np.minimum((grouped.max(axis=2, keepdims=True) - grouped) << node["shift"], 65535)
    powers = interpolate(EXP_TABLE, below_peak - 32768) * kept
    total = np.maximum(powers.sum(axis=2, keepdims=True), 32767)
    excess = np.maximum(_bit_length(total) - 16, 0)
    reciprocal = 0x7FFFFFFF // (total >> excess)
    return saturate(round_shift(powers * reciprocal, 16 + excess)).reshape(x.shape)


def _rms_normalize(node: Node, x: Array) -> Array:
    """`epsilon`, at least 1, is added to the 64-bit sum of squares. `gain` is sqrt(size) at the result's exponent."""
    squares = (x * x).sum(axis=1, keepdims=True) + node["epsilon"]
    doublings = (30 - _bit_length(squares)) >> 1  # of the root, to bring it into [2**14, 2**15)
    root = _floor_sqrt((squares << 2 * np.maximum(doublings, 0)) >> 2 * np.maximum(-doublings, 0))
    return saturate(round_shift(x * ((node["gain"] << 14) // root), 14 - doublings))


INTEGER: dict[str, Meaning] = {
    **MOVES,
    **{op: REAL[op] for op in ("max", "min", "greater", "select", "clip", "reduce_max")},
    # Only `linear` takes a narrowed value. `multiplier` is in 1..32767, `shift` in 0..30 and `bits` at most 15.
    "narrow": lambda node, x: saturate(round_shift(x * node["multiplier"], node["shift"]), node["bits"]),
    "linear": _linear,
    "lookup": _lookup,
    "shift": _shift,
    "add": lambda node, a, b: saturate(a + b),
    "sub": lambda node, a, b: saturate(a - b),
    "mul": lambda node, a, b: saturate(round_shift(a * b, node["shift"])),  # shift in 0..30
    "div": _div,
    "hypot": lambda node, a, b: saturate(_floor_sqrt(a * a + b * b)),
    "mix": lambda node, share, a, b: b + round_shift(share * (a - b), UNIT_EXPONENT),  # share in 0..32767
    "tanh": lambda node, x: _TANH_OF[x],
    "sigmoid": lambda node, x: (_TANH_OF[x] + 32768) >> 1,
    "function": lambda node, x: interpolate(node["table"], x),
    # These two need 64 bits. Their `shift` is in 0..62.
    "matvec": lambda node, matrix, vector: saturate(round_shift(matvec(node, matrix, vector), node["shift"])),
    "reduce_sum": lambda node, x: saturate(
        round_shift(in_groups(x, node.size).sum(axis=2) * node["multiplier"], node["shift"])
    ),
    "softmax": _softmax,
    "rms_normalize": _rms_normalize,
    "log_mel": lambda node, frame: log_mel_of(node).fixed(frame),  # from PCM_EXPONENT to OUTPUT_EXPONENT
}
