"""Pairing the state inputs of a streaming model with its state outputs.

Names and order cannot be trusted: converters sort and rename both. The pairs come from the arithmetic, in which a
state's next value lies closer to that state than to any other.
"""

import re
from typing import NamedTuple

import numpy as np

from edgernn.importers.onnx.attempt import Attempt, Pair, Source, sources_of
from edgernn.importers.onnx.file import Declared
from edgernn.importers.onnx.tensors import Tensor, sources_in
from edgernn.ir.graph import Array, Node
from edgernn.ir.ops import MOVES

_NAMED_AS_STATE = re.compile(r"state|hidden|cache|mem|(^|[^a-z])[hc]x?($|[^a-z])", re.IGNORECASE)
_PRODUCT = 100  # the distance across a matrix product, where other arithmetic has 1


class _Candidate(NamedTuple):
    """In the order of preference."""

    not_initial: bool  # the input is no recurrent node's initial state
    not_named: bool
    distance: float
    lateness: int  # of two equal outputs, the later one is the state and the earlier one the result
    input: str
    output: str


def _may_pair(x: Declared, y: Declared) -> bool:
    if not x.dims or not x.dtype or x.dtype.kind != "f":
        return False
    sizes = zip(x.dims, y.dims or x.dims, strict=False)
    return len(y.dims or x.dims) == len(x.dims) and all(a == b or str in (type(a), type(b)) for a, b in sizes)


def may_stream(source: Source) -> bool:
    return len(source.inputs) > 1 and any(_may_pair(x, y) for x in source.inputs for y in source.file.graph.outputs)


def _distances(nodes: list[Node], start: set[int]) -> dict[int, int]:
    found = dict.fromkeys(start, 0)
    for index, node in enumerate(nodes):
        if reached := [found[source] for source in node.inputs if source in found]:
            found[index] = min(reached) + (_PRODUCT if node.op == "linear" else node.op not in MOVES)
    return found


def _parts(y: Tensor) -> list[Array]:
    ids = y.ids.ravel()
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(sources_in(ids[order]))) + 1)


def _candidates(probe: Attempt, name: str, is_first: bool) -> list[_Candidate]:
    x, nodes, starts = probe.inputs[name], probe.trace.g.draft.nodes, probe.trace.initial_sources
    own = sources_of(x)
    initial, named = any(own & start for start in starts), bool(_NAMED_AS_STATE.search(name))
    given = set().union(*map(sources_of, probe.inputs.values()))
    # A recurrent node that starts from nothing the caller gave runs over a whole sequence in one call.
    if not (initial or named) and (is_first or not all(start & given for start in starts)):
        return []
    distances, found = _distances(nodes, own), []
    for place, (output, y) in enumerate(probe.outputs.items()):
        reached = {source: distances[source] for source in sources_of(y) if source in distances}
        if y.ids.shape != x.ids.shape or x.dtype.kind != "f" or y.dtype.kind != "f":
            continue
        if not reached and not (named and _NAMED_AS_STATE.search(output)):  # a cache may keep only the latest input
            continue
        distance = float(np.mean(list(reached.values()))) if reached else np.inf
        # A mask that multiplies an input, or a residual that is added to one, does not make it a state.
        applied = any(steps == 1 and nodes[source].op != "mix" for source, steps in reached.items())
        if initial or named or (min(reached.values()) < 2 * _PRODUCT and not applied):
            found.append(_Candidate(not initial, not named, distance, -place, name, output))
    return found


def pair_states(probe: Attempt) -> list[Pair]:
    """`probe` took every input as data of one call."""
    names = [name for name, x in probe.inputs.items() if x.ndim]
    chosen: dict[str, str] = {}
    for each in sorted(each for name in names for each in _candidates(probe, name, name == names[0])):
        if each.input not in chosen and each.output not in chosen.values() and len(chosen) < len(names) - 1:
            chosen[each.input] = each.output
    return [Pair(name, chosen[name], _parts(probe.outputs[chosen[name]])) for name in names if name in chosen]
