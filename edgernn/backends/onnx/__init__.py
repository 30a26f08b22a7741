"""The float graph as ONNX: one step, with its state passed in and out."""

from edgernn.backends.onnx.step import file_names, step_model
from edgernn.backends.plan import Files, Plan


def render(plan: Plan) -> Files:
    """`<name>.onnx`, or one file for each stage of a model that cannot stream."""
    stages = zip(file_names(plan), plan.source.graphs, strict=True)
    return {name: step_model(graph, plan.name).SerializeToString() for name, graph in stages}
