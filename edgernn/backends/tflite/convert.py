"""Finding the cheapest flatbuffers that meet the bound, by running each candidate in LiteRT."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from edgernn.backends.tflite.ports import has_one_scale, ports_to_normalize
from edgernn.backends.tflite.runner import Invoke, Invoker, open_interpreter, steps_of
from edgernn.backends.tflite.stages import Lowered, lower
from edgernn.ir.interpret import Sequences, run_raw, to_integers, to_real
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration
from edgernn.passes.held_out import Errors, HeldOut
from edgernn.passes.quantize import quantize
from edgernn.passes.search import BoundNotMet, Choice, cheapest

# The runtime takes one sequence at a time, and its 16-bit products are not vectorized.
_MOST_MULTIPLIES = 6e9
_CONFIRMING_STEPS = 12_288
_GLANCE = 8  # a candidate first runs one sequence in this many
_HOPELESS = 2  # times the bound, at that glance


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
    return to_real(model.outputs, run_raw(model, to_integers(model.inputs, inputs), fresh_steps))


def convert(
    calibration: Calibration, held_out: HeldOut, precision: str, max_error: float, for_c: Choice | None = None
) -> Converted:
    """Ports keep the source model's units wherever the bound allows.

    The flatbuffer has the C's matrices and rounds more often, so what was too coarse `for_c` is not tried again.
    """

    def measure(normalized: Collection[str], candidate: Model, sequences: HeldOut) -> Errors:
        model, stages = lower(candidate, calibration.row_peaks, normalized)
        parts = sequences.steps * sum(graph.multiplies for graph in model.graphs) / _MOST_MULTIPLIES
        # At 16 bits it is close to the C, which has passed on every sequence. At 8 bits it is not.
        if for_c and not any(stage.has_8_bit_products for stage in stages):
            parts = max(parts, sequences.steps / _CONFIRMING_STEPS)
        stride = max(math.ceil(parts), 1)

        def errors_on(part: HeldOut) -> Errors:
            return part.judge(candidate, run_lowered(model, stages, part.inputs))

        if precision == "auto" and len(sequences) >= 2 * _GLANCE * stride:
            glance = errors_on(sequences.every(_GLANCE * stride))
            if glance.plain > _HOPELESS * max_error:
                return glance
        return errors_on(sequences.every(stride))

    def search(normalized: Collection[str]) -> Converted:
        measured = partial(measure, normalized)
        choice = cheapest(calibration, held_out, precision, max_error, measured, "the .tflite", floor=for_c)
        return Converted(choice, *lower(choice.model, calibration.row_peaks, normalized))

    model = for_c.model if for_c else quantize(calibration, "int16" if precision == "auto" else precision)
    uneven = {port.name for port in (*model.inputs, *model.outputs) if not has_one_scale(port)}
    normalized = ports_to_normalize(model, held_out, max_error)
    try:
        return search(normalized)
    except BoundNotMet:
        if normalized == uneven:
            raise
        return search(uneven)
