"""What `step` and `run` accept, in every back end."""

import numpy as np
import pytest

import edgernn
from tests.exports import keras_model
from tests.networks import noise
from tests.support import relative_error, shared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream")
    edgernn.export(keras_model(), path, calib=noise(3))
    return path


@pytest.fixture(params=["native", "reference", "tflite", "onnx"])
def stream(request, folder):
    return edgernn.load(folder, request.param)


@pytest.mark.parametrize("sample", [1.0, [1, 2], np.zeros((2, 3), "f4"), "abc", {"z": [1, 2, 3]}, None])
def test_a_sample_of_the_wrong_kind_is_refused(stream, sample):
    with pytest.raises(edgernn.EdgernnError):
        stream.step(sample)


@pytest.mark.parametrize("shape", [(0, 3), (5, 4), (2, 5, 3), (3,)])
def test_a_sequence_of_the_wrong_shape_is_refused(stream, shape):
    with pytest.raises(edgernn.EdgernnError, match='input "x"'):
        stream.run(np.zeros(shape, "f4"))


def test_run_leaves_the_state_of_step_alone(stream):
    x = noise(3)[0]
    stream.step(x[0].tolist())
    whole = stream.run(x)
    np.testing.assert_allclose(stream.step(x[1].astype(float)), whole[1], atol=1e-6)


def test_ten_million_steps_neither_drift_nor_wrap(tmp_path):
    model, block = keras_model("LSTM"), noise(3, 1, 100_000, seed=4)[0]
    edgernn.export(model, tmp_path, calib=noise(3), format="c")
    late = edgernn.load(tmp_path).run(np.tile(block, (100, 1)))[-200:]
    # This network forgets within far fewer than 800 steps.
    assert relative_error(late, np.array(model(block[None, -1000:]))[0, -200:]) < 0.01


@pytest.mark.parametrize("cell", ["GRU", "LSTM"])
def test_a_model_calibrated_on_windows_holds_over_a_whole_recording(tmp_path, cell):
    recording = np.loadtxt(shared("data/har_recording.csv"), "f4", delimiter=",", skiprows=1, usecols=range(6))
    model = keras_model(cell, 6, 32, 6)
    edgernn.export(model, tmp_path, calib=shared("data/har.npz"))
    expected = model.predict(recording[None], verbose=0)[0]
    for backend in ("native", "tflite"):
        assert relative_error(edgernn.load(tmp_path, backend).run(recording)[-2000:], expected[-2000:]) < 0.01
