"""An integer model as one subgraph for each stage, with the description that the wrappers run it by."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from edgernn.backends.tflite.arithmetic import Arithmetic
from edgernn.backends.tflite.flatbuffer import serialize
from edgernn.backends.tflite.lowering import Lowering, scale_of
from edgernn.backends.tflite.ports import from_source_units, has_one_scale, to_source_units, with_one_scale
from edgernn.backends.tflite.subgraph import Subgraph, Tensor
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.log_mel import log_mel_of
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Stage
from edgernn.passes.clocks import starting_from_zeros, without_clocks
from edgernn.passes.rewrite import prune


@dataclass
class Lowered:
    subgraph: Subgraph
    description: dict[str, Any]

    @cached_property
    def flatbuffer(self) -> bytes:
        return serialize(self.subgraph)

    @property
    def has_8_bit_products(self) -> bool:
        return any(x.code == "FULLY_CONNECTED" and x.inputs[0].dtype == np.int8 for x in self.subgraph.operators)


def _after_front_end(graph: Graph) -> tuple[Graph, dict[str, Any] | None]:
    """TFLite has no integer FFT, so the log mel energies become the input, and the wrappers compute them."""
    if not (found := graph.find("log_mel")):
        return graph, None
    (front_end,) = found
    before = graph.needed_for([front_end]) - {front_end}
    (name,) = (name for name, index in graph.inputs.items() if index in before)
    nodes = [replace(node, op="const") if index in before else node for index, node in enumerate(graph.nodes)]
    nodes[front_end] = replace(nodes[front_end], op="input", inputs=(), attrs={"name": name, "token": False})
    updates = {state: update for state, update in graph.updates.items() if state not in before}
    cut = prune(Graph(nodes, graph.outputs, updates))
    return cut, {"input": name, "log_mel": log_mel_of(graph.nodes[front_end]).to_json()}


def _in_port_order(names: Collection[str], ports: Sequence[Port]) -> list[str]:
    places = {port.name: place for place, port in enumerate(ports)}
    return sorted(names, key=lambda name: places.get(name, len(places)))


def _describe(tensor: Tensor, **more: Any) -> dict[str, Any]:
    return {"name": tensor.name, "size": tensor.size, "type": tensor.dtype.name, "scale": tensor.scale or None, **more}


class _StageWriter:
    def __init__(self, model: Model, normalized: Collection[str]) -> None:
        self.model, self.normalized, self.g = model, normalized, Arithmetic()
        self.taken: set[str] = set()

    def _unique(self, stem: str) -> str:
        numbered = (f"{stem}_{number}" for number in count(2))
        name = next(name for name in chain([stem], numbered) if name not in self.taken)
        self.taken.add(name)
        return name

    def _port_name(self, name: str, ports: Sequence[Port], usual: str) -> str:
        plain = usual if [port.name for port in ports] == [name] else name
        return self._unique(plain + "_normalized" * (name in self.normalized))

    def _input(self, node: Node, port: Port | None) -> Tensor:
        name = self._port_name(node["name"], self.model.inputs, "x")
        if port is None or port.kind == "token" or port.name in self.normalized:
            return self.g.add_input(name, node.size, np.int32 if node["token"] else np.int16, scale_of(node))
        x = self.g.add_input(name, node.size, np.int16, np.max(with_one_scale(port).scale or 0))
        return from_source_units(self.g, x, port, scale_of(node))

    def _output(self, name: str, y: Tensor) -> None:
        port = next((port for port in self.model.outputs if port.name == name), None)
        if port and name not in self.normalized:
            y = to_source_units(self.g, y, port)
        self.g.add_output(self._port_name(name, self.model.outputs, "y"), y)

    def write(self, stage: Stage, clocked: Graph, row_peaks: Sequence[Array]) -> Lowered:
        g, (clocked, front_end) = self.g, _after_front_end(clocked)
        graph = starting_from_zeros(without_clocks(clocked))
        inputs = _in_port_order(graph.inputs, self.model.inputs)
        outputs = _in_port_order(graph.outputs, self.model.outputs)
        ports = {} if front_end else {port.name: port for port in self.model.inputs}
        sources = {
            (index := graph.inputs[name]): self._input(graph.nodes[index], ports.get(stage.reads[name].tensor))
            for name in inputs
        }
        for index in graph.updates:
            state = graph.nodes[index]
            name = self._unique("/".join(filter(None, (state.layer, state["name"]))))
            sources[index] = g.add_input(name, state.size, np.int16, scale_of(state))
        # Only 8-bit products need their peaks, and they have no residual matrices to put the count out.
        tensors = Lowering(g, graph, sources, dict(zip(graph.find("linear"), row_peaks, strict=False))).tensors
        for name in outputs:
            self._output(name, tensors[graph.outputs[name]])
        for index, update in graph.updates.items():
            g.add_output(self._unique(sources[index].name + "_next"), tensors[update])
        g.drop_unused()
        clocks = [clocked.nodes[clocked.outputs[name]].clock for name in outputs]
        description = {
            "inputs": [_describe(x, reads=name) for x, name in zip(g.inputs, inputs, strict=False)],
            "outputs": [
                _describe(y, writes=name, **vars(clock))
                for y, name, clock in zip(g.outputs, outputs, clocks, strict=False)
            ],
            "states": [_describe(state) for state in g.inputs[len(inputs) :]],
            "front_end": front_end,
        }
        return Lowered(g, description)


def lower(
    model: Model, row_peaks: Sequence[Sequence[Array]], normalized: Collection[str] = ()
) -> tuple[Model, list[Lowered]]:
    """Return the model with the ports that the flatbuffers have, and its stages."""
    normalized = {port.name for port in (*model.inputs, *model.outputs) if not has_one_scale(port)} & {*normalized}
    stages = [
        _StageWriter(model, normalized).write(*each) for each in zip(model.stages, model.graphs, row_peaks, strict=True)
    ]
    inputs, outputs = (
        [port if port.name in normalized else with_one_scale(port) for port in ports]
        for ports in (model.inputs, model.outputs)
    )
    return replace(model, inputs=inputs, outputs=outputs), stages
