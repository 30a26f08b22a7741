"""Preparing a float model for quantization: scales for its inputs, folded into one product for each gate."""

from dataclasses import replace

import numpy as np

from edgernn.ir.graph import Array, Graph
from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model
from edgernn.ir.verify import verify
from edgernn.passes.affine import Affine, Intake, fold_affine
from edgernn.passes.padding import padding_of, without_padding
from edgernn.passes.ports import scale_input
from edgernn.passes.products import absorb_constants, join_products, separate_operands, split_gates


def _in_gates(graph: Graph) -> Graph:
    """One product for each gate, whether the source added its terms before it sliced them or after."""
    for _ in range(2):
        graph = join_products(split_gates(absorb_constants(graph)))
    return graph


def condition(model: Model, sequences: Sequences, input_scale: Array | None) -> tuple[Model, dict[str, Affine]]:
    """Return the model on the numbers that its ports hold, and what is left for its outputs' ports to apply."""
    reads = [read for stage in model.stages for read in stage.reads.values()]
    inputs, intakes = [], dict[str, Intake]()
    for port in model.inputs:
        if port.kind != "token":
            padding = padding_of(model, port)
            samples = without_padding(np.vstack(sequences[port.name]), padding)
            padded = padding == 0 or any(read.tensor == port.name and (read.offset or read.rows) for read in reads)
            port, intakes[port.name] = scale_input(port, samples, input_scale=input_scale, padded=padded)
            if padding is not None and port.kind == "real":
                port = replace(port, padding=padding)
                intakes[port.name] = replace(intakes[port.name], padding=port.to_integers(np.array(padding)) / 32768)
        inputs.append(port)
    graphs, left = [], dict[str, Affine]()
    for stage, graph in zip(model.stages, model.graphs, strict=True):
        arriving = {
            name: _tiled(intakes[read.tensor], read.rows or 1)
            for name, read in stage.reads.items()
            if read.tensor in intakes
        }
        graph, pending = fold_affine(_in_gates(graph), arriving, {port.name for port in model.outputs})
        graphs.append(separate_operands(absorb_constants(graph)))
        left |= pending
    conditioned = replace(model, inputs=inputs, graphs=graphs)
    verify(conditioned)
    return conditioned, left


def _tiled(intake: Intake, rows: int) -> Intake:
    centre, factor = (None if part is None else np.tile(part, rows) for part in (intake.centre, intake.factor))
    return Intake(
        Affine(np.tile(intake.arrives_as.gain, rows), np.tile(intake.arrives_as.offset, rows)),
        centre,
        factor,
        intake.padding,
    )
