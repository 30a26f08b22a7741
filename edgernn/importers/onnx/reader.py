"""Choosing how to read a file: as a streaming model, or else along whichever axis its recurrence takes for time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from edgernn.errors import UnsupportedModel
from edgernn.importers.onnx.attempt import Attempt, Pair, Source, attempt, to_model
from edgernn.importers.onnx.causal import without_cut_padding
from edgernn.importers.onnx.file import OnnxFile
from edgernn.importers.onnx.layouts import Layout, Role, fixed_inputs, layouts, with_width
from edgernn.importers.onnx.limits import Budget, TooLarge
from edgernn.importers.onnx.states import may_stream, pair_states
from edgernn.importers.onnx.time_axes import NotTime
from edgernn.importers.onnx.tokens import vocabularies
from edgernn.importers.onnx.trace import Manner
from edgernn.importers.onnx.walk import Blocked, unsupported
from edgernn.ir.model import Model

# Values in one call, where neither the file nor the caller says: a single step, or else a block of audio.
_ASSUMED_WIDTHS = (1, 512)
_LONGEST_BLOCK = 16


def _calls(source: Source, width: int | None) -> Iterator[Layout]:
    """Layouts in which a step is one call. Only inputs shaped like the one with most open sizes take up `width`."""

    def open_sizes(dims: tuple[int | str, ...]) -> int:
        return sum(isinstance(size, str) for size in dims)

    shapes = {port.name: port.dims or () for port in source.inputs}
    data, seen = max(shapes.values(), key=open_sizes), []
    for size in (width, *_ASSUMED_WIDTHS) if width else _ASSUMED_WIDTHS:
        layout = Layout({name: Role(with_width(dims, size if dims == data else 1)) for name, dims in shapes.items()})
        if layout not in seen:
            seen.append(layout)
            yield layout


def _find_states(source: Source, width: int | None) -> tuple[Layout, list[Pair]] | None:
    for layout in _calls(source, width) if may_stream(source) else ():
        if not (probe := attempt(source, layout, manner=Manner.SKETCH)).obstacles:
            pairs = pair_states(probe)
            return (layout, pairs) if pairs else None
    return None


def _data_shape(layout: Layout, pairs: list[Pair]) -> tuple[int, ...]:
    states = {pair.input for pair in pairs}
    return max((role.shape for name, role in layout.roles.items() if name not in states), key=math.prod)


def _takes_sequences(source: Source, layout: Layout, pairs: list[Pair], width: int | None) -> bool:
    """Whether one call is a whole sequence, from a state that the caller merely may give.

    That is so if the model looks backwards, or if the data has the width of one of its steps. Without data, a long
    call is taken for one.
    """
    if any(node.attrs.get("direction") in ("reverse", "bidirectional") for node in source.file.graph.every_node()):
        return True
    shape = _data_shape(layout, pairs)
    if width is None:
        return len(shape) > 2 and math.prod(shape[:-1]) > _LONGEST_BLOCK
    return len(shape) > 1 and shape[-1] == width != math.prod(shape)


def _from_zeros(source: Source, layout: Layout, pairs: list[Pair]) -> Source:
    zeros = {pair.input: np.zeros(layout.roles[pair.input].shape, np.float32) for pair in pairs}
    dropped = frozenset(pair.output for pair in pairs if len(pairs) < len(source.file.graph.outputs))
    return replace(source, fixed={**source.fixed, **zeros}, dropped=dropped)


def _keeps_samples_apart(made: Attempt) -> bool:
    """With one sample, an axis that is really time could pass for the batch. With two, it cannot."""
    return not made.layout.open_batch or not attempt(made.source, replace(made.layout, batch=2)).obstacles


def _has_one_step(layout: Layout) -> bool:
    shape = max((role.shape for role in layout.roles.values()), key=len)
    return len(shape) == 3 and shape[:2] == (1, 1)


def _unknown_operators(file: OnnxFile) -> list[str]:
    return [line for node in file.graph.every_node() for line in unsupported(file, node)]


def _best_attempt(source: Source, options: list[Layout]) -> Attempt:
    """The first layout whose time a recurrence steps along; failing that, the first that works at all."""
    tried: dict[int, Attempt] = {}
    timed = [place for place, layout in enumerate(options) if layout.lengths]
    for place in timed:
        try:
            made = tried[place] = attempt(source, options[place], manner=Manner.STRICT)
        except NotTime:
            continue
        if made.trace.time.recurrent >= made.layout.lengths.keys() and not made.obstacles:
            return made
        if made.obstacles and set(_unknown_operators(source.file)).issuperset(made.obstacles):  # in any layout
            return made

    def result(place: int) -> Attempt:
        return tried.get(place) or tried.setdefault(place, attempt(source, options[place]))

    confirmed = [made for made in map(result, timed) if made.trace.time.recurrent & made.layout.lengths.keys()]
    if confirmed:
        return max(confirmed, key=lambda made: (not made.obstacles, made.progress))
    single = [replace(layout, one_step=True) for layout in options if not layout.lengths and _has_one_step(layout)]
    for made in (attempt(source, layout) for layout in single):
        if made.trace.initial_sources and not made.obstacles and _keeps_samples_apart(made):
            return made
    # A plain vector that no recurrence takes apart is one step.
    is_vector = all(len(port.dims or ()) < 3 and port.name not in source.tokens for port in source.inputs)
    order = sorted(range(len(options)), key=lambda place: (place in timed) == is_vector)
    for made in map(result, order):
        if not made.obstacles and _keeps_samples_apart(made):
            return made
    failed = [made for made in tried.values() if made.obstacles]
    if not failed:
        shapes = ", ".join(f'"{port.name}" {list(port.dims or ())}' for port in source.inputs)
        advice = "Export it with a fixed size for every axis but the batch and time"
        raise UnsupportedModel([f"inputs {shapes}: no reading of their axes fits the graph. {advice}"])
    return max(failed, key=lambda made: made.progress)


def _choose(source: Source, steps: int | None, width: int | None) -> tuple[Attempt, list[str]]:
    """Also return what was decided on the user's behalf."""
    notes = [f"{name} = {value.item()}" for name, value in source.fixed.items()]
    if found := _find_states(source, width):
        layout, pairs = found
        if not _takes_sequences(source, layout, pairs, width):
            notes += [f"{pair.output} goes back into {pair.input}" for pair in pairs]
            notes.append(f"{math.prod(_data_shape(layout, pairs)):,} values a call")
            return attempt(source, layout, pairs), notes
        source = _from_zeros(source, layout, pairs)
        notes += [f"{pair.input} starts at zero" for pair in pairs]
    options = layouts(source.inputs, None, width)
    fixed = layouts(source.inputs, steps, width) if steps else options
    try:
        if not (made := _best_attempt(source, options)).obstacles or fixed == options:
            return made, notes
    except UnsupportedModel:
        if fixed == options:
            raise
    return _best_attempt(source, fixed), notes


def read(file: OnnxFile, steps: int | None, width: int | None, scalars: Mapping[str, float]) -> Model:
    file = replace(file, graph=without_cut_padding(file.graph))
    source = Source(file, Budget(file.nodes, file.weights), vocabularies(file), fixed_inputs(file, scalars))
    if not source.inputs:
        raise UnsupportedModel(["it has no input but one that picks a branch"])
    try:
        made, notes = _choose(source, steps, width)
    except TooLarge as error:
        raise UnsupportedModel(
            [f"it is past the limits: {error}", *Blocked(*_unknown_operators(file)).obstacles]
        ) from None
    if made.obstacles:
        raise UnsupportedModel(made.obstacles)
    return to_model(made, "; ".join([file.origin, *notes]))
