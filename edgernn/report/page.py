"""Filling in the page. Its plots are a few SVG shapes: importing a plotting library would double an export's time."""

import math
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from edgernn.backends.plan import Files, Plan
from edgernn.device.estimate import estimate_plan, is_priced
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences
from edgernn.report.accuracy import measure
from edgernn.report.boards import BOARDS
from edgernn.targets import TARGETS

_OPERATORS_SHOWN = {
    "linear": "matrix",
    "lookup": "table",
    "log_mel": "log-mel",
    "matvec": "attention",
    "softmax": "softmax",
    "rms_normalize": "normalization",
}


@dataclass(frozen=True)
class Plot:
    """Points and ticks as shares of the plot's width and height."""

    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, float]]  # (share, value)
    y_ticks: list[tuple[float, float]]


def _axis(values: Array) -> tuple[Array, list[tuple[float, float]]]:
    low, high = float(values.min()), float(values.max())
    rough = (high - low or 1) / 5
    decade = 10 ** math.floor(math.log10(rough))
    step = decade * next(factor for factor in (1, 2, 5, 10) if factor * decade >= rough)
    first = math.floor(low / step + 0.01)
    count = max(math.ceil(high / step - 0.01) - first, 1)
    return (values / step - first) / count, [(tick / count, (first + tick) * step) for tick in range(count + 1)]


def _plot(points: Array, from_zero: bool = False) -> Plot | None:
    if len(points) < 2:
        return None
    padded = np.vstack([points, [0, 0]]) if from_zero else points
    (x, x_ticks), (y, y_ticks) = _axis(padded[:, 0]), _axis(padded[:, 1])
    return Plot(list(zip(x.tolist(), y.tolist(), strict=True))[: len(points)], x_ticks, y_ticks)


def _layers(plan: Plan, manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The manifest's layers, with what each one holds and takes its input from."""
    errors = {row["layer"]: row["error"] for row in manifest.get("error_by_layer", [])}
    layers = {
        row["layer"]: {**row, "kinds": {}, "sources": {}, "size": 0, "state": 0, "error": errors.get(row["layer"])}
        for row in manifest["layers"]
    }
    for graph in plan.source.graphs:
        for node in graph.nodes:
            if (layer := layers.get(node.layer)) and node.op == "state":
                layer["state"] += node.size
            elif layer and node.inputs:
                before = [graph.nodes[source] for source in node.inputs]
                layer["sources"] |= {x.layer: None for x in before if x.layer in layers and x.layer != node.layer}
                layer["kinds"] |= {_OPERATORS_SHOWN[node.op]: None} if node.op in _OPERATORS_SHOWN else {}
                layer["size"] = node.size
    return [layer for layer in layers.values() if layer["size"]]


def _constant_bytes(plan: Plan) -> int:
    nodes = [node for graph in plan.model.graphs for node in graph.nodes]
    arrays = [value for node in nodes for value in node.attrs.values() if isinstance(value, np.ndarray)]
    return sum(map(len, {array.tobytes() for array in arrays}))


def render(plan: Plan, manifest: dict[str, Any], held_out: Sequences) -> Files:
    has_c = "c" in manifest["formats"]
    costs = {
        name: estimate_plan(plan, name)
        for name, target in TARGETS.items()
        if has_c and not target.is_host and is_priced(target)
    }
    accuracy = measure(plan.source, plan.model, held_out) if has_c else None
    text = resources.files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"count": "{:,.0f}".format, "percent": "{:.2%}".format}
    page = environment.from_string(text).render(
        m=manifest,
        name=plan.name,
        layers=_layers(plan, manifest),
        pairs=accuracy and _plot(accuracy.pairs),
        over_time=accuracy and _plot(accuracy.over_time * [1, 100], from_zero=True),
        constant_bytes=_constant_bytes(plan),
        costs=costs,
        boards=BOARDS,
    )
    return {"report.html": page}
