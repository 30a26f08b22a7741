"""Where each value of a step lives: in a register, a state, an output, or scratch memory that is used again."""

from dataclasses import dataclass, field

from edgernn.backends.c.fusion import Fusion
from edgernn.backends.lifetimes import Lifetime


@dataclass
class Homes:
    """By the node that a sweep computes. One that is in none of these never leaves its loop."""

    states: dict[int, int] = field(default_factory=dict)  # it is written straight over this state
    outputs: dict[int, str] = field(default_factory=dict)  # or straight into this output
    scratch: dict[int, Lifetime] = field(default_factory=dict)


def find_homes(fusion: Fusion) -> Homes:
    nodes, end = fusion.graph.nodes, len(fusion.sweeps)
    # The last sweep to read each holder. A read that is safe against a write in the same sweep counts as before it.
    last_read: dict[int, float] = {}
    for position, sweep in enumerate(fusion.sweeps):
        for node in (nodes[index] for index in sweep.nodes):
            for source in node.inputs:
                root = fusion.views[source].root
                if fusion.sweep_of.get(root) is not sweep:
                    ahead = nodes[source].op == "narrow" or fusion.in_lane(node, source)
                    last_read[root] = max(last_read.get(root, -1), position - 0.5 * ahead)
    last_read |= {fusion.views[value].root: end for value in fusion.ends}

    homes = Homes()
    position_of = {index: position for position, sweep in enumerate(fusion.sweeps) for index in sweep.nodes}
    for state, value in fusion.updates:
        root = fusion.views[value].root
        whole = nodes[root].size == fusion.size(value) == nodes[state].size and nodes[root].clock == nodes[state].clock
        if whole and root in position_of and last_read.get(state, -1) < position_of[root]:
            homes.states.setdefault(root, state)
    for name, index in fusion.graph.outputs.items():
        if index in position_of and fusion.sweep_of[index].output_only:
            homes.outputs.setdefault(index, name)
    for index, position in position_of.items():
        if index in last_read and index not in homes.states and index not in homes.outputs:
            homes.scratch[index] = Lifetime(position, int(last_read[index] + 0.5), nodes[index].size)
    return homes
