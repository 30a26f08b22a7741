"""Trading the range of an LSTM's cell for its resolution.

A few cells reach 30 or 100, where their tanh has long been 1. Room for them leaves every cell so coarse that a
slow one stops moving: a change under half a count is rounded away at each step. Letting the few saturate often
costs far less. Whether it does is measured, never assumed.
"""

from edgernn.ir.graph import Graph
from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration, long_rollouts
from edgernn.passes.exponents import HEADROOM, finest_exponent
from edgernn.passes.held_out import HeldOut
from edgernn.passes.quantize import quantize

_NARROWEST = 16  # tanh tells nothing apart beyond about 5
_WORTHWHILE = 0.9  # of the error, for giving up half of the range


def _cell_nodes(graph: Graph, state: int) -> list[int]:
    """The nodes that carry a state to its update, if nothing else reads them but through a tanh."""
    users, carriers, pending = graph.consumers(), set[int](), [state]
    while pending:
        if (index := pending.pop()) not in carriers:
            if graph.nodes[index].op not in ("state", "mul", "add", "select") or index in graph.outputs.values():
                return []
            carriers.add(index)
            pending += [user for user in users[index] if graph.nodes[user].op != "tanh"]
    return sorted(carriers) if graph.updates[state] in carriers else []


def tighten_cells(calibration: Calibration, source: Model, sequences: Sequences) -> None:
    """Halve each wide cell's range for as long as that lowers the error on these calibration sequences."""
    wide = [
        (peaks, nodes)
        for graph, peaks in zip(calibration.model.graphs, calibration.peaks, strict=True)
        for state in graph.updates
        if HEADROOM * peaks[state] > _NARROWEST and (nodes := _cell_nodes(graph, state))
    ]
    if not wide:
        return
    usual, endless = HeldOut(source, sequences).probe, long_rollouts(source, sequences)
    # Saturation shows on the longest runs, so they decide where the model may make them.
    probe = HeldOut(source, endless) if endless else (usual.doubtful or usual).probe
    least = probe.error(quantize(calibration, "int16"))
    for peaks, nodes in wide:
        while (reach := 2.0 ** (15 - finest_exponent(HEADROOM * peaks[nodes].max()))) > _NARROWEST:
            before = peaks[nodes]
            peaks[nodes] = before.clip(max=reach / 2 / HEADROOM)
            if (error := probe.error(quantize(calibration, "int16"))) > _WORTHWHILE * least:
                peaks[nodes] = before
                break
            least = error
