"""One trial: choose a design that should fit, train it, and see what its default export costs."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from edgernn.api.exporting import export
from edgernn.device.budget import overruns
from edgernn.device.estimate import estimate_plan
from edgernn.errors import EdgernnError
from edgernn.runtime.folder import open_export
from edgernn.training.fitting import Epoch, Fitted, fit
from edgernn.training.options import CELLS, Design
from edgernn.training.saving import save
from edgernn.training.task import Task
from edgernn.tuning import store
from edgernn.tuning.sizing import Family, Sizer

HIGHER_IS_BETTER = ("accuracy", "bleu")
_USUAL = {"depth": 1, "sparsity": 0.0, "precision": "int16", "share": 1.0, "pace": 1.0}
# The search starts with the widest of the likeliest families.
OPENING = [{**_USUAL, "cell": "gru"}, {**_USUAL, "cell": "lstm"}, {**_USUAL, "cell": "gru", "sparsity": 0.5}]


class OutOfTime(Exception):
    pass


@contextmanager
def exported(task: Task, design: Design, fitted: Fitted) -> Iterator[Path]:
    """A scratch folder with the C that a default export of this model gives."""
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = Path(scratch, "model.keras"), Path(scratch, "export")
        save(model, fitted.model, task.card, task.calibration(np.random.default_rng(design.seed)), "")
        export(model, folder, format="c")
        yield folder


def was_trained(trial: FrozenTrial) -> bool:
    """To the end, or until it fell behind."""
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.PRUNED and bool(trial.intermediate_values))


def within_budget(study: optuna.Study) -> list[FrozenTrial]:
    """Best first, and the cheaper of equals."""
    complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    return sorted(complete, key=lambda trial: (-(trial.value or 0), trial.user_attrs["cost"]["instructions"]))


def title(design: Design) -> str:
    sparse = f", {design.sparsity:.0%} sparse" if design.sparsity else ""
    return f"{design.cell.upper()} {','.join(map(str, design.units))}{sparse}"


@dataclass
class Objective:
    """The validation score, negated where lower is better. The test part is never read."""

    sizer: Sizer
    deadline: float  # on the monotonic clock

    def _choose(self, trial: Trial) -> Design:
        defaults = self.sizer.defaults
        # Seeded by the trial's number, so that a resumed search, or another machine, does not repeat this one.
        trial.study.sampler = optuna.samplers.TPESampler(
            seed=(defaults.seed + trial.number) % 2**32, n_startup_trials=4
        )
        family = Family(
            trial.suggest_categorical("cell", CELLS),
            trial.suggest_int("depth", 1, 2),
            trial.suggest_categorical("sparsity", (0.0, 0.5, 0.75)),
            trial.suggest_categorical("precision", ("int8", "int16")),
        )
        share, pace = trial.suggest_float("share", 0.5, 1), trial.suggest_float("pace", 0.5, 2, log=True)
        if not (widths := self.sizer.widths_that_fit(family)):
            raise optuna.TrialPruned("too large, by its estimated cost")
        design = family.design(defaults, min(widths, key=lambda width: abs(width - share * widths[-1])))
        return replace(design, learning_rate=defaults.learning_rate * pace)

    def _default_export(self, design: Design, fitted: Fitted) -> dict[str, Any]:
        try:
            with exported(self.sizer.task, design, fitted) as folder:
                found = open_export(folder)
        except EdgernnError as error:
            raise optuna.TrialPruned("its export misses the error bound") from error
        plan, precision = found.plan, found.manifest["precision"]["c"]
        cost = estimate_plan(plan, self.sizer.target)
        if over := overruns(cost, self.sizer.budget):
            raise optuna.TrialPruned(f"at {precision} it needs {over[0]}")
        return {**cost, "precision": precision}

    def _attempt(self, trial: Trial) -> float:
        task, design = self.sizer.task, self._choose(trial)
        trial.set_user_attr("title", title(design))

        def on_epoch(epoch: Epoch) -> None:
            if time.monotonic() > self.deadline and within_budget(trial.study):
                raise OutOfTime
            if (twentieths := 20 * epoch.number // design.epochs) > 20 * (epoch.number - 1) // design.epochs:
                trial.report(-epoch.validation_loss, twentieths)
                if trial.should_prune():
                    raise optuna.TrialPruned(f"stopped after {epoch.number} epochs, behind the others")

        fitted = fit(task, design, on_epoch, quiet=True)
        if fitted.interrupted:
            raise KeyboardInterrupt
        metric, score = next(iter(task.evaluate(fitted.model, "validation").metrics.items()))
        trial.set_user_attr("cost", self._default_export(design, fitted))
        trial.set_user_attr("score", [metric, score])
        trial.set_user_attr("model", store.pack(design, fitted))
        return score if metric in HIGHER_IS_BETTER else -score

    def __call__(self, trial: Trial) -> float:
        try:
            return self._attempt(trial)
        except (optuna.TrialPruned, EdgernnError) as reason:  # a design that diverges ends only its own trial
            trial.set_user_attr("reason", str(reason))
            raise optuna.TrialPruned from reason
