"""Where a search keeps its trials, with their weights, so that it resumes and several machines can share it."""

import base64
import hashlib
import io
import json
import sqlite3
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from edgernn.errors import EdgernnError
from edgernn.training.fitting import Epoch, Fitted
from edgernn.training.options import Design
from edgernn.training.task import Task

_ATTEMPTS = 4


def default_storage(model: Path) -> str:
    path = model.with_suffix(".tune.db")
    if path.exists():
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
                tables = {name for (name,) in database.execute("select name from sqlite_master where type = 'table'")}
        except sqlite3.OperationalError:
            tables = set()  # a search is writing to it, or was killed while it did: Optuna's connection recovers that
        except sqlite3.DatabaseError:
            tables = {"not a database"}
        if tables and "studies" not in tables:
            raise EdgernnError(f"{path} exists, and edgernn did not make it. Move it, or choose another -o.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def study_name(task: Task, defaults: Design, settings: dict[str, Any]) -> str:
    """Equal for the same training data, options and budget, wherever the files lie."""
    digest = hashlib.sha256(json.dumps([task.card.to_json(), asdict(defaults), settings], sort_keys=True).encode())
    for part in ("train", "validation"):
        for _, targets, weights in task.batches(part, defaults, np.random.default_rng(0)):
            digest.update(targets.tobytes() + weights.tobytes())
    for sequences in task.calibration(np.random.default_rng(0)).values():
        digest.update(b"".join(np.asarray(each).tobytes() for each in sequences))
    return f"edgernn-{digest.hexdigest()[:16]}"


def open_study(storage: str, name: str) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # A trial goes on while it is among the better three quarters: a pruned network lags until late in training.
    pruner = optuna.pruners.PercentilePruner(75, n_startup_trials=3, n_warmup_steps=6)
    for attempt in range(_ATTEMPTS):
        try:
            return optuna.create_study(
                storage=storage, study_name=name, direction="maximize", pruner=pruner, load_if_exists=True
            )
        except (SQLAlchemyError, optuna.exceptions.OptunaError, ImportError, RuntimeError, ValueError) as error:
            # Two searches that start together on a new database both try to make its tables.
            cause = str(error).splitlines()[0]
            time.sleep(0.3 * attempt)
    raise EdgernnError(
        f"cannot open the search's storage: {cause}\n--storage takes a URL such as postgresql://user@host/database."
    )


def pack(design: Design, fitted: Fitted) -> dict[str, Any]:
    weights = io.BytesIO()
    np.savez_compressed(weights, *fitted.model.get_weights())
    return {
        "design": asdict(design),
        "history": [asdict(epoch) for epoch in fitted.history],
        "best": fitted.best and fitted.best.number,
        "weights": base64.b64encode(weights.getvalue()).decode(),
    }


def design_of(packed: dict[str, Any]) -> Design:
    return Design(**{**packed["design"], "units": tuple(packed["design"]["units"])})


def unpack(task: Task, packed: dict[str, Any]) -> Fitted:
    model = task.build(design_of(packed), training=False)
    with np.load(io.BytesIO(base64.b64decode(packed["weights"])), allow_pickle=False) as weights:
        model.set_weights(list(weights.values()))
    history = [Epoch(**epoch) for epoch in packed["history"]]
    return Fitted(model, history, next((epoch for epoch in history if epoch.number == packed["best"]), None))
