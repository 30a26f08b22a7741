"""A search keeps its budget, survives a kill, and can be shared."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import optuna
import pytest

import edgernn
from edgernn.targets import find_target
from tests.exports import command, json_of
from tests.support import missing, need_tools

BUDGET = ("--target", "cortex-m4", "--flash", "5k", "--ram", "400", "--cycles", "2500")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    need_tools(*find_target("cortex-m4").missing_tools)
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("tune") / "data.npz"
    y = np.arange(400) % 3
    x = rng.normal(size=(400, 6, 3)) + 2 * np.eye(3)[y, None]
    np.savez(path, x_train=x[:340], y_train=y[:340], x_test=x[340:], y_test=y[340:])
    return path


def arguments(data, model, *more):
    return [str(each) for each in ("tune", data, "--task", "classify", *BUDGET, "--epochs", 12, "-o", model, *more)]


def start(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "edgernn", *words, "--json"], text=True, **pipes)


def test_a_killed_search_resumes_and_its_winners_default_export_keeps_the_budget(data, tmp_path):
    model = tmp_path / "model.keras"
    with start(*arguments(data, model, "--trials", 50)) as search:
        first = next(line for line in search.stderr if line.startswith("trial 0"))
        search.kill()
    result = json_of(*arguments(data, model, "--trials", 2))
    assert len(result["trials"]) == 2
    assert f"{result['trials'][0]['model']}: accuracy {result['trials'][0]['score']:.4g}" in first
    assert result["metrics"]["accuracy"] > 0.9
    assert "score against cost" in Path(result["report"]).read_text()
    edgernn.export(model, tmp_path / "out")
    assert json_of("bench", tmp_path / "out", *BUDGET)["cycles"] == result["cost"]["cycles"]

    # Another test part is the same search: it has nothing more to train, and has the same winner.
    with np.load(data) as arrays:
        np.savez(tmp_path / "other.npz", **dict(arrays) | {"y_test": (arrays["y_test"] + 1) % 3})
    again = json_of(*arguments(tmp_path / "other.npz", model, "--trials", 2))
    assert (again["trials"], again["winner"]) == (result["trials"], result["winner"])
    assert again["metrics"]["accuracy"] < 0.1


def test_a_budget_that_nothing_meets_is_refused_with_the_smallest_that_could_be(data, tmp_path):
    result = command(*arguments(data, tmp_path / "model.keras", "--cycles", 50))
    assert result.exit_code == 1
    assert "The smallest budget that could be met is --flash" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_not_a_search_is_left_alone(data, tmp_path):
    (tmp_path / "model.tune.db").write_text("my notes, which are not a database")
    assert "edgernn did not make it" in command(*arguments(data, tmp_path / "model.keras")).stderr
    assert (tmp_path / "model.tune.db").read_text() == "my notes, which are not a database"


@pytest.fixture
def postgresql():
    found = shutil.which("pg_ctl") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), None)
    if not found:
        missing("PostgreSQL's pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # the server will not run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*words):
            subprocess.run([found, "-s", "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        control("initdb", "-o", "--auth=trust --username=tester --no-sync --encoding=UTF8")
        control("start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield f"postgresql://tester@127.0.0.1:{port}/postgres"
        control("stop", "-m", "immediate")


def test_two_processes_share_one_search_through_postgresql(data, tmp_path, postgresql):
    searches = [
        start(*arguments(data, tmp_path / f"{name}.keras", "--trials", 2, "--storage", postgresql)) for name in "ab"
    ]
    outputs = [search.communicate(timeout=600) for search in searches]
    assert [search.returncode for search in searches] == [0, 0], outputs
    assert len(optuna.get_all_study_names(postgresql)) == 1
    trained = [{line.split(":")[0] for line in log.splitlines() if "on validation" in line} for _, log in outputs]
    assert all(trained) and not trained[0] & trained[1]
    seen = max((json.loads(printed)["trials"] for printed, _ in outputs), key=len)
    assert {f"trial {row['trial']}" for row in seen if row["cost"]} == trained[0] | trained[1]
