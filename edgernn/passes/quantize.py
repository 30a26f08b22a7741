"""Turning a calibrated float model into the integer model that `ir/fixed.py` defines."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from edgernn.ir import log_mel
from edgernn.ir.fixed import GATE_INPUT_EXPONENT, UNIT_EXPONENT, round_shift, tabulate
from edgernn.ir.graph import Array, Format, Graph, Node
from edgernn.ir.model import Model
from edgernn.ir.ops import FUNCTIONS
from edgernn.ir.verify import tokens_of, verify
from edgernn.passes.bounds import Interval, hull, prove_bounds
from edgernn.passes.calibrate import Calibration, digest, output_port
from edgernn.passes.exponents import ALIGNED, HEADROOM, INHERITS, finest_exponent, plan_exponents, reach_of
from edgernn.passes.matrices import Rows, as_fraction, operand_bits, operand_steps, residual, round_products
from edgernn.passes.ports import port_exponent
from edgernn.passes.rounding import Rounder

# Products that share their operands, or one table: (graph, first node). It is rounded, and refined, as a whole.
Matrix = tuple[int, int]

INT16 = (-32768, 32767)
SMALL_TABLE = 1024  # entries; below this, int8 would save too little to be worth its error


def matrices(model: Model) -> dict[Matrix, list[int]]:
    found: dict[Any, list[int]] = {}
    for stage, graph in enumerate(model.graphs):
        for index, node in enumerate(graph.nodes):
            if node.op == "linear" or (node.op == "lookup" and node["table"].size > SMALL_TABLE):
                found.setdefault((stage, node.inputs if node.op == "linear" else index), []).append(index)
    return {(stage, members[0]): members for (stage, _), members in found.items()}


def _int16(values: Array, exponent: int) -> Array:
    return np.clip(np.rint(values.astype(np.float64) * 2.0**exponent), *INT16).astype(np.int16)


class GraphQuantizer:
    """Emits the integer form of one graph. `yielded[i]` is the integer node that stands for float node `i`."""

    def __init__(
        self,
        calibration: Calibration,
        stage: int,
        precision: str,
        refined: Collection[Matrix],
        arriving: dict[str, tuple[int, Interval]],
    ) -> None:
        self.calibration, self.stage, self.precision = calibration, stage, precision
        self.source, self.graph = calibration.model.graphs[stage], Graph()
        self.arriving = {name: exponent for name, (exponent, _) in arriving.items()}
        self.proved = prove_bounds(self.source, {name: bounds for name, (_, bounds) in arriving.items()})
        peaks = calibration.peaks[stage]
        reaches = np.array([reach_of(*each) for each in zip(self.source.nodes, peaks, self.proved, strict=True)])
        self.table_reaches = np.minimum(reaches, HEADROOM * peaks)
        self.steps = operand_steps(self.source, peaks, reaches, precision)
        self.planned = plan_exponents(self.source, reaches, self.arriving)
        groups = {key: members for key, members in matrices(calibration.model).items() if key[0] == stage}
        self.siblings = {index: members for members in groups.values() for index in members}
        self.refined = {index for key in refined if key[0] == stage for index in groups[key]}
        self._made: dict[Any, int] = {}
        self.yielded: list[int] = []
        tokens = tokens_of(self.source)
        for index, node in enumerate(self.source.nodes):
            node = replace(node, inputs=tuple(self.yielded[source] for source in node.inputs))
            self.yielded.append(self.graph.add(node) if index in tokens else RULES[node.op](self, index, node))
        for state, update in self.source.updates.items():
            self.graph.updates[self.yielded[state]] = self.at(self.yielded[update], self.planned[state])
        self.graph.outputs = {name: self.yielded[index] for name, index in self.source.outputs.items()}

    def format(self, value: int) -> Format:
        found = self.graph.nodes[value].format
        assert found
        return found

    def exponent(self, value: int) -> int:
        return self.format(value).exponent

    def span(self, value: int) -> tuple[int, int]:
        low, high = (min(max(end, INT16[0]), INT16[1]) for end in (self.format(value).low, self.format(value).high))
        return low, high

    def emit(self, node: Node, exponent: int, span: tuple[Any, Any] = (-32769, 32768), **attrs: Any) -> int:
        """By default, nothing is proved and the operator must saturate."""
        return self.graph.add(replace(node, attrs=attrs, format=Format(exponent, int(span[0]), int(span[1]))))

    def corners(self, node: Node, unsaturated: Callable[..., int]) -> tuple[int, int]:
        results = [unsaturated(*corner) for corner in product(*map(self.span, node.inputs))]
        return min(results), max(results)

    def at(self, value: int, exponent: int) -> int:
        """The same number at another exponent."""
        bits = min(max(self.exponent(value) - exponent, -15), 15)
        if not bits:
            return value
        if (value, bits) not in self._made:
            node = replace(self.graph.nodes[value], op="shift", inputs=(value,))
            span = self.corners(node, lambda x: round_shift(x, bits) if bits > 0 else x << -bits)
            self._made[value, bits] = self.emit(node, self.exponent(value) - bits, span, bits=bits)
        return self.at(self._made[value, bits], exponent)

    def narrowed(self, part: int, bits: int, user: Node) -> tuple[int, float]:
        """A float node as an operand, and what one count of it is worth."""
        value = self.yielded[part]
        unit = 2.0 ** -self.exponent(value)
        multiplier, shift = as_fraction(max(unit / self.steps[part, bits], 2.0**-30))
        if (key := (value, "narrow", bits, user.clock)) not in self._made:
            node = replace(user, op="narrow", inputs=(value,), size=self.graph.nodes[value].size)
            span = self.corners(node, lambda x: round_shift(x * multiplier, shift))
            # Its exponent is nominal: the weights hold its true scale.
            self._made[key] = self.emit(node, 0, span, multiplier=multiplier, shift=shift, bits=bits)
        return self._made[key], unit * 2.0**shift / multiplier

    def rows(self, index: int, steps: Array, bits: int) -> list[Rows]:
        """The integer matrix of one product, then its residual's if it is refined."""
        members, cache = self.siblings[index], self.calibration.cache
        nodes = [self.source.nodes[member] for member in members]
        moments = self.calibration.moments[self.stage][nodes[0].inputs]
        if (self.stage, members[0]) not in cache:
            cache[self.stage, members[0]] = b"".join(map(digest, nodes))
        key = (cache[self.stage, members[0]], id(moments), steps.tobytes(), bits)
        rounded, count = cache.setdefault(key, []), 2 if index in self.refined else 1
        if len(rounded) < count:
            rounder = Rounder(moments, steps)
            exact = [(node["weights"] * steps.astype(np.float32), node["bias"].astype(np.float64)) for node in nodes]
            results = [self.planned[member] for member in members]
            if not rounded:
                rounded.append(round_products(exact, results, rounder, bits))
            if count == 2:
                rounded.append(round_products(list(map(residual, exact, rounded[0])), results, rounder, bits))
        return [each[members.index(index)] for each in rounded[:count]]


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


def quantize_graphs(calibration: Calibration, precision: str, refined: Collection[Matrix] = ()) -> list[GraphQuantizer]:
    model, done = calibration.model, []
    tensors: dict[str, tuple[int, Interval]] = {}
    for port in model.inputs:
        if port.kind != "token":
            most = 2.0 ** (15 - port_exponent(port))
            tensors[port.name] = (port_exponent(port), (-most, most))
    for index, stage in enumerate(model.stages):
        arriving = {name: tensors[read.tensor] for name, read in stage.reads.items() if read.tensor in tensors}
        done.append(q := GraphQuantizer(calibration, index, precision, refined, arriving))
        for name, value in q.source.outputs.items():
            if q.graph.nodes[q.yielded[value]].format:
                tensors[name] = (q.exponent(q.yielded[value]), hull(q.proved[value], (0.0, 0.0)))
    return done


def assemble(calibration: Calibration, done: list[GraphQuantizer]) -> Model:
    exponents = {
        name: node.format.exponent
        for q in done
        for name, index in q.graph.outputs.items()
        if (node := q.graph.nodes[index]).format
    }
    outputs = [output_port(calibration, port, exponents[port.name]) for port in calibration.model.outputs]
    model = replace(calibration.model, outputs=outputs, graphs=[q.graph for q in done])
    verify(model)
    return model


def quantize(calibration: Calibration, precision: str, refined: Collection[Matrix] = ()) -> Model:
    """`precision` is "int8" or "int16". Each refined product gets a residual matrix, and each table 16 bits."""
    return assemble(calibration, quantize_graphs(calibration, precision, refined))
