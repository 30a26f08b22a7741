"""Tracing a file under one layout, and turning the result into a model with ports."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError, UnsupportedModel
from edgernn.importers.onnx.file import Declared, OnnxFile
from edgernn.importers.onnx.layouts import Layout, Role
from edgernn.importers.onnx.limits import Budget
from edgernn.importers.onnx.tensors import (
    CASES,
    PROBE_LENGTHS,
    Tensor,
    ids_of,
    in_sample,
    is_uniform,
    samples_in,
    sources_in,
    tensor_of,
    without_sample,
)
from edgernn.importers.onnx.trace import Manner, Trace
from edgernn.importers.onnx.walk import Walker, obstacles_in
from edgernn.ir.builder import TIME, Value
from edgernn.ir.graph import Array
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Timeline
from edgernn.ir.staging import live_nodes


@dataclass(frozen=True)
class Pair:
    """An input that takes what an output gave one call earlier."""

    input: str
    output: str
    # The places of the elements that each state holds. Parts that are computed apart, such as h and c, each get
    # a state, and so a scale, of their own.
    parts: list[Array]


@dataclass(frozen=True)
class Source:
    """What all attempts on a file share."""

    file: OnnxFile
    budget: Budget
    tokens: Mapping[str, int]  # by input, its vocabulary
    fixed: Mapping[str, Array]  # inputs that are given a constant
    dropped: frozenset[str] = frozenset()  # outputs

    @property
    def inputs(self) -> list[Declared]:
        return [port for port in self.file.graph.inputs if port.name not in self.fixed]


@dataclass
class Attempt:
    source: Source
    layout: Layout
    trace: Trace
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    results: dict[str, tuple[Value, Port]] = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)
    progress: int = 0  # nodes traced


def _port(t: Trace, source: Source, layout: Layout, declared: Declared) -> Tensor:
    role, dtype = layout.roles[declared.name], declared.dtype or np.dtype(np.float32)
    kind: Any = "token" if declared.name in source.tokens else "real" if dtype.kind == "f" else "count"
    port = Port(declared.name, math.prod(t.budget.allow(role.shape)), TIME, kind, source.tokens.get(declared.name))
    if layout.lengths:
        shape = tuple(size for axis, size in enumerate(role.shape) if axis not in (role.batch, role.time))
        place = role.time - (role.batch is not None and role.batch < role.time) if role.time else 0
        port = replace(port, timeline=None if role.time is None else Timeline(role.axis), shape=shape, time_axis=place)
    value = t.g.input(port)
    if port.vocabulary:
        t.tokens.add_input(value, port.vocabulary)
    time = None if role.time is None else t.time.on(role.time, Timeline(role.axis))
    return Tensor(_over_batch(t, ids_of(value).reshape(role.shape), role), time, dtype)


def _over_batch(t: Trace, ids: Array, role: Role) -> Array:
    if role.batch is None or t.batch == 1:
        return ids
    t.budget.allow([t.batch, ids.size])
    return in_sample(ids, np.arange(1, t.batch + 1).reshape([-1 if a == role.batch else 1 for a in range(ids.ndim)]))


def _without_batch(t: Trace, y: Tensor) -> tuple[Array, int | None]:
    """The ids of one sample, and the axis that was the batch."""
    time_axis = y.time.axis if y.time else None
    for axis in sorted(range(y.ndim), key=lambda axis: axis == time_axis):
        if y.ids.shape[axis] != t.batch or (t.batch == 1 and axis == time_axis):
            continue
        samples = np.moveaxis(samples_in(y.ids), axis, -1)
        if is_uniform(without_sample(y.ids), axis) and ((samples == np.arange(1, t.batch + 1)) | (samples == 0)).all():
            return without_sample(y.ids.take([0], axis)), None if axis == time_axis else axis
    if t.batch > 1:
        raise EdgernnError("it does not have one result for each sample of the batch")
    return y.ids, None


def _result(t: Trace, layout: Layout, name: str, y: Tensor) -> tuple[Value, Port]:
    y = t.roller.as_last_step(t.time.within_step(y))
    ids, batch = _without_batch(t, y)
    if y.time and ids.shape[y.time.axis] > 1:
        y = t.time.spread(y)
        ids, batch = _without_batch(t, y)
    value = t.g.vector(ids)
    if layout.one_step:
        value = t.g.last(t.time.stepping(value, TIME))
    elif not layout.lengths:
        return t.time.stepping(value, TIME), Port(name, value.size, TIME)
    time = y.time.axis if y.time else None
    shape = tuple(size for axis, size in enumerate(ids.shape) if axis not in (batch, time))
    value = t.time.stepping(value, y.time.timeline) if y.time else value
    place = time - (batch is not None and batch < time) if time else 0
    return value, Port(name, value.size, value.timeline, shape=shape, time_axis=place)


def _states(t: Trace, pair: Pair, shape: tuple[int, ...]) -> tuple[Tensor, list[Value]]:
    ids = np.empty(math.prod(shape), np.int64)
    with t.g.layer(pair.input):
        states = [t.g.state("h", len(places), TIME) for places in pair.parts]
    for places, state in zip(pair.parts, states, strict=True):
        ids[places] = ids_of(state)
    return Tensor(ids.reshape(shape)), states


def attempt(source: Source, layout: Layout, pairs: Sequence[Pair] = (), manner: Manner = Manner.FULL) -> Attempt:
    lengths = {
        axis: np.full(CASES, length) if length else PROBE_LENGTHS + 1000 * place
        for place, (axis, length) in enumerate(layout.lengths.items())
    }
    t, graph = Trace(source.file, source.budget, lengths, layout.batch, manner), source.file.graph
    made, states = Attempt(source, layout, t), {}
    for pair in pairs:
        made.inputs[pair.input], states[pair.output] = _states(t, pair, layout.roles[pair.input].shape)
    for port in source.inputs:
        try:
            made.inputs[port.name] = made.inputs.get(port.name) or _port(t, source, layout, port)
        except EdgernnError as error:
            return replace(made, obstacles=[f'input "{port.name}": {error}'])
    walker, given = Walker(t), {**made.inputs, **source.fixed}
    with np.errstate(all="ignore"):
        traced = walker.run(graph, [given[port.name] for port in graph.inputs])
    outputs = {port.name: y for port, y in zip(graph.outputs, traced, strict=True) if port.name not in source.dropped}
    made.obstacles, made.progress = list(dict.fromkeys(obstacles_in(list(outputs.values())))), walker.traced
    for name, y in () if made.obstacles else outputs.items():
        try:
            with t.g.layer(graph.producers[name].name if name in graph.producers else name):
                made.outputs[name] = tensor_of(y)
                if not made.outputs[name].ids.size:
                    raise EdgernnError("it is empty")
                if name not in states or states.keys() == outputs.keys():
                    made.results[name] = _result(t, layout, name, made.outputs[name])
                for pair in (pair for pair in pairs if pair.output == name):
                    for places, state in zip(pair.parts, states[name], strict=True):
                        t.g.update(state, t.g.vector(made.outputs[name].ids.ravel()[places]))
        except EdgernnError as error:
            made.obstacles.append(f'output "{name}": {error}')
    return made


def to_model(made: Attempt, origin: str) -> Model:
    """Inputs that nothing reads are left out. A lone input is then "x", and a lone output "y"."""
    t, draft = made.trace, made.trace.g.draft
    live = set(live_nodes(draft, {name: value.index for name, (value, _) in made.results.items()}))
    nodes = [index for index, node in enumerate(draft.nodes) if node.op == "input"]
    used = {index: port for index, port in zip(nodes, t.g.ports, strict=True) if index in live}
    if not used:
        raise UnsupportedModel(["its outputs do not depend on its inputs"])
    t.g.ports = [replace(port, name="x" if len(used) == 1 else port.name) for port in used.values()]
    for index, port in zip(used, t.g.ports, strict=True):
        draft.nodes[index].attrs["name"] = port.name
    taken, results = {port.name for port in t.g.ports}, {}
    for name, result in made.results.items():
        name = "y" if len(made.results) == 1 else name
        while name in taken:
            name += "_out"
        taken.add(name)
        results[name] = result
    try:
        model = t.g.build({name: value for name, (value, _) in results.items()})
    except EdgernnError as error:
        raise UnsupportedModel([str(error)]) from error
    fixed = [length for length in made.layout.lengths.values() if length]
    bound = {axis: made.layout.lengths[axis] for index, axis in t.time.length_bound.items() if index in live}
    bound |= {TIME.axis: 1} if made.layout.one_step else {}
    return replace(
        model,
        step_limits={axis: [steps, steps] for axis, steps in bound.items() if steps},
        outputs=[replace(port, name=name) for name, (_, port) in results.items()],
        steps=max(fixed, default=1 if made.layout.one_step else None),
        parameters=t.parameters,
        origin=origin,
    )


def sources_of(x: Tensor) -> set[int]:
    return set(np.unique(sources_in(x.ids)).tolist()) - {-1}
