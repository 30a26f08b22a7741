"""Turning a calibrated float model into the integer model that `ir/fixed.py` defines."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from edgernn.ir.fixed import round_shift
from edgernn.ir.graph import Array, Format, Graph, Node
from edgernn.ir.model import Model
from edgernn.ir.verify import tokens_of, verify
from edgernn.passes.bounds import Interval, hull, prove_bounds
from edgernn.passes.calibrate import Calibration, digest, output_port
from edgernn.passes.cells import FINE, REFINED_HEADROOM, emit_refined
from edgernn.passes.exponents import HEADROOM, plan_exponents, reach_of
from edgernn.passes.matrices import Rows, as_fraction, operand_steps, residual, round_products
from edgernn.passes.ports import port_exponent
from edgernn.passes.rounding import Rounder
from edgernn.passes.rules import INT16, RULES

# Products that share their operands, or one table: (graph, first node). It is rounded, and refined, as a whole.
Matrix = tuple[int, int]

SMALL_TABLE = 1024  # entries; below this, int8 would save too little to be worth its error


def matrices(model: Model) -> dict[Matrix, list[int]]:
    found: dict[Any, list[int]] = {}
    for stage, graph in enumerate(model.graphs):
        for index, node in enumerate(graph.nodes):
            if node.op == "linear" or (node.op == "lookup" and node["table"].size > SMALL_TABLE):
                found.setdefault((stage, node.inputs if node.op == "linear" else index), []).append(index)
    return {(stage, members[0]): members for (stage, _), members in found.items()}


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
        self.arriving: dict[str, int] = {name: exponent for name, (exponent, _) in arriving.items()}
        self.proved = prove_bounds(self.source, {name: bounds for name, (_, bounds) in arriving.items()})
        peaks = calibration.peaks[stage]
        reaches = np.array([reach_of(*each) for each in zip(self.source.nodes, peaks, self.proved, strict=True)])
        refined_cells = {cell.nodes[-1]: cell for cell in calibration.wide_cells[stage] if cell.parts}
        for cell in calibration.wide_cells[stage]:
            if cell.parts:
                reaches[cell.nodes] *= REFINED_HEADROOM
            else:
                reaches[cell.nodes] = reaches[cell.nodes].clip(
                    max=calibration.cell_limits.get((stage, cell.state), np.inf)
                )
        self.table_reaches = np.minimum(reaches, HEADROOM * peaks)
        self.planned = plan_exponents(self.source, reaches, self.arriving)
        for cell in refined_cells.values():
            assert cell.parts
            self.planned[cell.parts[1]] = FINE
        groups = {key: members for key, members in matrices(calibration.model).items() if key[0] == stage}
        self.siblings = {index: members for members in groups.values() for index in members}
        self.refined = {index for key in refined for index in groups.get(key, ())}
        self.steps = operand_steps(self.source, peaks, reaches, precision)
        self._made: dict[Any, int] = {}
        self.yielded: list[int] = []
        tokens, coarse_updates = tokens_of(self.source), dict[int, int]()
        for index, node in enumerate(self.source.nodes):
            node = replace(node, inputs=tuple(self.yielded[source] for source in node.inputs))
            if index in refined_cells:
                value, coarse_updates[index] = emit_refined(self, refined_cells[index])
            else:
                value = self.graph.add(node) if index in tokens else RULES[node.op](self, index, node)
            self.yielded.append(value)
        for state, update in self.source.updates.items():
            value = coarse_updates.get(update, self.yielded[update])
            self.graph.updates[self.yielded[state]] = self.at(value, self.planned[state])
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
    """`precision` is "int8" or "int16". Refining gives a product a residual matrix, and a table 16 bits."""
    return assemble(calibration, quantize_graphs(calibration, precision, refined))
