"""Telling real steps from padding."""

from edgernn.ir.builder import Builder, Value


def differs(g: Builder, x: Value, other: Value) -> Value:
    """1 where `x != other`, and 0 elsewhere."""
    source, constant = g.draft.nodes[x.index], g.draft.nodes[other.index]
    below = above = other
    if source.op == "input" and constant.op == "const" and other.size == 1:
        below, above = g.const(constant["value"]), g.const(constant["value"])
        for side, bound in ((-1, below), (1, above)):  # for passes/padding.py
            g.draft.nodes[bound.index].attrs.update(padding_of=source["name"], side=side)
    return g.elementwise("max", g.elementwise("greater", x, above), g.elementwise("greater", below, x))
