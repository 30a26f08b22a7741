"""An LSTM's cell, the one value for which 16 bits can be too few.

A few cells reach 100, where their tanh has long been 1. Room for them leaves every cell so coarse that a slow one
stops moving: a change under half a count is rounded away at each step. So a wide cell is refined: a second state
keeps what rounding left out. One that is masked cannot be, and `cell_range.py` lets the few saturate instead.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from edgernn.ir.fixed import GATE_INPUT_EXPONENT, UNIT_EXPONENT
from edgernn.ir.graph import Array, Graph
from edgernn.passes.exponents import HEADROOM

if TYPE_CHECKING:
    from edgernn.passes.quantize import GraphQuantizer

NARROWEST = 16  # a range that leaves no cell too coarse, and beyond which tanh tells nothing apart
REFINED_HEADROOM = 4  # more than other values have, since it costs a refined cell no resolution
FINE = GATE_INPUT_EXPONENT["tanh"]


@dataclass(frozen=True)
class WideCell:
    state: int
    nodes: list[int]  # that carry the state to its update
    # The gate and the term of `gate * state + term`, if that is the whole update.
    parts: tuple[int, int] | None


def _carriers(graph: Graph, users: list[list[int]], state: int) -> list[int]:
    """The nodes that carry a state to its update, if nothing else reads them but through a tanh."""
    carriers, pending = set[int](), [state]
    while pending:
        if (index := pending.pop()) not in carriers:
            if graph.nodes[index].op not in ("state", "mul", "add", "select") or index in graph.outputs.values():
                return []
            carriers.add(index)
            pending += [user for user in users[index] if graph.nodes[user].op != "tanh"]
    return sorted(carriers) if graph.updates[state] in carriers else []


def _parts(graph: Graph, users: list[list[int]], carriers: list[int]) -> tuple[int, int] | None:
    if [graph.nodes[index].op for index in carriers] != ["state", "mul", "add"]:
        return None
    state, kept, update = carriers
    if graph.updates[state] != update or kept not in graph.nodes[update].inputs:
        return None
    gate, term = sum(graph.nodes[kept].inputs) - state, sum(graph.nodes[update].inputs) - kept
    return (gate, term) if graph.nodes[gate].is_gate and users[term] == [update] else None


def find_wide_cells(graph: Graph, peaks: Array) -> list[WideCell]:
    users = graph.consumers()
    found = [_carriers(graph, users, state) for state in graph.updates if HEADROOM * peaks[state] > NARROWEST]
    return [WideCell(nodes[0], nodes, _parts(graph, users, nodes)) for nodes in found if nodes]


def emit_refined(q: "GraphQuantizer", cell: WideCell) -> tuple[int, int]:
    """The update, with the cell as `coarse + rest`. Returns the new cell for tanh, and the coarse state's update."""
    assert cell.parts
    like = q.source.nodes[cell.nodes[-1]]
    coarse, kept = (q.yielded[index] for index in cell.nodes[:2])
    gate, term = q.at(q.yielded[cell.parts[0]], UNIT_EXPONENT), q.at(q.yielded[cell.parts[1]], FINE)
    exponent = q.exponent(coarse)

    def emit(op: str, at: int, *inputs: int, **attrs: Any) -> int:
        return q.emit(replace(like, op=op, inputs=inputs), at, **attrs)

    rest = emit("state", FINE, name="c_rest", initial=np.zeros(like.size, np.int16))
    minus_one = q.emit(
        replace(like, op="const", inputs=(), size=1),
        UNIT_EXPONENT,
        (-32768, -32768),
        value=np.array([-32768], np.int16),
    )
    entering = emit("add", FINE, term, emit("mul", FINE, gate, rest, shift=UNIT_EXPONENT))
    new_coarse = emit("add", exponent, q.at(kept, exponent), q.at(entering, exponent))
    leak = emit("mul", FINE, emit("add", UNIT_EXPONENT, gate, minus_one), coarse, shift=UNIT_EXPONENT + exponent - FINE)
    moved = q.at(emit("sub", exponent, new_coarse, coarse), FINE)
    # What it should have moved, less what it did. A change too large for those is not slow, and needs no rest.
    count = 1 << min(max(FINE - exponent, 0), 14)
    missed = emit("sub", FINE, emit("add", FINE, leak, entering), moved)
    new_rest = emit("clip", FINE, missed, low=-count, high=count)
    q.graph.updates[rest] = new_rest
    return emit("add", FINE, q.at(new_coarse, FINE), new_rest), new_coarse
