"""The matrix products. Those that share their operands and their result's scale become one FULLY_CONNECTED.

A MUL after it applies each row's scale. With 16-bit operands the matrix itself then has a single scale, because the
CMSIS-NN kernels of TensorFlow Lite Micro refuse a scale for each row, and older releases silently use only the first.
With 8-bit operands the result has 8 bits too, and the MUL lets each row spend them on its own range.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgernn.backends.tflite.arithmetic import FULL_SCALE, Arithmetic
from edgernn.backends.tflite.subgraph import Tensor
from edgernn.ir.graph import Array, Node

_LEAST_OPERAND_GAIN = 1 / 4


class Operand(NamedTuple):
    tensor: Tensor
    step: float  # what a count of the graph's `narrow` node is worth

    def most_counts(self, bits: int) -> float:
        return min(FULL_SCALE * self.tensor.scale / self.step, 2 ** (bits - 1))


class Product(NamedTuple):
    node: Node
    reach: Array  # for each row, the magnitude beyond which its result may saturate


def _join(g: Arithmetic, operands: Sequence[Operand], bits: int) -> tuple[Tensor, float]:
    """The operands side by side, and how many of its counts make one of theirs.

    Only their ratios are fixed, so the widest operand that can stays as it is.
    """
    most = FULL_SCALE / max(x.most_counts(bits) for x in operands)
    suitable = [x for x in operands if _LEAST_OPERAND_GAIN <= x.step / x.tensor.scale <= 1.01 * most]
    kept = max(suitable, key=lambda x: x.tensor.size, default=None)
    gain, scale = (kept.step / kept.tensor.scale, kept.tensor.scale) if kept else (most, operands[0].step / most)
    joined = g.concat([x.tensor if x is kept else g.times(x.tensor, scale * gain / x.step, scale) for x in operands])
    return (g.emit("QUANTIZE", [joined], dtype=np.int8, scale=scale * gain), 1.0) if bits <= 8 else (joined, gain)


def _units(node: Node) -> Array:
    """What a count of each row's sum is worth."""
    assert node.format
    return node["multiplier"] * 2.0 ** (-16 - node["shift"] - node.format.exponent)


def alike(a: Node, b: Node) -> bool:
    """Whether two products can share a result's 16 bits. A residual matrix is far finer than the one it refines."""
    return bool(1 / 16 < _units(a).max() / _units(b).max() < 16)


def _plain_bias(node: Node) -> Array:
    """Less the half count that makes the C's truncation round: these kernels round by themselves."""
    return node["bias"] - np.rint(2.0 ** (15 + max(node["shift"], 0)) / node["multiplier"])


def lower_products(
    g: Arithmetic, operands: Sequence[Operand], bits: int, products: Sequence[Product], scale: float
) -> list[Tensor]:
    joined, gain = _join(g, operands, bits)
    nodes = [product.node for product in products]
    weights, bias = np.vstack([node["weights"] for node in nodes]), np.hstack([_plain_bias(node) for node in nodes])
    units, reach = np.hstack([_units(node) for node in nodes]), np.hstack([product.reach for product in products])
    parts = np.split(np.abs(weights), np.cumsum([x.tensor.size for x in operands])[:-1], axis=1)
    bounds = np.sum([part.sum(axis=1) * x.most_counts(bits) for part, x in zip(parts, operands, strict=True)], axis=0)

    def scaled_rows(bias: Array, sums: Array, scale: float) -> Tensor:
        """`sums` is how far each row's sum must reach before the product saturates."""
        per_count = np.maximum(sums / 127, 1) if bits <= 8 else np.array(max(sums.max() * gain / FULL_SCALE, 1))
        result = g.product(joined, weights, np.rint(bias * gain), units.max() / gain, per_count)
        gains = units / units.max() * per_count / per_count.max()
        return g.times(g.cast(result, np.int16) if bits <= 8 else result, gains, scale)

    with_bias = np.minimum(reach / units, bounds + np.abs(bias))
    without_bias = np.minimum(reach / units + np.abs(bias), bounds)
    if bits <= 8 or with_bias.max() <= 2 * without_bias.max():
        result = scaled_rows(bias, with_bias, scale)
    else:  # a row with tiny weights counts its bias in tiny units, and would take the 16 bits that all rows share
        roomy = max((without_bias * units).max(), np.abs(bias * units).max(), 16 * scale) / (FULL_SCALE - 1)
        rows = scaled_rows(np.zeros_like(bias), without_bias, roomy)
        result = g.add(rows, g.counts(np.rint(bias * units / roomy), rows), scale)
    return g.split(result, [node.size for node in nodes])
