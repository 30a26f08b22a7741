"""The `reference` back end: the integer interpreter, which is slow and defines what the C must give."""

from edgernn.ir.interpret import Interpreter
from edgernn.runtime.folder import Export
from edgernn.runtime.stream import StagedStream, Stream


def open_stream(export: Export) -> Stream:
    graphs = export.plan.model.graphs
    return StagedStream(export.signature, lambda: [Interpreter(graph) for graph in graphs], integers=True)
