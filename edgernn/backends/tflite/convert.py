"""Finding the cheapest flatbuffers that meet the bound, by running each candidate in LiteRT."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgernn.backends.tflite.ports import has_one_scale, ports_to_normalize
from edgernn.backends.tflite.runner import Invoke, Invoker, open_interpreter, steps_of
from edgernn.backends.tflite.stages import Lowered, lower
from edgernn.ir.interpret import Sequences, run_raw
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration
from edgernn.passes.held_out import Errors, HeldOut
from edgernn.passes.quantize import quantize
from edgernn.passes.search import BoundNotMet, Choice, cheapest

# The runtime takes one sequence at a time, and its 16-bit products are not vectorized. These bound a measurement.
_MOST_MULTIPLIES = 6e9
_CALL_COST = 100_000  # of stepping from Python, in multiplies
_GLANCE = 8  # a candidate first runs one sequence in this many
_HOPELESS = 2.5  # times the bound, at that glance


@dataclass(frozen=True)
class Converted:
    choice: Choice
    model: Model  # with the ports that the flatbuffers have
    stages: list[Lowered]


def run_lowered(
    model: Model,
    stages: list[Lowered],
    inputs: Sequences,
    load: Callable[[bytes], Invoke] = lambda flatbuffer: Invoker(open_interpreter(flatbuffer)),
) -> Sequences:
    """Run each sequence from a fresh state, in the source model's units."""
    fresh_steps = steps_of([load(stage.flatbuffer) for stage in stages], [stage.description for stage in stages])
    integers = {port.name: [port.to_integers(each) for each in inputs[port.name]] for port in model.inputs}
    outputs = run_raw(model, integers, fresh_steps)
    return {port.name: [port.to_real(each) for each in outputs[port.name]] for port in model.outputs}


def _measure(
    calibration: Calibration, normalized: Collection[str], give_up: float, candidate: Model, held_out: HeldOut
) -> Errors:
    model, stages = lower(candidate, calibration.row_peaks, normalized)
    cost = sum(_CALL_COST + graph.multiplies for graph in model.graphs) * held_out.steps
    stride = int(np.ceil(cost / _MOST_MULTIPLIES))

    def errors_on(part: HeldOut) -> Errors:
        return part.judge(candidate, run_lowered(model, stages, part.inputs))

    if (
        len(held_out) >= 4 * _GLANCE * stride
        and (glance := errors_on(held_out.every(_GLANCE * stride))).plain > give_up
    ):
        return glance
    return errors_on(held_out.every(stride))


def convert(calibration: Calibration, held_out: HeldOut, precision: str, max_error: float) -> Converted:
    """Ports keep the source model's units wherever the bound allows."""

    def search(normalized: Collection[str]) -> Converted:
        give_up = _HOPELESS * max_error if precision == "auto" else np.inf
        measure = partial(_measure, calibration, normalized, give_up)
        choice = cheapest(calibration, held_out, precision, max_error, measure, what="the .tflite")
        return Converted(choice, *lower(choice.model, calibration.row_peaks, normalized))

    model = quantize(calibration, "int16" if precision == "auto" else precision)
    uneven = {port.name for port in (*model.inputs, *model.outputs) if not has_one_scale(port)}
    normalized = ports_to_normalize(model, held_out, max_error)
    try:
        return search(normalized)
    except BoundNotMet:
        if normalized == uneven:
            raise
        return search(uneven)
