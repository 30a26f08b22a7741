"""`edgernn.tune`: the model with the best validation score whose default export fits a budget."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

from edgernn.api.benching import OverBudget, bench
from edgernn.console import say
from edgernn.device.budget import Amount, parse_budget
from edgernn.errors import EdgernnError
from edgernn.passes.search import BoundNotMet
from edgernn.runtime.folder import read_manifest
from edgernn.targets import find_target
from edgernn.training.fitting import Fitted, refit
from edgernn.training.options import CELLS, Design, Request, sort_options
from edgernn.training.saving import check_output
from edgernn.training.train import finish, prepare
from edgernn.tuning import store
from edgernn.tuning.sizing import Sizer
from edgernn.tuning.trials import OPENING, Objective, OutOfTime, exported, was_trained, within_budget

DEFAULT_TRIALS, DEFAULT_SECONDS = 20, 420
_MOST_REJECTED = 200  # designs that are too large cost no training, but the search must end


def _summary(trial: FrozenTrial) -> dict[str, Any]:
    attrs = trial.user_attrs
    metric, score = attrs.get("score", (None, None))
    return {
        "trial": trial.number,
        "model": attrs.get("title"),
        "metric": metric,
        "score": score,
        "cost": attrs.get("cost"),
        "dropped_because": attrs.get("reason"),
    }


def _announce(_: optuna.Study, trial: FrozenTrial) -> None:
    row = _summary(trial)
    if cost := row["cost"]:
        figures = f"{cost['precision']}, about {cost['cycles'] or cost['instructions']:,} a step"
        say(f"trial {trial.number}: {row['model']}: {row['metric']} {row['score']:.4g} on validation ({figures})")
    elif row["model"]:
        say(f"trial {trial.number}: {row['model']}: {row['dropped_because']}")


def _draw(figure: Any, trials: list[dict[str, Any]], winner: int, budget: dict[str, int]) -> None:
    scored = [row for row in trials if row["cost"]]
    unit = "instructions" if scored[0]["cost"]["cycles"] is None else "cycles"
    panels = (("cycles", unit, f"{unit} a step"), ("flash", "flash", "flash, bytes"), ("ram", "ram", "RAM, bytes"))
    for axes, (limit, key, label) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        colours = ["tab:orange" if row["trial"] == winner else "tab:blue" for row in scored]
        axes.scatter([row["cost"][key] for row in scored], [row["score"] for row in scored], c=colours)
        if limit in budget:
            axes.axvline(budget[limit], color="grey", linestyle="--")
        axes.set_xlabel(f"{label} (estimated)")
    figure.axes[0].set_ylabel(f"{scored[0]['metric']} on validation")


def _search(study: optuna.Study, objective: Objective, trials: float) -> None:
    for parameters in OPENING:
        study.enqueue_trial(parameters, skip_if_exists=True)
    if done := sum(map(was_trained, study.get_trials(deepcopy=False))):
        say(f"Resuming a search that has {done} finished trials")
    with suppress(OutOfTime, KeyboardInterrupt):
        while True:
            trained = Counter(map(was_trained, study.get_trials(deepcopy=False)))
            late = time.monotonic() > objective.deadline and (trained[True] > len(OPENING) or within_budget(study))
            if late or trained[True] >= trials or trained[False] > _MOST_REJECTED + 10 * trained[True]:
                return
            study.optimize(objective, n_trials=1, callbacks=[_announce], gc_after_trial=True)


def _confirmed(study: optuna.Study, sizer: Sizer) -> tuple[FrozenTrial, Fitted, dict[str, Any]]:
    """The best trial that keeps the budget when it is really built."""
    limits = {key: sizer.budget.get(key) for key in ("flash", "ram", "cycles")}
    for trial in within_budget(study):
        design, as_tried = (
            store.design_of(trial.user_attrs["model"]),
            store.unpack(sizer.task, trial.user_attrs["model"]),
        )
        # Its last training, with the validation part, may change the precision that it needs.
        for fitted in (refit(sizer.task, design, as_tried), as_tried):
            try:
                with exported(sizer.task, design, fitted) as folder:
                    precision = read_manifest(folder)["precision"]["c"]
                    return trial, fitted, {**bench(folder, sizer.target, None, **limits), "precision": precision}
            except (OverBudget, BoundNotMet) as refusal:
                say(f"trial {trial.number}, once built: {str(refusal).splitlines()[0]}")
    raise EdgernnError(
        "no finished trial fits the budget.\n"
        "Run the same command with more --trials or --timeout, which resumes the search, or raise the budget."
    )


def tune(
    data: Any,
    task: str = "classify",
    output: str | Path = "model.keras",
    *,
    target: str,
    flash: Amount | None = None,
    ram: Amount | None = None,
    cycles: Amount | None = None,
    trials: int | None = None,
    timeout: float | None = None,
    storage: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search, then save the winner as `train` does. The other options are `train`'s.

    `trials` counts those of earlier runs and other machines too; `timeout`, in seconds, is this run's.
    """
    started, output, budget = time.monotonic(), Path(output), parse_budget(flash, ram, cycles)
    if find_target(target).is_host:
        raise EdgernnError("tune needs a core to count cycles on. Give a --target such as cortex-m4.")
    find_target(target).require_tools()
    of_request, of_design = sort_options(options)
    if searched := sorted(of_design.keys() & {"cell", "units", "sparsity"}):
        raise EdgernnError(f"tune chooses {' and '.join(searched)} itself. To fix those, use train.")
    Design(**of_design)  # a wrong option is refused before the data is read
    check_output(output)
    prepared = prepare(Request(data, task, **of_request))
    sizer = Sizer(prepared, replace(prepared.defaults, **of_design), target, budget)
    sizer.refuse_if_nothing_fits(CELLS)

    name = store.study_name(prepared, sizer.defaults, {"target": target, **budget})
    study = store.open_study(storage or store.default_storage(output), name)
    if trials is None and timeout is None:
        trials, timeout = DEFAULT_TRIALS, DEFAULT_SECONDS
    try:
        _search(study, Objective(sizer, started + (timeout or float("inf"))), trials or float("inf"))
        winner, fitted, cost = _confirmed(study, sizer)
        rows = [_summary(trial) for trial in study.get_trials(deepcopy=False) if was_trained(trial)]
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(error).splitlines()[0]
        raise EdgernnError(f"the search's storage failed: {cause}\nRun the same command again to resume.") from None
    plot = {"The search: score against cost": partial(_draw, trials=rows, winner=winner.number, budget=budget)}
    result = finish(prepared, store.design_of(winner.user_attrs["model"]), fitted, output, plot)
    figures = {key: cost[key] for key in ("source", "instructions", "cycles", "flash", "ram")}
    return {
        **result,
        "target": target,
        "precision": cost["precision"],
        "cost": figures,
        "winner": winner.number,
        "trials": rows,
    }
