"""The C of one fused loop: narrow the operands, then for each block of units run the products and the lanes."""

from collections.abc import Callable, Mapping

from edgernn.backends.c.constants import Constants
from edgernn.backends.c.fusion import Fusion, Sweep
from edgernn.backends.c.products import Product, group_products, wanted_block
from edgernn.backends.c.text import Lines, Names, block, call, plus, times, word
from edgernn.ir.graph import Node

UNROLLED_UNITS = 128  # and more, beside whose weights a longer loop over the lanes hardly shows
_NOUNS = {"add": "sum", "sub": "difference", "mul": "product", "shift": "scaled", "select": "chosen", "mix": "mixed"}
_NOUNS |= {"max": "larger", "min": "smaller", "greater": "above", "clip": "clipped", "sigmoid": "gate"}
_NOUNS |= {"tanh": "squashed", "linear": "row", "state": "old", "const": "constant"}


def lane_operation(node: Node, inputs: list[str]) -> str:
    saturates = bool(node.format and node.format.saturates)
    if node.op in ("add", "sub"):
        return call(f"ernn_{node.op}", *inputs, saturates)
    if node.op == "mul":
        return call("ernn_mul", *inputs, node["shift"], saturates)
    if node.op == "clip":
        raised = call("ernn_max", *inputs, call("ernn_splat", node["low"]))
        return call("ernn_min", raised, call("ernn_splat", node["high"]))
    if node.op != "shift":
        return call(f"ernn_{node.op}", *inputs)
    if node["bits"] < 0:
        return call("ernn_shift_left", *inputs, -node["bits"], saturates)
    return call("ernn_shift_right", *inputs, node["bits"]) if node["bits"] else inputs[0]


def _find_run(run: tuple[int, ...], within: tuple[int, ...]) -> int | None:
    return next((at for at in range(len(within)) if within[at : at + len(run)] == run), None)


class LoopWriter:
    """`address` gives the C pointer to any value in memory; `homes` has those of the nodes that are kept."""

    def __init__(
        self,
        fusion: Fusion,
        sweep: Sweep,
        constants: Constants,
        address: Callable[[int], str],
        homes: Mapping[int, str],
    ) -> None:
        self.fusion, self.sweep, self.constants, self.address, self.homes = fusion, sweep, constants, address, homes
        self.nodes, self.names = fusion.graph.nodes, Names()
        self.products = group_products(fusion.graph, sweep.nodes)
        self.element = "unit + i" if self.products else "i"
        self.results: dict[int, str] = {}  # where a product leaves each gate's lanes
        self.lanes: dict[object, str] = {}

    def lines(self) -> Lines:
        size = self.sweep.size
        if not self.products:
            return block(f"for (size_t i = 0; i < {size}; i += ERNN_LANES)", self._lane_body())
        narrowing, calls = self._products()
        body = [f"const size_t units = ernn_span({size}, unit, UNITS_AT_ONCE);", *calls]
        body += ["ERNN_UNROLL_LANES"] * (size >= UNROLLED_UNITS)
        body += block("for (size_t i = 0; i < units; i += ERNN_LANES)", self._lane_body())
        weights = self.constants.add_weights(f"{word(self.sweep.layer)}_weights", self.products)
        loop = block(f"for (size_t unit = 0; unit < {size}; unit += UNITS_AT_ONCE)", body)
        length = f"enum {{ UNITS_AT_ONCE = ERNN_BLOCK_OF({wanted_block(self.products)}) }};"
        return block("", [length, *narrowing, f"const uint32_t *w = {weights};", *loop])

    def _columns(self, product: Product, operands: tuple[int, ...], stops_short: bool = False) -> str:
        counts = [f"ERNN_COLUMNS_{product.width}({self.nodes[part].size})" for part in operands]
        if stops_short:
            counts[-1] = counts[-1].replace("ERNN_", "ERNN_LAST_")
        return " + ".join(counts)

    def _narrow(self, product: Product, buffer: str) -> tuple[Lines, list[str]]:
        """Fill a buffer with a product's operands. Returns the name of each part's term as well."""
        lines = [f"ERNN_ALIGNED ernn_operand{product.width}_t {buffer}[{self._columns(product, product.operands)}];"]
        terms = [self.names.new("term") for _ in product.operands]
        for position, (part, term) in enumerate(zip(product.operands, terms, strict=True)):
            node, to = self.nodes[part], plus(buffer, self._columns(product, product.operands[:position]))
            scaling = (node["multiplier"], node["shift"], node["bits"])
            lines.append(f"const uint32_t {term} = {call('ernn_narrow', to, self.address(part), node.size, *scaling)};")
        return lines, terms

    def _products(self) -> tuple[Lines, Lines]:
        """What runs once, and what runs for each block. Products read runs of each other's operands if they can."""
        narrowing, declarations, calls = Lines(), Lines(), Lines()
        buffers: dict[tuple[int, ...], tuple[str, list[str]]] = {}
        for product in self.products:
            own, gates = product.operands, len(product.gates)
            held = next((each for each in buffers if _find_run(own, each) is not None), own)
            if held not in buffers:
                lines, terms = self._narrow(product, name := self.names.new("operands"))
                narrowing += lines
                buffers[held] = (name, terms)
            (buffer, terms), at = buffers[held], _find_run(own, held) or 0
            member = self.names.new("rows")
            rows = call("ERNN_RESULT", member)
            declarations.append(
                f"ERNN_ALIGNED int16_t {member}[ERNN_BLOCK_ROWS({gates}, {self.sweep.size}, UNITS_AT_ONCE)];"
            )
            operands = (
                plus(buffer, self._columns(product, held[:at])),
                self._columns(product, own, not product.sparse),
            )
            scaling = (" + ".join(terms[at : at + len(own)]), product.bits, product.rows.sum_bits, product.shift)
            kernel = "ernn_sparse_linear" if product.sparse else "ernn_linear"
            calls.append(f"w = {call(kernel, rows, times(gates, 'units'), 'w', *operands, *scaling)};")
            for gate, index in enumerate(product.indices):
                self.results[index] = plus(plus(rows, times(gates, "i")), gate and times(gate, "n"))
        return narrowing, ["ERNN_RESULTS(", *(f"    {line}" for line in declarations), ")", *calls]

    def _define(self, lines: Lines, key: object, op: str, expression: str) -> str:
        self.lanes[key] = name = self.names.new(_NOUNS.get(op, "value"))
        lines.append(f"const ernn_lanes_t {name} = {expression};")
        return name

    def _operand(self, lines: Lines, source: int) -> str:
        root, start = self.fusion.views[source]
        if self.fusion.sweep_of.get(root) is self.sweep:
            return self.lanes[root]
        holder, size = self.nodes[root], self.nodes[source].size
        if holder.op == "const":
            values = holder["value"][start : start + size]
            if (values == values[0]).all():
                return call("ernn_splat", values[0])
            name = self.constants.add(f"{word(holder.layer)}_constant", values)
            expression = call("ernn_load_flash", plus(name, self.element), "n")
        elif size == 1:
            expression = call("ernn_splat", f"*({where})" if " " in (where := self.address(source)) else f"*{where}")
        else:
            expression = call("ernn_load", plus(self.address(source), self.element), "n")
        return self.lanes.get(expression) or self._define(lines, expression, holder.op, expression)

    def _lane_body(self) -> Lines:
        """Loads come first, where they overlap. Stores come last, so a loop can overwrite what it reads."""
        lines = [f"const size_t n = ernn_span({self.sweep.size}, {self.element}, ERNN_LANES);"]
        operations = [index for index in self.sweep.nodes if index not in self.results]
        for index, rows in self.results.items():
            self._define(lines, index, "linear", call("ernn_load", rows, "n"))
        for source in (source for index in operations for source in self.nodes[index].inputs):
            if self.fusion.sweep_of.get(self.fusion.views[source].root) is not self.sweep:
                self._operand(lines, source)
        for index in operations:
            node = self.nodes[index]
            inputs = [self._operand(lines, source) for source in node.inputs]
            self._define(lines, index, node.op, lane_operation(node, inputs))
        kept = [index for index in self.sweep.nodes if index in self.homes]
        return lines + [
            f"ernn_store({plus(self.homes[index], self.element)}, {self.lanes[index]}, n);" for index in kept
        ]
