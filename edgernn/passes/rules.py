"""The integer form of each operator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from edgernn.ir import log_mel
from edgernn.ir.fixed import GATE_INPUT_EXPONENT, UNIT_EXPONENT, round_shift, tabulate
from edgernn.ir.graph import Array, Node
from edgernn.ir.ops import FUNCTIONS
from edgernn.passes.bounds import hull
from edgernn.passes.exponents import ALIGNED, INHERITS, finest_exponent
from edgernn.passes.matrices import operand_bits

if TYPE_CHECKING:
    from edgernn.passes.quantize import GraphQuantizer

INT16 = (-32768, 32767)


def _int16(values: Array, exponent: int) -> Array:
    return np.clip(np.rint(values.astype(np.float64) * 2.0**exponent), *INT16).astype(np.int16)


def _linear(q: GraphQuantizer, index: int, node: Node) -> int:
    bits, parts = operand_bits(node, q.precision), q.source.nodes[index].inputs
    operands, steps = zip(*(q.narrowed(part, bits, node) for part in parts), strict=True)
    terms = []
    for rows in q.rows(index, np.repeat(steps, [q.source.nodes[part].size for part in parts]), bits):
        coarsest, finest = rows.exponents_within_reach()
        exponent = min(max(q.planned[index], coarsest), finest)
        terms.append(q.at(q.emit(replace(node, inputs=operands), exponent, **rows.attrs(exponent)), q.planned[index]))
    return terms[0] if len(terms) == 1 else q.emit(replace(node, op="add", inputs=tuple(terms)), q.planned[index])


def _lookup(q: GraphQuantizer, index: int, node: Node) -> int:
    table = _int16(node["table"], q.planned[index])
    if index in q.refined or index not in q.siblings:
        return q.emit(node, q.planned[index], (table.min(), table.max()), table=table)
    multiplier = np.minimum(np.ceil(np.abs(table.astype(np.float32)).max(axis=1) * 128 / 127), 32767)
    small = np.clip(np.rint(table * (128 / np.maximum(multiplier, 1))[:, None]), -127, 127).astype(np.int8)
    return q.emit(node, q.planned[index], INT16, table=small, multiplier=multiplier.astype(np.int16))


def _const(q: GraphQuantizer, index: int, node: Node) -> int:
    value = _int16(node["value"], q.planned[index])
    return q.emit(node, q.planned[index], (value.min(), value.max()), value=value)


def _state(q: GraphQuantizer, index: int, node: Node) -> int:
    return q.emit(node, q.planned[index], INT16, name=node["name"], initial=_int16(node["initial"], q.planned[index]))


def _aligned(q: GraphQuantizer, index: int, node: Node) -> int:
    exponent, inputs, which = q.planned[index], list(node.inputs), ALIGNED.get(node.op, slice(None))
    inputs[which] = [q.at(value, exponent) for value in inputs[which]]
    if node.op == "mix":
        inputs[0] = q.at(inputs[0], UNIT_EXPONENT)
    node = replace(node, inputs=tuple(inputs))
    if node.op in ("add", "sub"):
        return q.emit(node, exponent, q.corners(node, int.__add__ if node.op == "add" else int.__sub__))
    if node.op == "clip":
        low, high = _int16(np.array([node["low"], node["high"]]), exponent).tolist()
        return q.emit(node, exponent, (low, high), low=low, high=high)
    if node.op == "greater":
        return q.emit(node, 0, (0, 1))
    return q.emit(node, exponent, (0, 46341) if node.op == "hypot" else hull(*map(q.span, inputs[which])))


def _gate(q: GraphQuantizer, index: int, node: Node) -> int:
    node = replace(node, inputs=(q.at(node.inputs[0], GATE_INPUT_EXPONENT[node.op]),))
    return q.emit(node, UNIT_EXPONENT, (0 if node.op == "sigmoid" else -32767, 32767))


def _product_shift(q: GraphQuantizer, index: int, node: Node, most: int) -> tuple[int, int]:
    """The exponent of a product of two values, and the shift that gives it."""
    exact = sum(map(q.exponent, node.inputs))
    shift = min(max(exact - q.planned[index], 0), most)
    return exact - shift, shift


def _mul(q: GraphQuantizer, index: int, node: Node) -> int:
    exponent, shift = _product_shift(q, index, node, 30)
    return q.emit(node, exponent, q.corners(node, lambda a, b: round_shift(a * b, shift)), shift=shift)


def _matvec(q: GraphQuantizer, index: int, node: Node) -> int:
    exponent, shift = _product_shift(q, index, node, 62)
    return q.emit(node, exponent, shift=shift, transposed=node["transposed"])


def _div(q: GraphQuantizer, index: int, node: Node) -> int:
    unshifted = q.exponent(node.inputs[0]) - q.exponent(node.inputs[1])
    shift = min(max(q.planned[index] - unshifted, 0), 15)
    return q.emit(node, unshifted + shift, shift=shift)


def _function(q: GraphQuantizer, index: int, node: Node) -> int:
    # The table spans all 16 bits, so an input that fills them gets the shortest pieces.
    if reach := q.table_reaches[q.source.nodes[index].inputs[0]]:
        node = replace(node, inputs=(q.at(node.inputs[0], finest_exponent(reach)),))
    with np.errstate(over="ignore"):
        exact = FUNCTIONS[node["name"]]
        table = tabulate(lambda x: np.minimum(exact(x), 1e30), q.exponent(node.inputs[0]), q.planned[index])
    return q.emit(node, q.planned[index], (table.min(), table.max()), name=node["name"], table=table)


def _reduce_sum(q: GraphQuantizer, index: int, node: Node) -> int:
    ratio = node["factor"] * 2.0 ** (q.planned[index] - q.exponent(node.inputs[0]))
    shift = min(max(13 - math.floor(math.log2(abs(ratio) or 1)), 0), 62)
    return q.emit(node, q.planned[index], multiplier=min(max(round(ratio * 2**shift), -32767), 32767), shift=shift)


def _softmax(q: GraphQuantizer, index: int, node: Node) -> int:
    exponent = min(max(q.exponent(node.inputs[0]), 0), 12)
    node = replace(node, inputs=(q.at(node.inputs[0], exponent), *node.inputs[1:]))
    return q.emit(node, UNIT_EXPONENT, (0, 32767), groups=node["groups"], shift=12 - exponent)


def _rms_normalize(q: GraphQuantizer, index: int, node: Node) -> int:
    exponent = math.floor(math.log2(32767 / node.size**0.5))
    epsilon = min(max(round(node["epsilon"] * node.size * 4.0 ** q.exponent(node.inputs[0])), 1), 2**50)
    return q.emit(node, exponent, gain=round(node.size**0.5 * 2**exponent), epsilon=epsilon)


RULES: dict[str, Callable[[GraphQuantizer, int, Node], int]] = {
    **dict.fromkeys((*ALIGNED, "greater"), _aligned),
    **dict.fromkeys(GATE_INPUT_EXPONENT, _gate),
    **dict.fromkeys(
        INHERITS, lambda q, _, node: q.emit(node, q.exponent(x := node.inputs[0]), q.span(x), **node.attrs)
    ),
    "input": lambda q, _, node: q.emit(node, q.arriving[node["name"]], INT16, **node.attrs),
    "const": _const,
    "state": _state,
    "linear": _linear,
    "lookup": _lookup,
    "mul": _mul,
    "matvec": _matvec,
    "div": _div,
    "function": _function,
    "reduce_sum": _reduce_sum,
    "softmax": _softmax,
    "rms_normalize": _rms_normalize,
    "log_mel": lambda q, _, node: q.emit(node, log_mel.OUTPUT_EXPONENT, (0, 32767), **node.attrs),
}
