"""The `onnx` back end: an export's `.onnx` files in ONNX Runtime."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from edgernn.backends.onnx.step import file_names
from edgernn.ir.graph import Array, Graph
from edgernn.runtime.folder import Export
from edgernn.runtime.stream import StagedStream, Stream


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a step is too short to share out
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxStep:
    """One stage from a fresh state, as a `schedule.Step`. Each sequence of a batch has its own state."""

    def __init__(self, session: onnxruntime.InferenceSession, graph: Graph) -> None:
        self.session, self.time = session, 0
        self.dtypes = {name: np.int32 if graph.nodes[x]["token"] else np.float32 for name, x in graph.inputs.items()}
        self.clocks = {name: graph.nodes[y].clock for name, y in graph.outputs.items()}
        self.fresh = {x.name: np.zeros(x.shape, np.float32) for x in session.get_inputs()[len(self.dtypes) :]}
        self.states: dict[int, dict[str, Array]] = {}

    def __call__(self, inputs: Mapping[str, Array], alive: Array) -> dict[str, Array]:
        rows = []
        for row in range(len(alive)):
            feed = {name: np.asarray(inputs[name][row : row + 1], dtype) for name, dtype in self.dtypes.items()}
            rows.append(self.session.run(None, feed | self.states.get(row, self.fresh)))
            self.states[row] = dict(zip(self.fresh, rows[-1][len(self.clocks) :], strict=True))
        self.time += 1
        return {
            name: np.concatenate([results[place] for results in rows])
            for place, (name, clock) in enumerate(self.clocks.items())
            if clock.fires(self.time - 1)
        }


def open_stream(export: Export) -> Stream:
    sessions = [open_session(export.read(name)) for name in file_names(export.plan)]
    return StagedStream(export.signature, lambda: list(map(OnnxStep, sessions, export.plan.source.graphs)))
