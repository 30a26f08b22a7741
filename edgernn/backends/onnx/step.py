"""One graph as an ONNX model. Inputs are x, then the states; outputs are y, then the states in the same order.

Every tensor is `[1, size]`, and all states start at zero.
"""

import onnx
from onnx import TensorProto, helper

import edgernn
from edgernn.backends.onnx.operators import OPERATORS, OPSET, Writer
from edgernn.backends.plan import Plan
from edgernn.ir.graph import Graph
from edgernn.ir.verify import tokens_of
from edgernn.passes.clocks import starting_from_zeros, without_clocks


def file_names(plan: Plan) -> list[str]:
    stages = len(plan.source.graphs)
    return [f"{plan.name}.onnx"] if stages == 1 else [f"{plan.name}_stage{stage}.onnx" for stage in range(stages)]


def step_model(source: Graph, name: str) -> onnx.ModelProto:
    graph = starting_from_zeros(without_clocks(source))
    writer = Writer(reserved={*graph.inputs, *graph.outputs})
    states = {
        index: writer.unique(f"state{number}_{graph.nodes[index]['name']}")
        for number, index in enumerate(graph.updates)
    }
    inputs = {index: port for port, index in graph.inputs.items()} | states
    outputs = graph.outputs | {writer.unique(f"{states[state]}_next"): new for state, new in graph.updates.items()}

    names: list[str] = []
    for index, node in enumerate(graph.nodes):
        writer.layer = node.layer
        names.append(inputs.get(index) or OPERATORS[node.op](writer, node, *(names[x] for x in node.inputs)))
    writer.nodes += [helper.make_node("Identity", [names[index]], [port]) for port, index in outputs.items()]

    tokens = tokens_of(graph)

    def describe(port: str, index: int) -> onnx.ValueInfoProto:
        kind = TensorProto.INT32 if index in tokens else TensorProto.FLOAT
        return helper.make_tensor_value_info(port, kind, [1, graph.nodes[index].size])

    step = helper.make_graph(
        writer.nodes,
        name,
        [describe(port, index) for index, port in inputs.items()],
        [describe(port, index) for port, index in outputs.items()],
        writer.constants,
        doc_string="One step. Start every state at zero, and feed each state output back as the same state input.",
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model_gen_version(
        step, opset_imports=opsets, producer_name="edgernn", producer_version=edgernn.__version__
    )
