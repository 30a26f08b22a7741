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
from edgernn.ir.verify import largest_sums

# Rows share the 16 bits of a product's result. One that needs more room than this many times what the row with the
# largest weights needs has weights of little account, and gives up some of their bits.
_WIDEST_SPREAD = 16
_LEAST_OPERAND_GAIN = 1 / 4


class Operand(NamedTuple):
    tensor: Tensor
    step: float  # what a count of the graph's `narrow` node is worth


class Product(NamedTuple):
    node: Node
    reach: Array  # for each row, the magnitude beyond which its result may saturate


def _join(g: Arithmetic, operands: Sequence[Operand], bits: int) -> tuple[Tensor, float]:
    """The operands side by side, and how many of its counts make one of theirs.

    Only their ratios are fixed, so the widest operand that can stays as it is.
    """
    fullest = max(min(FULL_SCALE * x.tensor.scale / x.step, 2 ** (bits - 1)) for x in operands)
    most = FULL_SCALE / fullest
    suitable = [x for x in operands if _LEAST_OPERAND_GAIN <= x.step / x.tensor.scale <= 1.01 * most]
    kept = max(suitable, key=lambda x: x.tensor.size, default=None)
    gain, scale = (kept.step / kept.tensor.scale, kept.tensor.scale) if kept else (most, operands[0].step / most)
    joined = g.concat([x.tensor if x is kept else g.times(x.tensor, scale * gain / x.step, scale) for x in operands])
    return (g.emit("QUANTIZE", [joined], dtype=np.int8, scale=scale * gain), 1.0) if bits <= 8 else (joined, gain)


def _units(node: Node) -> Array:
    """What a count of each row's sum is worth."""
    assert node.format
    return node["multiplier"] * 2.0 ** (-16 - node["shift"] - node.format.exponent)


def _plain_bias(node: Node) -> Array:
    """Less the half count that makes the C's truncation round: these kernels round by themselves."""
    return node["bias"] - np.rint(2.0 ** (15 + max(node["shift"], 0)) / node["multiplier"])


def lower_products(
    g: Arithmetic, operands: Sequence[Operand], bits: int, products: Sequence[Product], scale: float
) -> list[Tensor]:
    x, gain = _join(g, operands, bits)
    nodes = [product.node for product in products]
    weights, bias = np.vstack([node["weights"] for node in nodes]), np.hstack([_plain_bias(node) for node in nodes])
    units, reach = np.hstack([_units(node) for node in nodes]), np.hstack([product.reach for product in products])
    sums = np.minimum(reach / units, largest_sums(weights, bias, bits))
    if bits <= 8:
        sums_per_count = np.maximum(sums / 127, 1)
    else:
        room = max(min(sums.max(), _WIDEST_SPREAD * sums[units.argmax()]), FULL_SCALE)
        shrink = np.minimum(room / np.maximum(sums, 1), 1)
        weights = weights.copy()
        weights[shrink < 1] = np.rint(weights[shrink < 1] * shrink[shrink < 1, None])
        bias, units, sums_per_count = bias * shrink, units / shrink, np.array(room * gain / FULL_SCALE)
    unit = float(units.max()) / gain
    result = g.product(x, weights, np.rint(bias * gain), unit, sums_per_count)
    gains = units / units.max() * sums_per_count / sums_per_count.max()
    scaled = g.times(g.cast(result, np.int16) if bits <= 8 else result, gains, scale)
    return g.split(scaled, [node.size for node in nodes])
