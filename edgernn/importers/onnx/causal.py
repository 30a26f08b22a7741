"""PyTorch's way to write a causal convolution: pad both ends, then cut off the steps that the far end added."""

from collections import Counter
from dataclasses import replace

from edgernn.importers.onnx.file import OnnxGraph, OnnxNode


def _steps_cut(graph: OnnxGraph, node: OnnxNode) -> int:
    """`k` if this node is `x[:, :, :-k]`."""
    bounds = [graph.constant(name) for name in node.inputs[1:]] if node.op == "Slice" else []
    numbers = [bound.item() for bound in bounds if bound is not None and bound.size == 1 and bound.dtype.kind == "i"]
    if not len(numbers) == len(bounds) >= 3:
        return 0
    start, end, axis, *step = numbers
    return max(-end, 0) if start == 0 and axis in (2, -1) and step in ([], [1]) else 0


def without_cut_padding(graph: OnnxGraph) -> OnnxGraph:
    """The same graph, in which such a convolution no longer looks ahead, and so streams."""
    uses = Counter([*(name for node in graph.every_node() for name in node.inputs), *(y.name for y in graph.outputs)])
    changed = {}
    for node in graph.nodes:
        conv = graph.producers.get(node.inputs[0]) if (cut := _steps_cut(graph, node)) else None
        if conv and conv.op == "Conv" and uses[node.inputs[0]] == 1 and conv.attrs.get("strides", [1]) == [1]:
            match conv.attrs.get("pads"):
                case [int(before), int(after)] if cut <= after:
                    changed[conv] = replace(conv, attrs={**conv.attrs, "pads": [before, after - cut]})
                    changed[node] = replace(node, op="Identity", inputs=node.inputs[:1])
    return replace(graph, nodes=[changed.get(node, node) for node in graph.nodes])
