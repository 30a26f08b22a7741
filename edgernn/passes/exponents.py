"""Choosing each value's power-of-two scale: as fine as its range allows, and so that few shifts are needed."""

import math

import numpy as np

from edgernn.ir import log_mel
from edgernn.ir.fixed import GATE_INPUT_EXPONENT, UNIT_EXPONENT
from edgernn.ir.graph import Array, Graph, Node
from edgernn.passes.bounds import Interval

HEADROOM = 2  # a value can go at least this far past its calibration before it saturates
# A proved bound can never be exceeded. That is worth up to this many times the calibrated range.
_WORTH_OF_PROOF = 32
_FINEST = 40

# The inputs that must have the result's exponent.
ALIGNED = {
    **dict.fromkeys(("add", "sub", "max", "min", "hypot", "concat", "clip"), slice(None)),
    **dict.fromkeys(("select", "mix"), slice(1, None)),
}
INHERITS = frozenset({"copy", "slice", "gather", "reduce_max"})
FIXED = {"sigmoid": UNIT_EXPONENT, "tanh": UNIT_EXPONENT, "softmax": UNIT_EXPONENT, "greater": 0}
FIXED["log_mel"] = log_mel.OUTPUT_EXPONENT


def reach_of(node: Node, peak: float, proved: Interval) -> float:
    """The magnitude that a value must be able to hold."""
    bound = max(-proved[0], proved[1])
    if node.op in ("const", "lookup") and "bounds" not in node.attrs:
        return bound * 32768 / 32767  # their largest value must be exact, where a gate's 1.0 may saturate
    return bound if "bounds" in node.attrs or bound <= _WORTH_OF_PROOF * peak else min(bound, HEADROOM * peak)


def finest_exponent(reach: float) -> int:
    return min(math.floor(math.log2(32768 / reach)), _FINEST) if reach > 0 else _FINEST


def plan_exponents(graph: Graph, reaches: Array, arriving: dict[str, int]) -> list[int]:
    """The exponent that each node should yield. Users are asked first, so a product yields what its gate takes."""
    nodes = graph.nodes
    finest = [finest_exponent(reach) for reach in reaches]
    for index in graph.needed_for(nodes[front_end].inputs[0] for front_end in graph.find("log_mel")):
        finest[index] = log_mel.PCM_EXPONENT  # PCM stays as it is, however quiet the calibration was
    offered = list(finest)  # going finer than this adds no information
    for index, node in enumerate(nodes):
        if node.op in INHERITS:
            finest[index], offered[index] = finest[node.inputs[0]], offered[node.inputs[0]]
        elif node.op == "input":
            offered[index] = arriving.get(node["name"], 0)
        else:
            offered[index] = FIXED.get(node.op, finest[index])
    # (exponent, whether saturating at it is harmless) from each user
    asked: list[list[tuple[int, bool]]] = [[] for _ in nodes]
    for index in graph.outputs.values():
        asked[index].append((_FINEST, False))
    for state, update in graph.updates.items():
        asked[update].append((finest[state], False))
    planned = [0] * len(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        exponent = max((e if harmless else min(e, finest[index]) for e, harmless in asked[index]), default=0)
        if len(set(asked[index])) > 1:
            exponent = min(exponent, finest[index])
        wishes = dict.fromkeys(node.inputs, (_FINEST, False))
        if node.op in GATE_INPUT_EXPONENT:
            wishes[node.inputs[0]] = (GATE_INPUT_EXPONENT[node.op], True)
        elif node.op == "clip":
            wishes[node.inputs[0]] = (exponent, True)
        elif node.op in ALIGNED:
            aligned = node.inputs[ALIGNED[node.op]]
            exponent = min(exponent, *(finest[x] for x in aligned), max(offered[x] for x in aligned))
            wishes |= dict.fromkeys(aligned, (exponent, False))
        elif node.op in INHERITS:
            wishes[node.inputs[0]] = (min(exponent, finest[index]), False)
        elif node.op == "greater":
            exponent = min(*(finest[x] for x in node.inputs), max(offered[x] for x in node.inputs))
            wishes = dict.fromkeys(node.inputs, (exponent, False))
        elif node.op == "mul" and any(nodes[x].op == "sigmoid" for x in node.inputs):
            # A shift of 15 is one instruction on every vector unit.
            wishes |= {
                x: (exponent, False) for x in node.inputs if nodes[x].op == "linear" and finest[x] - exponent < 4
            }
        planned[index] = exponent
        for source, wish in wishes.items():
            asked[source].append(wish)
    for state, update in graph.updates.items():
        while nodes[update].op in INHERITS:
            update = nodes[update].inputs[0]
        yields = offered[update] if nodes[update].op in (*FIXED, "input", "state") else planned[update]
        exact = np.all(nodes[state]["initial"] * 2.0**yields % 1 == 0) or yields > finest[state] - 4
        planned[state] = min(finest[state], yields) if exact else finest[state]
    return planned
