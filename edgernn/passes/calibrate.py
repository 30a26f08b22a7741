"""Measuring a float model's values over whole rollouts, for quantization to set its scales by."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.interpret import Sequences, run
from edgernn.ir.model import Model, Port
from edgernn.passes.affine import Affine
from edgernn.passes.cells import WideCell, find_wide_cells
from edgernn.passes.conditioning import condition
from edgernn.passes.ports import even_out_output, port_exponent, with_scales
from edgernn.passes.rewrite import use_counts
from edgernn.passes.spectra import lift_quiet_bins
from edgernn.passes.statistics import Moments, Recorder

LONG_ROLLOUT_STEPS = 1024
LONG_ROLLOUTS = 6
# A state that grows without end must saturate somewhere. Following it further would cost too much precision.
MOST_LONG_GROWTH = 4


@dataclass
class Calibration:
    """A model that computes what the source does, on the numbers that its ports' scales make of its inputs."""

    model: Model
    peaks: list[Array]  # for each graph, the largest magnitude of each node
    moments: list[dict[tuple[int, ...], Moments]]  # for each graph, by the inputs of a product
    left_to_ports: dict[str, Affine]  # true output = the graph's output * gain + offset
    row_peaks: list[list[Array]]  # for each graph, and each of its products in order, every row's largest magnitude
    wide_cells: list[list[WideCell]]  # for each graph
    cell_limits: dict[tuple[int, int], float] = field(default_factory=dict)  # where they saturate, by graph and state
    cache: dict[Any, Any] = field(default_factory=dict)  # work that several quantizations of it share

    def graph_inputs(self, sequences: Sequences) -> Sequences:
        return _graph_inputs(self.model.inputs, sequences)


def _graph_inputs(ports: Sequence[Port], sequences: Sequences) -> Sequences:
    def convert(port: Port) -> Sequence[Array]:
        if port.kind == "token":
            return sequences[port.name]
        if port.padding is not None:
            return [port.to_integers(each) / 32768 for each in sequences[port.name]]
        offset, unit = np.array(port.offset), np.array(port.scale) * 2.0 ** port_exponent(port)
        most = 2.0 ** (15 - port_exponent(port))  # padding can lie beyond what the port holds
        return [np.clip((each - offset) / unit, -most, most) for each in sequences[port.name]]

    return {port.name: convert(port) for port in ports}


def digest(node: Node) -> bytes:
    """Equal for products that have the same weights, which then stay equal as integers and are stored once."""
    return hashlib.blake2b(node["weights"].tobytes() + node["bias"].tobytes()).digest()


def _twins(graph: Graph) -> list[list[int]]:
    groups: dict[Any, list[int]] = {}
    for index in graph.find("linear"):
        node = graph.nodes[index]
        groups.setdefault((digest(node), *(graph.nodes[part].size for part in node.inputs)), []).append(index)
    return list(groups.values())


def _empty_moments(graph: Graph, twins: list[list[int]]) -> dict[tuple[int, ...], Moments]:
    moments: dict[tuple[int, ...], Moments] = {}
    for group in twins:
        first = graph.nodes[group[0]]
        shared = moments.get(first.inputs) or Moments.empty(first["weights"].shape[1])
        for index in group:
            moments.setdefault(graph.nodes[index].inputs, shared)
    return moments


def _record(model: Model, inputs: Sequences, moments: list[dict[tuple[int, ...], Moments]]) -> list[Recorder]:
    recorders = [Recorder(graph, each) for graph, each in zip(model.graphs, moments, strict=True)]
    run(model, inputs, recorders)
    for recorder in recorders:
        recorder.flush()
    return recorders


def long_rollouts(model: Model, inputs: Sequences) -> Sequences | None:
    """Short sequences end to end, for a model that may run on an endless stream: its state will grow further."""
    sums_up_a_clip = not model.outputs[0].timeline and (model.card.task or model.inputs[0].kind == "token")
    if not model.streams or model.window or sums_up_a_clip or not all(port.timeline for port in model.inputs):
        return None
    lengths = [len(each) for each in inputs[model.inputs[0].name]]
    if max(lengths) * 2 > min(sum(lengths), LONG_ROLLOUT_STEPS):
        return None
    count = min(-(-sum(lengths) // LONG_ROLLOUT_STEPS), LONG_ROLLOUTS)
    return {
        name: [part[:LONG_ROLLOUT_STEPS] for part in np.array_split(np.vstack(sequences), count)]
        for name, sequences in inputs.items()
    }


def _with_gains(model: Model, twins: list[list[list[int]]], recorders: list[Recorder]) -> Model | None:
    """The same function with its quiet elements lifted, if it has any."""
    graphs = []
    for graph, groups, recorder in zip(model.graphs, twins, recorders, strict=True):
        peaks = [np.maximum(-low, high) for low, high in zip(recorder.low, recorder.high, strict=True)]
        graphs.append(lift_quiet_bins(graph, groups, peaks))
    unchanged = all(new is old for new, old in zip(graphs, model.graphs, strict=True))
    return None if unchanged else replace(model, graphs=graphs)


def _even_out_outputs(model: Model, recorders: list[Recorder], left: dict[str, Affine]) -> None:
    """A product's rows can take any scale and offset at no cost. Scores of classes must keep a common one."""
    if model.card.task not in (None, "forecast"):
        return
    for graph, recorder in zip(model.graphs, recorders, strict=True):
        counts = use_counts(graph)
        for name in graph.outputs.keys() & {port.name for port in model.outputs}:
            index = graph.outputs[name]
            node, low, high = graph.nodes[index], recorder.low[index], recorder.high[index]
            if node.op == "linear" and counts[index] == 1 and (even := even_out_output(low, high)):
                weights, bias = node["weights"] / even.gain[:, None], (node["bias"] - even.offset) / even.gain
                graph.nodes[index] = replace(node, attrs={"weights": np.float32(weights), "bias": np.float32(bias)})
                recorder.low[index], recorder.high[index] = ((end - even.offset) / even.gain for end in (low, high))
                left[name] = even


def calibrate(model: Model, sequences: Sequences, input_scale: Array | None = None) -> Calibration:
    """`input_scale` fixes what one count of each input channel is worth."""
    model, left = condition(model, sequences, input_scale)
    inputs = _graph_inputs(model.inputs, sequences)
    twins = [_twins(graph) for graph in model.graphs]
    moments = [_empty_moments(graph, groups) for graph, groups in zip(model.graphs, twins, strict=True)]
    recorders = _record(model, inputs, moments)
    for graph, recorder in zip(model.graphs, recorders, strict=True):
        if not (finite := np.isfinite(recorder.peaks())).all():
            layer = graph.nodes[finite.argmin()].layer
            raise EdgernnError(
                f'layer "{layer}" overflows or yields NaN on the calibration data, in floating point.\n'
                "Check that the data is in the units, and no longer than the sequences, that the model was trained on."
            )
    if lifted := _with_gains(model, twins, recorders):
        model, twins = lifted, list(map(_twins, lifted.graphs))
        moments = list(map(_empty_moments, model.graphs, twins))
        recorders = _record(model, inputs, moments)
    _even_out_outputs(model, recorders, left)
    peaks = [recorder.peaks() for recorder in recorders]
    if (long_inputs := long_rollouts(model, inputs)) is not None:
        reached = _record(model, long_inputs, [{}])[0].peaks()
        peaks[0] = np.where(np.isfinite(reached), np.clip(reached, peaks[0], MOST_LONG_GROWTH * peaks[0]), peaks[0])
    for graph, groups, peak in zip(model.graphs, twins, peaks, strict=True):
        for group in groups:
            for alike in (group, *zip(*(graph.nodes[index].inputs for index in group), strict=True)):
                peak[list(alike)] = peak[list(alike)].max()
    row_peaks = [
        [np.maximum(-recorder.low[index], recorder.high[index]) for index in graph.find("linear")]
        for graph, recorder in zip(model.graphs, recorders, strict=True)
    ]
    return Calibration(model, peaks, moments, left, row_peaks, list(map(find_wide_cells, model.graphs, peaks)))


def output_port(calibration: Calibration, port: Port, exponent: int) -> Port:
    left = calibration.left_to_ports.get(port.name) or Affine.identity(port.size)
    return with_scales(port, left.gain * 2.0**-exponent, left.offset)
