"""Rewrites around the matrix products of a float graph. None changes what the graph computes."""

from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Graph, Node
from edgernn.passes.rewrite import rebuild, use_counts


def split_gates(graph: Graph) -> Graph:
    """Give each slice of a product its own rows, so that it can have the scale that its user wants."""
    users, counts = graph.consumers(), use_counts(graph)

    def only_sliced(index: int) -> bool:
        parts = [graph.nodes[user] for user in users[index]]
        sliced = len(parts) == counts[index] and all(part.op == "slice" for part in parts)
        return graph.nodes[index].op == "linear" and sliced and sum(x.size for x in parts) <= graph.nodes[index].size

    def emit(new: Graph, index: int, node: Node) -> int:
        if node.op == "slice" and only_sliced(graph.nodes[index].inputs[0]):
            whole, rows = new.nodes[node.inputs[0]], slice(node["start"], node["start"] + node.size)
            node = replace(whole, size=node.size, attrs={name: value[rows] for name, value in whole.attrs.items()})
        return new.add(node)

    return rebuild(graph, emit)


def absorb_constants(graph: Graph) -> Graph:
    """Move a constant factor or term that follows a product into its weights and bias."""
    counts = use_counts(graph)

    def emit(new: Graph, index: int, node: Node) -> int:
        if node.op in ("mul", "add") and counts[graph.nodes[index].inputs[0]] == 1:
            product, constant = (new.nodes[source] for source in node.inputs)
            if (product.op, constant.op, product.size) == ("linear", "const", node.size):
                weights, bias, value = product["weights"], product["bias"], constant["value"]
                if node.op == "mul":
                    weights = weights * value[:, None]
                bias = bias * value if node.op == "mul" else bias + value
                node = replace(product, attrs={"weights": weights, "bias": bias.astype(np.float32)}, clock=node.clock)
        return new.add(node)

    return rebuild(graph, emit)


def join_products(graph: Graph) -> Graph:
    """`W @ x + U @ h`, as a cell that was written out has it, becomes one product with one 32-bit sum."""
    counts = use_counts(graph)

    def emit(new: Graph, index: int, node: Node) -> int:
        if node.op == "add" and len(set(node.inputs)) == 2 and all(counts[x] == 1 for x in graph.nodes[index].inputs):
            terms = [new.nodes[source] for source in node.inputs]
            if all((term.op, term.size, term.clock) == ("linear", node.size, node.clock) for term in terms):
                a, b = sorted(terms, key=lambda term: term.inputs)  # gates that share operands take them in one order
                attrs = {"weights": np.hstack([a["weights"], b["weights"]]), "bias": a["bias"] + b["bias"]}
                node = replace(a, inputs=a.inputs + b.inputs, attrs=attrs)
        return new.add(node)

    return rebuild(graph, emit)


def separate_operands(graph: Graph) -> Graph:
    """Let a product take the parts of a concatenation one by one, each at a scale of its own."""

    def parts(new: Graph, index: int) -> list[int]:
        node = new.nodes[index]
        return [part for source in node.inputs for part in parts(new, source)] if node.op == "concat" else [index]

    def emit(new: Graph, index: int, node: Node) -> int:
        if node.op == "linear":
            node = replace(node, inputs=tuple(part for source in node.inputs for part in parts(new, source)))
        return new.add(node)

    return rebuild(graph, emit)
