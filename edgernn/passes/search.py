"""`--precision auto`: the cheapest integer form whose error meets the bound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.interpret import Sequences, run
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration
from edgernn.passes.error import error_by_layer, output_error
from edgernn.passes.quantize import Matrix, matrices, quantize, quantize_graphs

# The held-out sequences are a sample, and data in the field differs. A form that only just passes is a last resort.
MARGIN = 0.8
_PROBE_STEPS = 4096


@dataclass
class HeldOut:
    """Sequences that calibration did not see, and what the source model makes of them."""

    source: Model
    inputs: Sequences

    @cached_property
    def expected(self) -> Sequences:
        return run(self.source, self.inputs)

    def error(self, model: Model) -> float:
        return output_error(run(model, self.inputs), self.expected)

    @cached_property
    def probe(self) -> "HeldOut":
        """An even spread of a few of them, for measurements that are repeated."""
        steps = sum(len(np.atleast_2d(each)) for each in self.inputs[self.source.inputs[0].name])
        stride = -(-steps // _PROBE_STEPS)
        return HeldOut(self.source, {name: each[::stride] for name, each in self.inputs.items()})


@dataclass(frozen=True)
class Choice:
    model: Model
    precision: str
    refined: tuple[Matrix, ...]
    error: float

    def refined_layers(self, calibration: Calibration) -> list[str]:
        return list(dict.fromkeys(calibration.model.graphs[stage].nodes[index].layer for stage, index in self.refined))

    def error_by_layer(self, calibration: Calibration, held_out: HeldOut) -> list[dict[str, Any]]:
        done = quantize_graphs(calibration, self.precision, self.refined)
        return error_by_layer(calibration, done, held_out.probe.inputs)


class BoundNotMet(EdgernnError):
    def __init__(self, message: str, best: Choice) -> None:
        super().__init__(message)
        self.best = best


def _by_sensitivity(calibration: Calibration, held_out: HeldOut) -> list[list[Matrix]]:
    """Each layer's matrices, first those whose rounding adds most error for the bytes that refining them takes."""
    if "sensitivity" not in calibration.cache:
        layers: dict[str, list[Matrix]] = {}
        cost: dict[str, int] = {}
        for (stage, first), members in matrices(calibration.model).items():
            nodes = [calibration.model.graphs[stage].nodes[member] for member in members]
            layers.setdefault(nodes[0].layer, []).append((stage, first))
            size = sum(node["weights" if node.op == "linear" else "table"].size for node in nodes)
            cost[nodes[0].layer] = cost.get(nodes[0].layer, 0) + size

        def error_without(layer: str | None) -> float:
            others = [matrix for name, group in layers.items() if name != layer for matrix in group]
            return held_out.probe.error(quantize(calibration, "int16", others)) ** 2

        floor = error_without(None)
        order = sorted(layers, key=lambda layer: (floor - error_without(layer)) / cost[layer])
        calibration.cache["sensitivity"] = [layers[layer] for layer in order]
    return list(calibration.cache["sensitivity"])


def _worst_layer(table: list[dict[str, Any]]) -> str:
    added = np.diff([0, *(row["error"] ** 2 for row in table)])
    return f' Most of it arises in layer "{table[added.argmax()]["layer"]}".' if table else ""


def cheapest(
    calibration: Calibration,
    held_out: HeldOut,
    precision: str,
    max_error: float,
    measure: Callable[[Model], float] | None = None,
    what: str = "the C",
) -> Choice:
    """A named precision is obeyed. `measure` gives the error of a candidate, by default in the integer interpreter."""

    def attempt(precision: str, refined: tuple[Matrix, ...] = ()) -> Choice:
        model = quantize(calibration, precision, refined)
        return Choice(model, precision, refined, (measure or held_out.error)(model))

    def ladder() -> Iterator[Choice]:
        yield attempt("int8")
        yield attempt("int16")
        finest = attempt("int16", tuple(matrices(calibration.model)))
        if finest.error <= max_error:
            refined: tuple[Matrix, ...] = ()
            for group in _by_sensitivity(calibration, held_out)[:-1]:
                refined += tuple(group)
                yield attempt("int16", refined)
        yield finest

    if precision != "auto":
        return attempt(precision)
    tried = []
    for choice in ladder():
        if choice.error <= MARGIN * max_error:
            return choice
        tried.append(choice)
    best = min(tried, key=lambda choice: choice.error)
    if best.error <= max_error:
        return next(choice for choice in tried if choice.error <= min(max_error, 1.1 * best.error))
    raise BoundNotMet(
        f"{what} is {best.error:.2%} away from the source model at best, and the bound is {max_error:.2%}."
        f"{_worst_layer(best.error_by_layer(calibration, held_out))}\n"
        f"Accept that with --max-error {best.error * 1.1:.2g}, leave a format out with --format, "
        "or calibrate on more data like the model's own.",
        best,
    )
