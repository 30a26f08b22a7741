"""How far one model's outputs are from another's, in all and layer by layer."""

from typing import Any

import numpy as np

from edgernn.ir.graph import Array
from edgernn.ir.interpret import Observer, Sequences, run
from edgernn.passes.calibrate import Calibration
from edgernn.passes.quantize import GraphQuantizer, assemble


def relative_error(got: Array, expected: Array) -> float:
    """RMS(got - expected) / RMS(expected - its mean). An output that never moves is measured against its size."""
    expected = expected.astype(np.float64)
    spread = expected.std()
    if not spread > 1e-6 * (size := np.abs(expected).max()):
        spread = size or 1.0
    return float(np.sqrt(np.mean((got - expected) ** 2)) / spread)


def output_error(got: Sequences, expected: Sequences) -> float:
    """The error of the worst output."""
    return max(relative_error(np.vstack(got[name]), np.vstack(expected[name])) for name in expected)


def _keeper(kept: dict[int, list[Array]]) -> Observer:
    def keep(values: list[Array | None], alive: Array) -> None:
        for index, rows in kept.items():
            if (value := values[index]) is not None:
                rows.append(value[alive])

    return keep


def error_by_layer(calibration: Calibration, done: list[GraphQuantizer], sequences: Sequences) -> list[dict[str, Any]]:
    """The error of each layer's last value, which includes what the layers before it passed on."""
    ends = {
        node.layer: (stage, index)
        for stage, q in enumerate(done)
        for index, node in enumerate(q.source.nodes)
        if node.inputs and node.layer and q.graph.nodes[q.yielded[index]].format
    }
    exact: list[dict[int, list[Array]]] = [{i: [] for s, i in ends.values() if s == q.stage} for q in done]
    integer: list[dict[int, list[Array]]] = [{q.yielded[index]: [] for index in exact[q.stage]} for q in done]
    run(calibration.model, calibration.graph_inputs(sequences), list(map(_keeper, exact)))
    run(assemble(calibration, done), sequences, list(map(_keeper, integer)))
    table = []
    for layer, (stage, index) in ends.items():
        value = done[stage].yielded[index]
        got = np.vstack(integer[stage][value]) * 2.0 ** -done[stage].exponent(value)
        table.append({"layer": layer, "error": relative_error(got, np.vstack(exact[stage][index]))})
    return table
