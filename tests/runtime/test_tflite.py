import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgernn
from edgernn.ir.interpret import run
from tests.backends.tflite.models import export_to, inputs_for, source_of
from tests.backends.tflite.runtimes import litert
from tests.support import relative_error


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("tflite") / "net", "lstm", format="tflite", precision="int8")


def test_the_error_that_export_states_is_the_back_ends(folder):
    stream, inputs = edgernn.load(folder, "tflite"), inputs_for("lstm", [12] * 64, seed=2)
    error = relative_error(list(map(stream.run, inputs["x"])), run(source_of("lstm"), inputs)["y"])
    assert error == pytest.approx(json.loads((folder / "manifest.json").read_text())["error"]["tflite"], rel=0.25)


def test_threads_and_runs_leave_each_others_states_alone(folder):
    stream, sequences = edgernn.load(folder, "tflite"), inputs_for("lstm", [400] * 4, seed=2)["x"]
    expected = list(map(stream.run, sequences))
    with ThreadPoolExecutor(4) as threads:
        running = threads.map(stream.run, sequences)
        np.testing.assert_array_equal(list(map(stream.step, sequences[0])), expected[0])
        np.testing.assert_array_equal(list(running), expected)


def test_litert_logs_nothing(folder):
    program = "import sys, edgernn; edgernn.load(sys.argv[1], 'tflite').step([0] * 6)"
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""


def test_with_an_input_scale_the_tensor_takes_the_sensors_counts(tmp_path):
    folder = export_to(tmp_path / "net", "uneven", format="tflite", input_scale=1 / 1024)
    x = litert((folder / "net.tflite").read_bytes()).get_input_details()[0]
    assert (x["name"], x["quantization"]) == ("x", (1 / 1024, 0))
    inputs = inputs_for("uneven", [200], seed=2)
    got, (expected,) = edgernn.load(folder, "tflite").run(inputs["x"][0]), run(source_of("uneven"), inputs)["y"]
    assert max(map(relative_error, got.T, expected.T)) < 0.01
