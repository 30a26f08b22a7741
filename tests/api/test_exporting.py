"""From Keras to every back end, and what a bad request leaves behind."""

import json

import numpy as np
import pytest

import edgernn
from tests.exports import contents, keras_model
from tests.networks import noise
from tests.support import relative_error

BACKENDS = ["native", "reference", "tflite", "onnx"]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("a folder with spaces"), keras_model()
    edgernn.export(model, folder, calib=noise(3), name="net")
    return folder, model


@pytest.mark.parametrize(("cell", "each_step"), [("GRU", True), ("LSTM", False), ("SimpleRNN", True)])
def test_every_back_end_gives_the_keras_models_answers(tmp_path, cell, each_step):
    model, x = keras_model(cell, each_step=each_step, outputs=5), noise(3, 12, 30, seed=9)
    result = edgernn.export(model, tmp_path, calib=noise(3, 64))
    assert max(result["error"].values()) < 0.01
    expected = np.array(model(x))
    for backend in BACKENDS:
        stream = edgernn.load(tmp_path, backend)
        assert relative_error([stream.run(each) for each in x], expected) < 0.01
        stepped = np.array([stream.step(sample) for sample in x[0]])
        assert stepped.dtype == np.float32
        np.testing.assert_allclose(stepped if each_step else stepped[-1], stream.run(x[0]), atol=1e-5)
        stream.reset()
        np.testing.assert_array_equal(stream.step(x[0, 0]), stepped[0])


def test_the_same_inputs_give_the_same_bytes(earlier, tmp_path):
    edgernn.export(earlier[1], tmp_path, calib=noise(3), name="net")
    assert contents(tmp_path) == contents(earlier[0])


def test_no_calibration_sample_is_in_the_folder(earlier):
    everything = b"".join(contents(earlier[0]).values())
    assert not any(sample.tobytes() in everything for sample in noise(3).reshape(-1, 3))
    assert str(earlier[0]).encode() not in everything


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calib": np.empty((0, 24, 3))}, "empty|no "),
        ({"calib": np.ones((16, 24, 3)) * [1, 2, 3]}, "constant in every channel"),
        ({"calib": np.where(noise(3) > 2, np.nan, noise(3))}, "not finite|NaN"),
        ({"calib": noise(4)}, "wrong width"),
        ({"calib": noise(3, 1, 5)}, "at least two"),
        ({"calib": None}, "no calibration data"),
        ({"max_error": 1e-7}, "--max-error"),
        ({"max_error": float("nan")}, "--max-error"),
        ({"precision": "int4"}, "--precision"),
        ({"format": "c,pdf"}, "--format"),
        ({"hop": 4}, "--window"),
        ({"window": 0}, "--window"),
        ({"input_scale": [1, 2]}, "--input-scale takes one number or 3"),
        ({"input_scale": -1}, "--input-scale"),
        *(
            ({"name": name}, "Try --name")
            for name in ("int", "2x", "a b", "x*/", "жест", "math", "numpy", "test", "aux", "")
        ),
    ],
)
def test_a_bad_request_names_its_cause_and_leaves_the_earlier_export(earlier, options, cause):
    before = contents(earlier[0])
    with pytest.raises(edgernn.EdgernnError, match=cause):
        edgernn.export(earlier[1], earlier[0], **{"calib": noise(3), **options})
    assert contents(earlier[0]) == before


def test_an_unsupported_layer_is_named_by_export_and_by_inspect(earlier):
    import keras

    model = keras.Sequential([keras.Input((8, 3)), keras.layers.Lambda(lambda x: x, name="mine"), keras.layers.GRU(4)])
    before = contents(earlier[0])
    with pytest.raises(edgernn.EdgernnError, match="mine"):
        edgernn.export(model, earlier[0], calib=noise(3, 16, 8))
    assert contents(earlier[0]) == before
    assert "mine" in edgernn.inspect(model)["obstacles"][0]


def test_a_format_that_was_left_out_cannot_be_loaded(earlier, tmp_path):
    result = edgernn.export(earlier[1], tmp_path, calib=noise(3), format="onnx", max_error=1e-9)
    assert result["precision"] == {"c": None, "tflite": None}
    assert not (tmp_path / "src").exists()
    with pytest.raises(edgernn.EdgernnError, match="back end onnx"):
        edgernn.load(tmp_path)


def test_one_long_recording_is_enough_to_calibrate_on(earlier, tmp_path):
    assert edgernn.export(earlier[1], tmp_path, calib=noise(3, 1, 600)[0], format="c")["error"]["c"] < 0.01


@pytest.mark.parametrize("hop", [3, 8, 11])
def test_windows_give_what_keras_gives_on_each_window(tmp_path, hop):
    model, x = keras_model(steps=8, each_step=False), noise(3, 1, 60, seed=3)[0]
    edgernn.export(model, tmp_path, calib=noise(3, 64, 8), hop=hop, format="c")
    assert json.loads((tmp_path / "manifest.json").read_text())["window"] == 8
    windows = edgernn.load(tmp_path).windows()
    ends = {t: y for t, sample in enumerate(x) if (y := windows.step(sample)) is not None}
    assert list(ends) == list(range(7, 60, hop))
    assert relative_error(list(ends.values()), model(np.array([x[t - 7 : t + 1] for t in ends]))) < 0.02
