"""`step` and `run` from Python, beside LiteRT and ONNX Runtime."""

from collections.abc import Callable
from functools import partial

import numpy as np

import edgernn
from benchmarks.models import PRECISIONS, SHAPES, Exports, Shape, keras_model
from benchmarks.results import Results, Table, Target
from benchmarks.runtimes import litert_steps, onnx_runtime_run, onnx_runtime_steps
from benchmarks.timing import fastest_times
from edgernn.ir.graph import Array
from edgernn.passes.error import relative_error

RUN_STEPS = 1000
LEAST_SPEEDUP = 2
_CHECKED_STEPS = 20
_MOST_ERROR = 0.06  # catches a racer that computes something else

Racers = dict[tuple[str, str], Callable[[Array], Array]]  # by runtime and form


def _check(shape: Shape, x: Array, answers: dict[tuple[str, str], Array]) -> None:
    expected = np.array(keras_model(shape)(x[None]))[0]
    for racer, found in answers.items():
        error = relative_error(found.reshape(expected.shape), expected)
        if not error < _MOST_ERROR:
            raise RuntimeError(f"{' '.join(racer)} is {error:.1%} away from Keras on {shape.name}")


def _race(racers: Racers, x: Array) -> dict[tuple[str, str], float]:
    return fastest_times({racer: partial(call, x) for racer, call in racers.items()})


def _step_times(shape: Shape, exports: Exports) -> dict[tuple[str, str], float]:
    racers: Racers = {("edgernn", each): edgernn.load(exports.folder(shape, each)).step for each in PRECISIONS}
    racers |= {("LiteRT", form): step for form, step in litert_steps(shape).items()}
    racers |= {("ONNX Runtime", form): step for form, step in onnx_runtime_steps(shape, exports).items()}
    x = shape.samples(_CHECKED_STEPS, seed=1)
    _check(shape, x, {racer: np.array([step(sample[None]) for sample in x]) for racer, step in racers.items()})
    return _race(racers, x[:1])


def _run_times(shape: Shape, exports: Exports) -> dict[tuple[str, str], float]:
    racers: Racers = {("edgernn", each): edgernn.load(exports.folder(shape, each)).run for each in PRECISIONS}
    racers["ONNX Runtime", "operator"] = onnx_runtime_run(shape)
    x = shape.samples(RUN_STEPS, seed=1)
    _check(shape, x[:_CHECKED_STEPS], {racer: run(x[:_CHECKED_STEPS]) for racer, run in racers.items()})
    return {racer: time / RUN_STEPS for racer, time in _race(racers, x).items()}


def from_python(exports: Exports, results: Results) -> None:
    for verb, measure in (("step", _step_times), ("run", _run_times)):
        rows: list[list[str]] = []
        speedups: dict[str, list[float]] = {precision: [] for precision in PRECISIONS}
        for shape in SHAPES:
            times = measure(shape, exports)
            ours = [times.pop(("edgernn", precision)) for precision in PRECISIONS]
            peers = list(dict.fromkeys(runtime for runtime, _ in times))
            best = [min((time, form) for (runtime, form), time in times.items() if runtime == peer) for peer in peers]
            for precision, time in zip(PRECISIONS, ours, strict=True):
                speedups[precision].append(min(best)[0] / time)
            theirs = [f"{time:,.0f} ({form})" if verb == "step" else f"{time:,.0f}" for time, form in best]
            gains = [f"{speedups[precision][-1]:.1f}x" for precision in PRECISIONS]
            rows.append([shape.name, *(f"{time:,.0f}" for time in ours), *theirs, *gains])
        header = ["model", *(f"edgernn {p}" for p in PRECISIONS), *peers, *(f"speed-up, {p}" for p in PRECISIONS)]
        results.tables[f"Python {verb}"] = Table(header, rows)
        worst = min(map(min, speedups.values()))
        results.targets.append(Target(f"Python {verb}: speed-up, worst model", worst, at_least=LEAST_SPEEDUP))
        results.speedups[f"Python {verb}\ntime, measured"] = speedups
