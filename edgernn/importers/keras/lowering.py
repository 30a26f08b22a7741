"""From parsed layers to a `Model`: its ports, and the passes that settle what its inputs are."""

import copy
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from edgernn.card import Card
from edgernn.errors import EdgernnError, UnsupportedModel
from edgernn.importers.keras.call import run_network
from edgernn.importers.keras.registry import Layer, Wiring
from edgernn.importers.keras.release import Release
from edgernn.importers.keras.scope import MAX_CALLS, MAX_ELEMENTS_MOVED, Blocked, Findings, Scope
from edgernn.importers.keras.tensor import Shape, Tensor, changed, checked
from edgernn.ir.builder import TIME
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Timeline
from edgernn.layers.sound import pcm_input

MAX_INPUTS = 64
_MOST_PASSES = 6


def _faults(layer: Layer, label: str = "") -> Iterator[str]:
    subject = f'layer "{label}"' if label else f'model "{layer.name}"'
    yield from (f"{subject} ({layer.kind}) {fault}" for fault in layer.faults)
    if layer.wiring:
        for inner in dict.fromkeys(use.layer for use in layer.wiring.uses):
            yield from _faults(inner, f"{label}/{inner.name}" if label else inner.name)
    else:
        for inner in layer.inner.values():
            yield from _faults(inner, label)


def _input_shapes(model: Layer, wiring: Wiring) -> dict[str, Shape]:
    if not 0 < len(wiring.inputs) <= MAX_INPUTS:
        raise EdgernnError(f"it has {len(wiring.inputs)} inputs, and a model may have 1 to {MAX_INPUTS}")
    layers = {"": model} | {layer.name: layer for layer in model.inner.values()}
    shapes = {}
    for name, end in wiring.inputs.items():
        name = name if len(wiring.inputs) > 1 else "x"
        declared = layers[end.layer].input_shape
        if not declared:
            raise EdgernnError("it does not give the shape of its input: build the model, then save it")
        try:
            shapes[name] = checked(declared[1:]) or (1,)
        except EdgernnError as error:
            raise EdgernnError(f'input "{name}": {error}') from None
        if None in shapes[name][1:]:
            raise UnsupportedModel([f'input "{name}" has the shape {shapes[name]}, and only its steps may vary'])
    return shapes


def _timelines(shapes: dict[str, Shape], findings: Findings) -> dict[str, Timeline]:
    """For the inputs that are sequences. Those of one fixed length share an axis, as do those that layers join."""
    timed = [name for name, shape in shapes.items() if len(shape) > 1 or shape[0] is None or name in findings.sequences]
    # Beside a sequence, a single token describes it. By itself, it is one step of a model that is called for each.
    timed += [name for name in findings.vocabularies if name not in timed and (shapes[name] != (1,) or not timed)]
    first_of_length: dict[object, str] = {}
    axes = {name: first_of_length.setdefault(shapes[name][0] or name, name) for name in shapes if name in timed}
    for pair in sorted(findings.joined):
        kept, merged = (axes[name] for name in pair)
        axes = {name: kept if axis == merged else axis for name, axis in axes.items()}
    return {name: Timeline(axis) if len(set(axes.values())) > 1 else TIME for name, axis in axes.items()}


def _add_input(scope: Scope, name: str, shape: Shape, timeline: Timeline | None, card: Card) -> Tensor:
    step = shape[1:] if timeline else shape
    if card.audio:
        value = pcm_input(scope.g, name, math.prod(step), LogMel.from_json(card.audio))
    else:
        vocabulary = scope.findings.vocabularies.get(name)
        port = Port(name, math.prod(step), timeline, shape=None if len(step) == 1 else step)
        value = scope.g.input(replace(port, kind="token", vocabulary=vocabulary) if vocabulary else port)
    return Tensor(scope, value, shape, 0 if timeline else None)


def _output_names(wiring: Wiring, taken: set[str]) -> list[str]:
    """A layer with several outputs lends them one name, so the later ones are numbered."""
    names = []
    for wanted in [name for name, _ in wiring.outputs] if len(wiring.outputs) > 1 else ["y"]:
        names.append(
            next(name for n in range(len(taken) + 1) if (name := f"{wanted}_{n}" if n else wanted) not in taken)
        )
        taken.add(names[-1])
    return names


def _build(scope: Scope, names: list[str], outputs: list[Tensor]) -> Model:
    outputs = [y.along(y.time or 0) if y.is_repeated else y for y in outputs]
    model = scope.g.build({name: y.value for name, y in zip(names, outputs, strict=True)})
    model.outputs = [
        replace(port, shape=None if len(step := changed(y.shape, y.time)) == 1 else step, time_axis=y.time or 0)
        for port, y in zip(model.outputs, outputs, strict=True)
    ]
    return model


def _check_stateful(scope: Scope, model: Model, steps: int) -> None:
    """A stream has no calls, so it matches a stateful model only if the model forgets nothing between them."""
    forgetful = {node.layer for graph in model.graphs for node in graph.nodes if node.op == "state"}
    forgetful -= scope.stateful | scope.collecting
    if forgetful or not model.streams:
        why = f'layer "{min(forgetful)}" starts afresh at each call' if model.streams else model.stream_obstacle
        way_out = f"with --window {steps}, it is exported for one call at a time, from a fresh state"
        raise UnsupportedModel([f'layer "{min(scope.stateful)}" is stateful, but {why}; {way_out}'])


def _with_lengths(scope: Scope, model: Model, shapes: dict[str, Shape], window: int | None) -> Model:
    lengths = {port.timeline.axis: shapes[port.name][0] for port in model.inputs if port.timeline}
    limits = {
        axis: [(length or scope.longest()) if axis in scope.exact_axes else 1, length or scope.longest()]
        for axis, length in lengths.items()
        if axis in scope.exact_axes | scope.bounded_axes
    }
    free = {axis for axis, length in lengths.items() if length is None}
    if free:
        steps = scope.steps if free & (limits.keys() if window else scope.exact_axes) else None
        return replace(model, steps=steps, step_limits=limits)
    steps = max(lengths.values(), default=None)
    if scope.stateful and steps and window != steps:
        _check_stateful(scope, model, steps)
        return model
    return replace(model, steps=steps, step_limits=limits)


def _run(root: Layer, wiring: Wiring, shapes: dict[str, Shape], card: Card, first: Scope) -> tuple[Scope, list[Tensor]]:
    """Write the layers into a graph, again and again until they find out nothing new about the inputs."""
    findings = first.findings
    for _ in range(_MOST_PASSES):
        scope = Scope(first.release, first.steps, copy.deepcopy(findings), effort=first.effort)
        timelines, outputs = _timelines(shapes, findings), []
        inputs = [_add_input(scope, name, shape, timelines.get(name), card) for name, shape in shapes.items()]
        with suppress(Blocked):
            outputs = run_network(scope, wiring, inputs)
        if scope.effort.is_spent:
            break
        if scope.findings == findings:
            if not outputs:
                raise UnsupportedModel(dict.fromkeys([*_faults(root), *scope.obstacles]))
            return scope, outputs
        findings = scope.findings
    raise EdgernnError(f"it is past the limit of {MAX_CALLS:,} calls of layers and {MAX_ELEMENTS_MOVED:,} values")


def lower(root: Layer, release: Release, card: Card, steps: int | None) -> Model:
    if (wiring := root.wiring) is None:
        raise UnsupportedModel([*_faults(root)] or [f'"{root.name}" ({root.kind}) is a single layer, and not a model'])
    shapes = _input_shapes(root, wiring)
    names = _output_names(wiring, set(shapes))
    scope, outputs = _run(root, wiring, shapes, card, Scope(release, steps or card.window, Findings()))
    model = _build(scope, names, outputs)
    if scope.collecting and not model.streams:
        scope.findings.cannot_stream = True
        scope, outputs = _run(root, wiring, shapes, card, scope)
        model = replace(_build(scope, names, outputs), stream_obstacle=model.stream_obstacle)
    parameters = Counter[str]()
    for label, size in scope.parameters.values():
        parameters[label] += size
    model = _with_lengths(scope, model, shapes, steps)
    return replace(model, card=card, parameters=dict(parameters), origin=f"Keras {release.text}")
