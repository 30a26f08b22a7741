"""A float model in the shape that quantization would give it, so that its cost can be told without any data."""

from dataclasses import replace

import numpy as np

from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.model import Model
from edgernn.passes.affine import fold_affine
from edgernn.passes.products import absorb_constants, separate_operands, split_gates
from edgernn.passes.rewrite import rebuild

# Each shift may need a kernel of its own. Sibling gates share one, and a model's lie close together.
_LIKELY_SHIFTS = 3


def thinned(weights: Array, sparsity: float) -> Array:
    """With that share of its blocks zeroed, evenly spread, as `train --sparsity` would leave it."""
    rows, columns = np.arange(len(weights))[:, None], np.arange(weights.shape[1])
    block = rows // SPARSE_ROWS * -(-weights.shape[1] // SPARSE_COLUMNS) + columns // SPARSE_COLUMNS
    return weights * (np.floor((block + 1) * sparsity) == np.floor(block * sparsity))


def _reshaped(model: Model, graph: Graph, bits: int, sparsity: float) -> Graph:
    folded = fold_affine(split_gates(graph), {}, {port.name for port in model.outputs})[0]
    cells = {node.layer for node in graph.nodes if node.op == "state" and node["name"] == "h"}
    narrowed, shifts = dict[int, int](), dict[tuple[int, ...], int]()

    def emit(new: Graph, _: int, node: Node) -> int:
        if node.op != "linear":
            return new.add(node)
        for part in node.inputs:
            if part not in narrowed:
                narrowed[part] = new.add(replace(new.nodes[part], op="narrow", inputs=(part,), attrs={"bits": bits}))
        weights = np.asarray(node["weights"])
        if sparsity and node.layer in cells:
            parts = np.split(weights, np.cumsum([new.nodes[part].size for part in node.inputs])[:-1], axis=1)
            weights = np.hstack([thinned(part, sparsity) for part in parts])
        shift = shifts.setdefault(node.inputs, len(shifts) % _LIKELY_SHIFTS)
        ones = np.ones(node.size, np.int32)
        attrs = {"weights": (weights != 0).astype(np.int8), "bias": ones, "multiplier": ones, "shift": shift}
        return new.add(replace(node, inputs=tuple(narrowed[part] for part in node.inputs), attrs=attrs))

    return rebuild(separate_operands(absorb_constants(folded)), emit)


def as_if_quantized(model: Model, bits: int, sparsity: float = 0.0) -> Model:
    """Its numbers mean nothing. A model that has that shape already stays as it is."""
    if model.is_integer or any(graph.find("narrow") for graph in model.graphs):
        return model
    return replace(model, graphs=[_reshaped(model, graph, bits, sparsity) for graph in model.graphs])
