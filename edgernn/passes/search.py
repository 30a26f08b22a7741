"""`--precision auto`: the cheapest integer form whose error meets the bound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration
from edgernn.passes.error import error_by_layer
from edgernn.passes.held_out import Errors, HeldOut
from edgernn.passes.quantize import Matrix, matrices, quantize, quantize_graphs

# The held-out sequences are a sample, and data in the field differs. A form that only just passes is a last resort.
MARGIN = 0.8
_MOST_RUNGS = 6  # of refinement that are measured in full

Measure = Callable[[Model, HeldOut], Errors]


@dataclass(frozen=True)
class Choice:
    model: Model
    precision: str
    refined: tuple[Matrix, ...]
    error: float
    risk: float  # the worst of all that was measured, which is what the choice rests on

    def refined_layers(self, calibration: Calibration) -> list[str]:
        return list(dict.fromkeys(calibration.model.graphs[stage].nodes[index].layer for stage, index in self.refined))

    def error_by_layer(self, calibration: Calibration, held_out: HeldOut) -> list[dict[str, Any]]:
        done = quantize_graphs(calibration, self.precision, self.refined)
        return error_by_layer(calibration, done, held_out.probe.inputs)


class BoundNotMet(EdgernnError):
    pass


def _groups(model: Model) -> list[tuple[list[Matrix], int]]:
    """What is refined together, and its number of weights: a layer's matrices of one shape."""
    groups: dict[Any, list[Matrix]] = {}
    for (stage, first), members in matrices(model).items():
        node = model.graphs[stage].nodes[first]
        size = len(members) * node["weights" if node.op == "linear" else "table"].size
        groups.setdefault((node.layer, node.op, size), []).append((stage, first))
    return [(group, size * len(group)) for (_, _, size), group in groups.items()]


def _by_sensitivity(calibration: Calibration, held_out: HeldOut) -> list[tuple[list[Matrix], float]]:
    """The squared error that each group's rounding adds; first those that add most for their size."""
    if "sensitivity" not in calibration.cache:
        everything, probe = set(matrices(calibration.model)), held_out.hardest

        def squared_error_without(group: list[Matrix]) -> float:
            return max(probe.errors(quantize(calibration, "int16", everything - set(group)))) ** 2

        floor = squared_error_without([])
        added = [
            (group, max(squared_error_without(group) - floor, 0), size) for group, size in _groups(calibration.model)
        ]
        calibration.cache["sensitivity"] = [each[:2] for each in sorted(added, key=lambda each: -each[1] / each[2])]
    return list(calibration.cache["sensitivity"])


def _refinements(calibration: Calibration, held_out: HeldOut, excess: float) -> list[tuple[Matrix, ...]]:
    """Growing sets to refine, short of all. Those that cannot undo an error `excess` times too large are left out."""
    ranked = _by_sensitivity(calibration, held_out)
    total = sum(added for _, added in ranked)
    sets = [
        tuple(matrix for group, _ in ranked[:count] for matrix in group)
        for count in range(1, len(ranked))
        if sum(added for _, added in ranked[count:]) * excess**2 <= 2 * total
    ]
    return sets[:: -(-len(sets) // _MOST_RUNGS) or 1]


def _margin(held_out: HeldOut) -> float:
    """An error measured on `n` values is uncertain by `1 / sqrt(n)` of itself. Leave room for three times that."""
    values = sum(np.size(y) for outputs in held_out.expected.values() for y in outputs)
    return float(min(MARGIN, 1 / (1 + 3 / np.sqrt(values))))


def _worst_layer(table: list[dict[str, Any]]) -> str:
    added = np.diff([0, *(row["error"] ** 2 for row in table)])
    return f' Most of it arises in layer "{table[added.argmax()]["layer"]}".' if table else ""


def cheapest(
    calibration: Calibration,
    held_out: HeldOut,
    precision: str,
    max_error: float,
    measure: Measure = lambda model, sequences: sequences.errors(model),
    what: str = "the C",
    floor: Choice | None = None,
) -> Choice:
    """A named precision is obeyed. `measure` runs a candidate, by default in the integer interpreter.

    Nothing cheaper than `floor` is tried.
    """
    aim, automatic = _margin(held_out) * max_error, precision == "auto"

    def attempt(precision: str, refined: tuple[Matrix, ...] = ()) -> Choice:
        model = quantize(calibration, precision, refined)
        errors = measure(model, held_out)
        risk = max(errors)
        if automatic and errors.plain <= max_error:
            risk = max(risk, *(measure(model, each).plain for each in (held_out.doubtful, held_out.endless) if each), 0)
        return Choice(model, precision, refined, errors.plain, risk)

    def ladder() -> Iterator[Choice]:
        if not floor or floor.precision == "int8":
            yield attempt("int8")
        yield (plain := attempt("int16", floor.refined if floor else ()))
        finest = attempt("int16", tuple(matrices(calibration.model)))
        if finest.error <= max_error:
            for refined in _refinements(calibration, held_out, plain.risk / max(aim, finest.risk)):
                if len(refined) > len(plain.refined):
                    yield attempt("int16", refined)
        yield finest

    if not automatic:
        return attempt(precision)
    tried = []
    for choice in ladder():
        if choice.risk <= aim:
            return choice
        tried.append(choice)
    for bound in (aim, max_error):
        if passing := [choice for choice in tried if choice.error <= bound]:
            return next(choice for choice in passing if choice.risk <= 1.1 * min(each.risk for each in passing))
    best = min(tried, key=lambda choice: choice.error)
    raise BoundNotMet(
        f"{what} is {100 * best.error:.3g}% from the source model at best, over the bound of {100 * max_error:g}%."
        f"{_worst_layer(best.error_by_layer(calibration, held_out))}\n"
        f"Accept that with --max-error {best.error * 1.1:.2g}, leave a format out with --format, "
        "or calibrate on more data like the model's own."
    )
