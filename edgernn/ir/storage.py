"""Models as plain data: JSON, with each array standing in it as a key into a table of arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.ir.graph import Array, Clock, Format, Graph, Node
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Read, Stage, Timeline
from edgernn.ir.verify import verify


def _encode_attr(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        value = np.ascontiguousarray(value)
        key = hashlib.blake2b(f"{value.dtype}{value.shape}".encode() + value.tobytes(), digest_size=10).hexdigest()
        arrays[key] = value
        return {"array": key}
    return {"number": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _decode_attr(value: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(value, dict):
        return value
    return arrays[value["array"]] if "array" in value else float(value["number"])


def encode(model: Model, arrays: dict[str, Array]) -> dict[str, Any]:
    """Adds the model's arrays to `arrays`, each distinct one once."""

    def node_data(node: Node) -> dict[str, Any]:
        attrs = {name: _encode_attr(value, arrays) for name, value in node.attrs.items()}
        return {**vars(node), "attrs": attrs, "clock": vars(node.clock), "format": node.format and vars(node.format)}

    return {
        **vars(model),
        "inputs": [asdict(port) for port in model.inputs],
        "outputs": [asdict(port) for port in model.outputs],
        "stages": [asdict(stage) for stage in model.stages],
        "graphs": [
            {"nodes": list(map(node_data, graph.nodes)), "outputs": graph.outputs, "updates": [*graph.updates.items()]}
            for graph in model.graphs
        ],
        "card": model.card.to_json(),
    }


def _timeline(data: Any) -> Timeline | None:
    return None if data is None else Timeline(**data)


def _port(data: dict[str, Any]) -> Port:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in data.items()}
    return Port(**{**fields, "timeline": _timeline(data["timeline"])})


def _stage(data: dict[str, Any]) -> Stage:
    reads = {name: Read(**read) for name, read in data["reads"].items()}
    return Stage(_timeline(data["timeline"]), reads, {name: _timeline(time) for name, time in data["writes"].items()})


def decode(data: dict[str, Any], arrays: Mapping[str, Array]) -> Model:
    """The verified model. Data of another shape raises whatever Python makes of it, for the caller to report."""

    def node(each: dict[str, Any]) -> Node:
        attrs = {name: _decode_attr(value, arrays) for name, value in each["attrs"].items()}
        clock, number = Clock(**each["clock"]), each["format"] and Format(**each["format"])
        return Node(each["op"], tuple(each["inputs"]), each["size"], attrs, str(each["layer"]), clock, number)

    parts = {
        "inputs": list(map(_port, data["inputs"])),
        "outputs": list(map(_port, data["outputs"])),
        "stages": list(map(_stage, data["stages"])),
        "graphs": [Graph(list(map(node, g["nodes"])), dict(g["outputs"]), dict(g["updates"])) for g in data["graphs"]],
        "card": Card.from_json(data["card"]),
    }
    model = Model(**{**data, **parts})
    verify(model)
    return model
