"""Telling real steps from padding."""

from edgernn.ir.builder import Builder, Value


def differs(g: Builder, x: Value, other: Value) -> Value:
    """1 where `x != other`, and 0 elsewhere."""
    source, constant = g.draft.nodes[x.index], g.draft.nodes[other.index]
    if source.op == "input" and constant.op == "const" and other.size == 1:
        # An input has one padding value: the first that it is compared with.
        marked = (node for node in g.draft.nodes if node.attrs.get("padding_of") == source["name"])
        if next(marked, constant)["value"] == constant["value"]:
            other = g.const(constant["value"])
            g.draft.nodes[other.index].attrs["padding_of"] = source["name"]  # for passes/padding.py
    return g.elementwise("max", g.elementwise("greater", x, other), g.elementwise("greater", other, x))
