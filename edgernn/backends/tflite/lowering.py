"""One integer step graph as TFLite operators. Each node becomes a `[1, size]` tensor at the node's scale."""

from collections.abc import Callable, Mapping

import numpy as np

from edgernn.backends.tflite import wide
from edgernn.backends.tflite.arithmetic import FULL_SCALE, UNIT, Arithmetic
from edgernn.backends.tflite.products import Operand, Product, alike, lower_products
from edgernn.backends.tflite.subgraph import Tensor
from edgernn.ir.graph import Array, Graph, Node

_GATES = {"sigmoid": "LOGISTIC", "tanh": "TANH"}
# The step of the gates' table. It is no power of two, which keeps LiteRT from its own, coarser, method.
_GATE_SCALE = 1 / 3072
# How far a gate's input need reach: until it is flat to 16 bits, or until an 8-bit step would cost more.
_GATE_REACH = {("sigmoid", 16): 10.6, ("tanh", 16): 5.3, ("sigmoid", 8): 7.0, ("tanh", 8): 3.2}
_INT8_HEADROOM = 1.15
_MOST_RUNS = 12  # of consecutive elements, beyond which slices cost more than a GATHER
_WIDEST_SOFTMAX = 64  # SOFTMAX gives each element at least one count, which would add up in a wider one


def scale_of(node: Node) -> float:
    return 2.0**-node.format.exponent if node.format else 0.0


class Lowering:
    """`sources` has the tensor of each input and state. `row_peaks` has the range of each 8-bit product's rows."""

    def __init__(self, g: Arithmetic, graph: Graph, sources: Mapping[int, Tensor], row_peaks: Mapping[int, Array]):
        self.g, self.graph, self.row_peaks = g, graph, row_peaks
        self.users, self.kept = graph.consumers(), {*graph.outputs.values(), *graph.updates.values()}
        self.tensors = dict(sources)
        for index, node in enumerate(graph.nodes):
            if index in self.tensors:
                continue
            if node.op == "linear":
                self._lower_siblings(index)
            elif node.op == "add" and self._gate_after(index):
                a, b = (self.tensors[source] for source in node.inputs)
                self.tensors[index] = g.add(a, b, _GATE_SCALE if scale_of(node) < 1 / 16 else scale_of(node))
            else:
                self.tensors[index] = RULES[node.op](self, node, *(self.tensors[source] for source in node.inputs))

    def _gate_after(self, index: int) -> str | None:
        """The gate that alone takes a value, if there is one."""
        if index in self.kept or len(self.users[index]) != 1:
            return None
        (user,) = self.users[index]
        op = self.graph.nodes[user].op
        return self._gate_after(user) if op == "shift" else op if op in _GATES else None

    def _result_scale(self, index: int) -> float:
        return _GATE_SCALE if self._gate_after(index) else scale_of(self.graph.nodes[index])

    def _product(self, index: int, bits: int) -> Product:
        node, gate = self.graph.nodes[index], self._gate_after(index)
        reach = np.full(node.size, _GATE_REACH[gate, 16 if bits > 8 else 8] if gate else FULL_SCALE * scale_of(node))
        return Product(node, reach if bits > 8 else np.minimum(reach, _INT8_HEADROOM * self.row_peaks[index]))

    def _operand(self, index: int) -> Operand:
        narrow, (tensor, gain) = self.graph.nodes[index], self.g.origin(self.tensors[index])
        step = scale_of(self.graph.nodes[narrow.inputs[0]]) * 2 ** narrow["shift"] / narrow["multiplier"]
        return Operand(tensor, step / gain)

    def _lower_siblings(self, index: int) -> None:
        nodes, scale = self.graph.nodes, self._result_scale(index)
        parts = nodes[index].inputs
        siblings = [user for user in self.users[parts[0]] if nodes[user].inputs == parts]
        siblings = [user for user in siblings if user not in self.tensors and alike(nodes[user], nodes[index])]
        siblings = [user for user in siblings if self._result_scale(user) == scale]
        operands = [self._operand(part) for part in parts]
        bits = nodes[parts[0]]["bits"]
        results = lower_products(self.g, operands, bits, [self._product(user, bits) for user in siblings], scale)
        self.tensors |= dict(zip(siblings, results, strict=True))

    def flag(self, index: int) -> Tensor:
        """1 where a value is not zero."""
        tensor, known = self.tensors[index], self.graph.nodes[index].format
        assert known
        if (known.exponent, known.low >= 0, known.high <= 1) == (0, True, True):
            return tensor
        return self.g.is_not_zero(tensor)


def _shift(q: Lowering, node: Node, x: Tensor) -> Tensor:
    return x if np.isclose(x.scale, _GATE_SCALE) else q.g.rescale(x, scale_of(node))


def _gate(q: Lowering, node: Node, x: Tensor) -> Tensor:
    return q.g.emit(_GATES[node.op], [q.g.before_rescaling(x)], scale=UNIT)


def _mix(q: Lowering, node: Node, share: Tensor, a: Tensor, b: Tensor) -> Tensor:
    roomy = 2 * scale_of(node)
    return q.g.add(b, q.g.multiply(share, q.g.subtract(a, b, roomy), roomy), scale_of(node))


def _gather(q: Lowering, node: Node, x: Tensor) -> Tensor:
    runs = np.split(node["indices"], np.flatnonzero(np.diff(node["indices"]) != 1) + 1)
    if x.dtype == np.int16 and len({(run[0], len(run)) for run in runs}) + len(runs) / 8 > _MOST_RUNS:
        return wide.shuffle(q.g, x, node["indices"])
    return q.g.concat([q.g.slice(x, int(run[0]), len(run)) for run in runs])


def _lookup(q: Lowering, node: Node, token: Tensor) -> Tensor:
    g, scale = q.g, scale_of(node)
    row = g.reshape(g.clip(token, 0, len(node["table"]) - 1), 1)
    if "multiplier" not in node.attrs:
        return wide.look_up(g, node["table"], row).exactly(scale)
    values = g.cast(g.gather(g.constant(node["table"], np.int8, 1 / 128), row), np.int16)
    return g.multiply(values, wide.look_up(g, node["multiplier"][:, None], row).exactly(scale), scale)


def _matvec(q: Lowering, node: Node, matrix: Tensor, vector: Tensor) -> Tensor:
    shape = (vector.size, node.size) if node["transposed"] else (node.size, vector.size)
    operands = [q.g.reshape(vector, 1, 1, vector.size), q.g.reshape(matrix, 1, *shape)]
    scale = min(scale_of(node), matrix.scale * vector.scale * 2.0**31)
    result = q.g.emit("BATCH_MATMUL", operands, (1, 1, node.size), scale=scale, adjY=not node["transposed"])
    return q.g.rescale(q.g.reshape(result, 1, node.size), scale_of(node))


def _in_rows(q: Lowering, x: Tensor, rows: int) -> Tensor:
    return q.g.reshape(x, rows, x.size // rows)


def _reduce_sum(q: Lowering, node: Node, x: Tensor) -> Tensor:
    factor = node["multiplier"] * 2.0 ** -node["shift"] * scale_of(node) / x.scale
    return q.g.reshape(q.g.row_sums(_in_rows(q, x, node.size), scale_of(node), factor), 1, node.size)


def _softmax(q: Lowering, node: Node, x: Tensor, mask: Tensor | None = None) -> Tensor:
    g, rows, kept = q.g, node["groups"], None
    if mask is None and node.size <= _WIDEST_SOFTMAX * rows:
        shares = g.emit("SOFTMAX", [_in_rows(q, g.before_rescaling(x), rows)], scale=UNIT, beta=1.0)
        return g.reshape(shares, 1, node.size)
    if mask is not None:
        kept = q.flag(node.inputs[1])
        x, kept = g.select(kept, x, g.counts(-FULL_SCALE, x)), _in_rows(q, kept, rows)
    return g.reshape(wide.softmax(g, _in_rows(q, x, rows), kept, node["shift"]), 1, node.size)


RULES: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(_GATES, _gate),
    **dict.fromkeys(("copy", "narrow"), lambda q, node, x: x),  # a product narrows its operands together
    "const": lambda q, node: q.g.constant([node["value"]], np.int16, scale_of(node)),
    "concat": lambda q, node, *parts: q.g.concat(parts),
    "slice": lambda q, node, x: q.g.slice(x, node["start"], node.size),
    "gather": _gather,
    "lookup": _lookup,
    "matvec": _matvec,
    "shift": _shift,
    "add": lambda q, node, a, b: q.g.add(a, b, scale_of(node)),
    "sub": lambda q, node, a, b: q.g.subtract(a, b, scale_of(node)),
    "mul": lambda q, node, a, b: q.g.multiply(a, b, scale_of(node)),
    "div": lambda q, node, a, b: wide.divide(q.g, a, b, node["shift"], scale_of(node)),
    "max": lambda q, node, a, b: q.g.emit("MAXIMUM", [a, b]),
    "min": lambda q, node, a, b: q.g.emit("MINIMUM", [a, b]),
    "hypot": lambda q, node, a, b: wide.hypot(q.g, a, b),
    "greater": lambda q, node, a, b: q.g.is_positive(q.g.emit("SUB", [a, b], potScaleInt16=False)),
    "select": lambda q, node, _, a, b: q.g.select(q.flag(node.inputs[0]), a, b),
    "mix": _mix,
    "clip": lambda q, node, x: q.g.clip(x, node["low"], node["high"]),
    "function": lambda q, node, x: wide.interpolate(q.g, node["table"], wide.widen(q.g, x)).exactly(scale_of(node)),
    "reduce_sum": _reduce_sum,
    "reduce_max": lambda q, node, x: q.g.reshape(q.g.row_maxima(_in_rows(q, x, node.size)), 1, node.size),
    "softmax": _softmax,
    "rms_normalize": lambda q, node, x: wide.rms_normalize(q.g, x, node["epsilon"], node["gain"], scale_of(node)),
}
