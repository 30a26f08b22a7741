"""A model as plain data, for the manifest and for `inspect`."""

from typing import Any

import numpy as np

from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model, Port


def describe_port(port: Port) -> dict[str, Any]:
    known = {"vocabulary": port.vocabulary, "scale": port.scale, "offset": port.offset}
    return {
        "name": port.name,
        "size": port.size,
        "shape": list(port.shape if port.shape is not None else (port.size,)),
        "kind": port.kind,
        "each_step": port.timeline is not None,
        **{key: list(value) if isinstance(value, tuple) else value for key, value in known.items() if value},
    }


def describe_layers(model: Model) -> list[dict[str, Any]]:
    """Each layer's parameters, as the source counts them, and its multiplies each time that it runs."""
    multiplies: dict[str, int] = {}
    for graph in model.graphs:
        for node in graph.nodes:
            if node.inputs and node.layer:
                multiplies[node.layer] = multiplies.get(node.layer, 0) + graph.multiplies_of(node)
    return [
        {"layer": layer, "parameters": model.parameters.get(layer, 0), "multiplies": multiplies.get(layer, 0)}
        for layer in multiplies | model.parameters
    ]


def describe_states(model: Model) -> list[dict[str, Any]]:
    return [
        {"stage": stage, "layer": node.layer, "name": node["name"], "size": node.size}
        | ({"scale": 2.0**-node.format.exponent} if node.format else {})
        for stage, graph in enumerate(model.graphs)
        for node in graph.nodes
        if node.op == "state"
    ]


def describe(source: Model, integer: Model | None = None) -> dict[str, Any]:
    layers, model = describe_layers(source), integer or source
    return {
        "origin": source.origin,
        "task": source.card.task,
        "labels": source.card.labels,
        "features": source.card.features,
        "streams": source.streams,
        "stream_obstacle": source.stream_obstacle,
        "window": source.window,
        "inputs": list(map(describe_port, model.inputs)),
        "outputs": list(map(describe_port, model.outputs)),
        "states": describe_states(model),
        "layers": layers,
        "parameters": sum(layer["parameters"] for layer in layers),
        "multiplies": sum(layer["multiplies"] for layer in layers),
    }


def calibrated_ranges(model: Model, sequences: Sequences) -> dict[str, dict[str, list[float]]]:
    """Each channel's least and greatest value, rounded outwards to a 256th of its span: a range, not a sample."""
    ranges = {}
    for port in model.inputs:
        if port.kind == "real" and not port.rate:  # the front end has room for any PCM
            rows = np.vstack(sequences[port.name]).astype(np.float64)
            low, high = rows.min(axis=0), rows.max(axis=0)
            grain = 2.0 ** np.floor(np.log2(np.maximum(high - low, 1e-30)) - 8)
            ranges[port.name] = {
                "low": (np.floor(low / grain) * grain).tolist(),
                "high": (np.ceil(high / grain) * grain).tolist(),
            }
    return ranges
