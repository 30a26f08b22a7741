"""`edgernn.train`: prepare the data, fit a model, score it, and save it with its calibration sample and report."""

from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import calibration_path
from edgernn.console import say
from edgernn.data.corpus import holds_texts
from edgernn.data.sound import holds_sound
from edgernn.errors import EdgernnError
from edgernn.training.fitting import Fitted, fit, refit
from edgernn.training.gradients import gradient_reach
from edgernn.training.options import TASKS, Design, Request, sort_options
from edgernn.training.pruning import sparsity_of
from edgernn.training.report import render
from edgernn.training.saving import check_output, report_path, save
from edgernn.training.task import Task


def train(data: Any, task: str = "classify", output: str | Path = "model.keras", **options: Any) -> dict[str, Any]:
    """Train on a path, or on a dict of arrays named as in a .npz file, and save the model as `output`.

    The options are those of `edgernn train`, which are the fields of `Request` and `Design`.
    """
    of_request, of_design = sort_options(options)
    Design(**of_design)  # a wrong option is refused before the data is read
    check_output(Path(output))
    prepared = prepare(Request(data, task, **of_request))
    design = replace(prepared.defaults, **of_design)
    return finish(prepared, design, refit(prepared, design, fit(prepared, design)), Path(output))


def prepare(request: Request) -> Task:
    """Read and split the data."""
    if request.task not in TASKS:
        raise EdgernnError(f"there is no task called {request.task!r}. Choose from {', '.join(TASKS)}.")
    module = request.task
    if module == "classify" and holds_sound(request.data):
        module = "classify_sound"
    elif module == "classify" and holds_texts(request.data, request.features):
        module = "classify_text"
    elif module in ("tag", "forecast") and holds_sound(request.data):
        raise EdgernnError(f"{request.data} is sound, or an archive, which only --task classify takes.")
    if request.rate is not None and module != "classify_sound":
        raise EdgernnError("--rate belongs to sound files. Leave it out.")
    return import_module(f"edgernn.training.{module}").prepare(request)


def finish(
    task: Task, design: Design, fitted: Fitted, output: Path, figures: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Score the model on the test part, which nothing has looked at so far, and save it."""
    if fitted.interrupted:
        say("Stopped. Saving the best weights so far.")
    if fitted.best and fitted.best.number == 0:
        say("No epoch validated better than the model's linear part alone, so its recurrent part adds nothing.")
    evaluation = task.evaluate(fitted.model, "test")
    evaluation.figures.update(figures or {})
    calibration = task.calibration(np.random.default_rng(design.seed))
    samples = {name: [*map(task.features, x)] for name, x in calibration.items()}
    reaches, untrained = (gradient_reach(one, samples) for one in (fitted.model, task.build(design, training=False)))
    result = {
        "model": str(output),
        "calibration": str(calibration_path(output)),
        "report": str(report_path(output)),
        "task": task.card.task,
        "labels": task.card.labels,
        "window": task.card.window,
        "design": {**asdict(design), "units": list(design.units)},
        "parameters": fitted.model.count_params(),
        "sparsity": sparsity_of(fitted.model),
        "epochs": len(fitted.history),
        "best_epoch": fitted.best and fitted.best.number,
        "refit_epochs": fitted.refit_epochs,
        "interrupted": fitted.interrupted,
        "metrics": evaluation.metrics,
        "baseline": evaluation.baseline,
        "baseline_name": evaluation.baseline_name,
        "gradients": {name: {"verdict": reach.verdict, "steps": reach.steps} for name, reach in reaches.items()},
    }
    save(output, fitted.model, task.card, calibration, render(result, fitted, evaluation, reaches, untrained))
    return result
