"""The integer form of the matrix products: each operand's step, and each row's weights, bias and multiplier."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgernn.ir.fixed import OPERAND_BITS
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.verify import INT32_MAX, LARGEST_SUM, largest_sums
from edgernn.passes.rounding import Rounder

_INT8_HEADROOM = 1.1  # each further bit of it would double an int8 operand's noise
_FULL_WIDTH_COLUMNS = 2048  # wider products give up operand bits, so that their sums fit 32
_FEWEST_LEVELS = 1024  # that an int16 operand keeps over its calibrated range when it yields bits to its weights
# A slightly coarser scale often suits a row's few most important weights far better. Small matrices try many.
_COARSEST_TRIED, _MOST_SCALES_TRIED, _WEIGHTS_TRIED = 1.15, 256, 1 << 19


def as_fraction(ratio: float) -> tuple[int, int]:
    """`(multiplier, shift)` such that `multiplier / 2**shift` is just under `ratio`."""
    shift = min(max(14 - math.floor(math.log2(ratio)), 0), 30)
    if 15 < shift < 20:  # 15 is one instruction on every vector unit, and ten bits of multiplier are plenty
        shift = 15
    return min(math.floor(ratio * 2.0**shift), 32767), shift


def operand_bits(node: Node, precision: str) -> int:
    too_wide = max(math.ceil(math.log2(node["weights"].shape[1] / _FULL_WIDTH_COLUMNS)), 0)
    return min(OPERAND_BITS[precision], max(OPERAND_BITS["int16"] - too_wide, 9))


def operand_steps(graph: Graph, peaks: Array, reaches: Array, precision: str) -> dict[tuple[int, int], float]:
    """What one count of each operand is worth, by (value, bits)."""
    products = [graph.nodes[index] for index in graph.find("linear")]
    finest = {}
    for node in products:
        bits = operand_bits(node, precision)
        for part in node.inputs:
            reach = reaches[part] or 1.0
            if precision == "int8" and graph.nodes[part].op != "lookup" and reach > 1.4 * peaks[part] > 0:
                reach = peaks[part] * _INT8_HEADROOM
            finest[part, bits] = reach / 2 ** (bits - 1)
    steps = dict(finest)
    if precision == "int8":
        return steps
    # A row has one scale, which its largest weights set. A coarser step makes an operand's weights larger, so
    # an operand with bits to spare gives them to weights that would otherwise get few levels.
    for inputs, bits in dict.fromkeys((x.inputs, operand_bits(x, precision)) for x in products if len(x.inputs) > 1):
        weights = np.abs(np.vstack([node["weights"] for node in products if node.inputs == inputs]))
        parts = np.split(weights, np.cumsum([graph.nodes[part].size for part in inputs])[:-1], axis=1)
        typical = [float(part.max(axis=1).mean()) for part in parts]
        largest = max(weight * finest[part, bits] for part, weight in zip(inputs, typical, strict=True))
        for part, weight in zip(inputs, typical, strict=True):
            if weight:
                steps[part, bits] = max(steps[part, bits], min(largest / weight, peaks[part] / _FEWEST_LEVELS))
    return steps


@dataclass(frozen=True)
class Rows:
    """A product's real result is `(weights @ operands + bias) * multiplier * 2**-exponent`."""

    weights: Array
    bias: Array
    multiplier: Array
    exponent: int
    bits: int

    @property
    def scales(self) -> Array:
        return self.multiplier * 2.0**-self.exponent

    def exponents_within_reach(self) -> tuple[int, int]:
        """The coarsest and finest result that a shift can give without overflow."""
        largest = int((largest_sums(self.weights, self.bias, self.bits) * self.multiplier >> 16).max()) + 2
        return self.exponent - 46, self.exponent - 16 + min(max(30 - largest.bit_length(), 0), 15)

    def attrs(self, result_exponent: int) -> dict[str, Any]:
        """Half a count of the result goes into the bias, so that the kernel's truncation rounds."""
        shift = self.exponent - 16 - result_exponent
        room = LARGEST_SUM - largest_sums(self.weights, self.bias, self.bits)
        half = np.minimum(np.rint(2.0 ** (15 + max(shift, 0)) / self.multiplier), room)
        bias = (self.bias + half).astype(np.int32)
        return {"weights": self.weights, "bias": bias, "multiplier": self.multiplier, "shift": shift}


def _row_scales(weights: Array, bias: Array, rounder: Rounder, bits: int) -> Array:
    # A channel that never moved may have a huge weight, from normalizing by no variance. It must not set the scale.
    magnitudes = np.abs(weights if rounder.varies.all() or not rounder.varies.any() else weights[:, rounder.varies])
    to_fit_int8 = magnitudes.max(axis=1) / 127
    to_fit_sum = (magnitudes.sum(axis=1) * 2.0 ** (bits - 1) + np.abs(bias)) / (0.9 * INT32_MAX)
    return np.maximum(to_fit_int8, to_fit_sum).astype(np.float64)


def _multiplier_exponents(largest_scales: list[float], results: list[int]) -> list[int]:
    """Such that the gates have one shift, and can be one kernel call, unless that starves a multiplier of bits."""
    finest = np.floor(np.log2([32767 / (scale or 1e-9) for scale in largest_scales])).astype(int)
    shared = (finest - results).min() + np.array(results)
    return [int(exponent) for exponent in np.where(shared >= finest - 7, shared, finest)]


def round_products(products: list[tuple[Array, Array]], results: list[int], rounder: Rounder, bits: int) -> list[Rows]:
    """Quantize products that share their operands, for results at these exponents.

    Each is (weights for one count of each operand, bias).
    """
    weights, bias = np.vstack([each for each, _ in products]), np.hstack([each for _, each in products])
    ends = np.cumsum([len(each) for _, each in products])
    spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    needed = _row_scales(weights, bias, rounder, bits)
    tried = np.geomspace(1, _COARSEST_TRIED, np.clip(_WEIGHTS_TRIED // weights.size, 1, _MOST_SCALES_TRIED))[:, None]
    while True:
        # The weights are rounded to the scale that the multiplier really gives, so its own rounding costs nothing.
        exponents = _multiplier_exponents([needed[span].max() * tried.max() for span in spans], results)
        unit = np.repeat(2.0 ** -np.array(exponents), np.diff([0, *ends]))
        multipliers = np.clip(np.ceil(needed * tried / unit), 1, 32767).astype(np.int16)
        best, rounded = rounder.best_of(weights, multipliers * unit)
        multiplier = multipliers[best, np.arange(len(best))]
        scales = multiplier * unit
        exact = weights / scales[:, None].astype(np.float32)
        whole_bias = np.rint(bias / scales + (exact - rounded) @ rounder.mean).astype(np.int64)
        overflows = largest_sums(rounded, whole_bias, bits) > LARGEST_SUM
        if not overflows.any():
            return [
                Rows(rounded[span], whole_bias[span], multiplier[span], exponent, bits)
                for span, exponent in zip(spans, exponents, strict=True)
            ]
        needed = np.where(overflows, scales * 1.25, needed)


def residual(product: tuple[Array, Array], rows: Rows) -> tuple[Array, Array]:
    """What rounding left out, for a second matrix to hold."""
    weights, bias = product
    return weights - (rows.weights * rows.scales[:, None]).astype(np.float32), bias - rows.bias * rows.scales
