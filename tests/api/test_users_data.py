"""`run` and `verify` on arrays and folders as people save them."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import soundfile

import edgernn
from edgernn.card import Card
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run
from edgernn.ir.model import Port
from edgernn.layers.recurrent import Cell, lstm
from edgernn.runtime.answers import pcm_blocks
from tests.device.plans import export_to
from tests.exports import command
from tests.networks import noise, recurrent_model

X = noise(3, 12, 10)
SCORER = recurrent_model("gru", 3, 4, 3, last=True)
BEST = np.vstack(run(SCORER, {"x": list(X)})["y"]).argmax(axis=1)
NAMES = np.array(["walk", "run", "sit"])


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("windowed"), SCORER, window=10, hop=4)


def lines(*arguments):
    result = command("run", *arguments, "--backend", "reference")
    assert result.exit_code == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize(("options", "count"), [((), 27), (("--ends",), 5)])
def test_a_recording_gives_the_same_lines_as_a_table_an_array_or_a_folder(windowed, tmp_path, options, count):
    recording = X.reshape(-1, 3)[:27]
    np.savetxt(tmp_path / "a.csv", recording, delimiter=",")
    np.savez(tmp_path / "a.npz", x=recording, y=["labels", "that run has no use for"])
    expected = lines(windowed, tmp_path / "a.csv", *options)
    assert len(expected) == count
    assert lines(windowed, tmp_path / "a.npz", *options) == lines(windowed, tmp_path, *options) == expected


def test_a_taggers_whole_window_has_a_label_for_each_step(tmp_path):
    tagger = replace(recurrent_model("gru", 3, 4, 3, bidirectional=True), card=Card("tag", NAMES.tolist(), window=10))
    np.save(tmp_path / "x.npy", X[0])
    arguments = export_to(tmp_path / "out", tagger), tmp_path / "x.npy", "--labels"
    assert lines(*arguments, "--ends") == [",".join(lines(*arguments))]


@pytest.mark.parametrize(
    "truth",
    [
        {"y_test": BEST.astype(np.float32)},
        {"y_test": np.eye(3)[BEST]},
        {"y_test": NAMES[BEST], "classes": NAMES},
        {"y_test": np.where(np.arange(12) % 2, BEST, np.nan)},
    ],
)
def test_a_model_from_elsewhere_is_scored_on_labels_of_any_form(windowed, truth):
    assert edgernn.verify(windowed, {"x_test": X, **truth})["source_metrics"] == {"accuracy": 1}


def test_labels_that_cannot_be_scored_are_not_passed_over_in_silence(windowed, capsys):
    assert "metrics" not in edgernn.verify(windowed, {"x": X, "y": BEST + 3})
    assert "not scored" in capsys.readouterr().err
    with pytest.raises(edgernn.EdgernnError, match="infinity"):
        edgernn.verify(windowed, {"x": X, "target": np.full((12, 3), np.inf)})


def test_a_logit_of_two_inputs_is_scored_from_zero_unless_it_overflows(tmp_path):
    g = Builder()
    both = g.concat(g.input(Port("a", 3, TIME)), g.input(Port("b", 3, TIME)))
    with g.layer("dense"):
        export_to(tmp_path, g.build({"y": g.linear(np.ones((1, 6)), both, np.zeros(1))}))
    data = {"a_test": X, "b_test": X / 2, "y_test": X.sum(axis=2) > 0}
    assert edgernn.verify(tmp_path, data)["source_metrics"] == {"accuracy": 1}
    with pytest.raises(edgernn.EdgernnError, match="source model itself overflows"):
        edgernn.verify(tmp_path, {"a": np.full_like(X, 3e38), "b": X})


@pytest.mark.parametrize("lengths", [(-3, None), (2.5, None), (10, -1)])
def test_a_window_and_its_hop_are_counts(windowed, lengths):
    with pytest.raises(edgernn.EdgernnError, match="above zero"):
        edgernn.load(windowed, "reference").windows(*lengths)


def test_a_row_of_totals_is_no_sample(windowed, tmp_path):
    rows = "".join(f"{time},0.5,1.5,2.5\n" for time in range(20))
    (tmp_path / "a.csv").write_text(f"time,a,b,c\n{rows}Total,10,30,50\n")
    assert "line 22: 'Total' is not a time" in command("run", windowed, tmp_path / "a.csv").stderr


def test_a_wav_header_is_not_taken_for_raw_samples(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(100), 8000)
    with pytest.raises(edgernn.EdgernnError, match="WAV header"):
        next(pcm_blocks(Port("x", 80, TIME, rate=8000), str(tmp_path / "a.wav")))


def test_a_models_file_name_need_not_be_utf8(tmp_path):
    with patch("edgernn.api.exporting.read_model", return_value=SCORER):
        edgernn.export("caf\udce9.keras", tmp_path, X, precision="int16", format="c")
    assert edgernn.inspect(tmp_path)["source"].startswith("caf\ufffd")


def export_of(source, folder, calib, **options):
    with patch("edgernn.api.exporting.read_model", return_value=source):
        return edgernn.export(source, folder, calib, format="c", **options)


def test_a_window_longer_than_the_calibration_sequences_is_calibrated_at_its_own_length(tmp_path):
    g, rng = Builder(), np.random.default_rng(0)
    with g.layer("lstm"):  # its gates stay open, so its cell grows with every step
        weights = Cell(rng.normal(0, 0.002, (16, 3)), np.zeros((16, 4)), np.repeat([0, 9, 0.01, 0], 4))
        counter = g.build({"y": lstm(g, g.input(Port("x", 3, TIME)), weights)[0]})
    export_of(counter, tmp_path, noise(3, 200, 10), window=200)
    assert edgernn.verify(tmp_path, noise(3, 4, 200, seed=5))["error"] < 0.01
    with pytest.raises(edgernn.EdgernnError, match="two windows of 200"):
        export_of(counter, tmp_path, X, window=200)


def test_a_coarse_input_scale_is_named_as_the_cause(tmp_path):
    with pytest.raises(edgernn.EdgernnError, match="--input-scale, at which channel 1 spans"):
        export_of(SCORER, tmp_path, X, input_scale=[0.001, 1, 0.001])


def test_bench_says_when_it_measures_c_that_the_folder_lacks(tmp_path):
    with patch("edgernn.api.exporting.read_model", return_value=SCORER):
        edgernn.export(SCORER, tmp_path, X, format="onnx")
    assert any("has no C" in note for note in edgernn.bench(tmp_path)["notes"])


def test_counts_and_units_agree_on_a_missing_first_value(tmp_path):
    table = {"time": [], "groups": [], "columns": [*"abc"], "has_header": True, "fill": [1.5, 0, 0]}
    export_to(tmp_path, replace(SCORER, card=Card(features=[*"abc"], table=table)), input_scale=2**-10)
    (tmp_path / "units.csv").write_text("a,b,c\n,1,2\n1,1,2\n")
    (tmp_path / "counts.csv").write_text("a,b,c\n,1024,2048\n1024,1024,2048\n")
    assert lines(tmp_path, tmp_path / "counts.csv", "--counts") == lines(tmp_path, tmp_path / "units.csv")


def test_a_sigmoid_that_forecasts_is_no_classifier(tmp_path):
    g = Builder()
    with g.layer("dense"):
        export_to(tmp_path, g.build({"y": g.sigmoid(g.linear(np.ones((1, 3)), g.input(Port("x", 3, TIME))))}))
    result = edgernn.verify(tmp_path, {"x": X, "target": np.full((12, 10, 1), 0.3)})
    assert "mae" in result["metrics"] and "agreement" not in result
