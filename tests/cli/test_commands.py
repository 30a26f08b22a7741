"""inspect, export, run and verify as a user types them."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from edgernn.card import Card
from tests.device.plans import export_to
from tests.exports import command, json_of, keras_model
from tests.networks import noise, recurrent_model
from tests.support import relative_error

WINDOW = 10


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my files")
    model = keras_model(steps=WINDOW, each_step=False, outputs=4, activation="softmax")
    model.save(folder / "2 gestures.keras")
    x = noise(3, 96, WINDOW)
    np.savez(
        folder / "data.npz",
        x_train=x[:64],
        y_train=np.zeros(64, int),
        x_test=x[64:],
        y_test=np.argmax(model(x[64:]), 1),
    )
    result = json_of("export", folder / "2 gestures.keras", "-o", folder / "out", "--calib", folder / "data.npz")
    return folder, model, result


def as_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_export_reports_each_formats_precision_and_error(made):
    result = made[2]
    assert result["name"] == "model_2_gestures"
    assert set(result["precision"].values()) <= {"int8", "int16"}
    assert 0 < result["error"]["c"] < 0.01 and 0 < result["error"]["tflite"] < 0.01


@pytest.mark.parametrize("what", ["2 gestures.keras", "out"])
def test_inspect_counts_parameters_and_multiplies(made, what):
    result = json_of("inspect", made[0] / what)
    assert (result["parameters"], result["multiplies"]) == (made[1].count_params(), 3 * 8 * (3 + 8) + 8 * 4)
    assert result["streams"] and result["window"] == WINDOW
    assert "memory" in command("inspect", made[0] / what).stdout


def test_verify_scores_the_test_part(made):
    result = json_of("verify", made[0] / "out", made[0] / "data.npz")
    assert result["bit_exact"] is True and result["sequences"] == 32
    assert result["error"] < 0.01 and result["agreement"] == result["metrics"]["accuracy"] > 0.9


def test_verify_says_which_channel_leaves_the_calibrated_range(made, tmp_path):
    np.save(tmp_path / "loud.npy", noise(3, 8, WINDOW) * [0.1, 50, 0.1])
    assert [
        each["channel"] for each in json_of("verify", made[0] / "out", tmp_path / "loud.npy")["outside_calibration"]
    ] == [1]
    assert "leaves the calibrated range" in command("verify", made[0] / "out", tmp_path / "loud.npy").stdout


@pytest.mark.parametrize("backend", ["native", "tflite"])
def test_run_prints_a_line_for_each_line_and_each_windows_answer_at_its_end(made, tmp_path, backend):
    x = noise(3, 6, WINDOW, seed=2)
    (tmp_path / "rows.csv").write_text("a,b,c\n" + as_text(x.reshape(-1, 3)))
    arguments = ("run", made[0] / "out", tmp_path / "rows.csv", "--backend", backend)
    lines = np.loadtxt(io.StringIO(command(*arguments).stdout), delimiter=",")
    assert len(lines) == 6 * WINDOW
    assert relative_error(lines[WINDOW - 1 :: WINDOW], made[1](x)) < 0.01
    assert command(*arguments, "--ends").stdout == as_text(
        [[f"{v:.7g}" for v in y] for y in lines[WINDOW - 1 :: WINDOW]]
    )


def test_run_answers_each_line_of_a_pipe_before_the_next_arrives(made):
    arguments = [sys.executable, "-m", "edgernn", "run", made[0] / "out", "-"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        for row in noise(3)[0, :3]:
            process.stdin.write(as_text([row]))
            assert len(process.stdout.readline().split(",")) == 4
    assert process.returncode == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ("inspect", "nowhere"),
        ("export", "nowhere.h5", "-o", "out"),
        ("verify", "nowhere", "x"),
        ("run", "nowhere", "-"),
    ],
)
def test_a_failure_is_a_message_on_standard_error(arguments):
    result = command(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("error: nowhere")


def test_results_are_utf8_in_a_pipe_that_windows_gives_its_code_page(tmp_path):
    export_to(tmp_path, replace(recurrent_model("gru", 3, 4, 2), card=Card("tag", ["кулак", "手"])))
    arguments = [sys.executable, "-m", "edgernn", "run", tmp_path, "-", "--labels", "--backend", "reference"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(arguments, input=b"1,2,3\n", capture_output=True, env=environment, check=True)
    assert done.stdout.decode().split(",")[0] in ("кулак", "手")


def test_only_training_imports_tensorflow(made):
    folder = made[0]
    script = (
        "import sys, edgernn; assert 'numpy' not in sys.modules;"
        "edgernn.export(sys.argv[1], sys.argv[2], calib=sys.argv[3]); edgernn.verify(sys.argv[2], sys.argv[3]);"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    arguments = [folder / "2 gestures.keras", folder / "again", folder / "data.npz"]
    assert subprocess.run([sys.executable, "-c", script, *arguments], check=False).returncode == 0
