"""Whole trainings on small made-up data, checked through stock Keras."""

import json
import runpy
import signal
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import edgernn
from edgernn.card import CARD_MEMBER
from edgernn.cli import main
from edgernn.training.batching import predict
from edgernn.training.fitting import fit
from edgernn.training.framework import keras
from edgernn.training.gradients import gradient_reach
from edgernn.training.options import Design, Request
from edgernn.training.train import prepare
from tests.support import ROOT, relative_error

LABELS = ["<script>slow</script>", "$fast$ 快"]
QUICK = {"units": 8, "epochs": 8, "learning_rate": 0.03, "refit": False}


def waves(count, seed, steps=12):
    """Slow or fast, in a channel that lies far from zero beside one that is tiny."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    wave = np.sin(np.arange(steps) * (0.3 + 1.5 * y[:, None]) + rng.uniform(0, 7, (count, 1)))
    return np.stack([1000 + 5 * wave, 1e-3 * rng.normal(size=wave.shape)], axis=2).astype(np.float32), y


@pytest.fixture(scope="module")
def windows():
    (x_train, y_train), (x_test, y_test) = waves(320, 0), waves(60, 1)
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test, "classes": LABELS}


@pytest.fixture(scope="module")
def task(windows):
    return prepare(Request(windows, "classify"))


def test_the_command_leaves_a_stock_model_its_calibration_and_a_report(tmp_path, windows):
    np.savez(tmp_path / "waves.npz", **windows)
    path = tmp_path / "new folder" / "waves.keras"
    arguments = ["train", str(tmp_path / "waves.npz"), "--task", "classify", "-o", str(path), "--json"]
    run = CliRunner().invoke(
        main, [*arguments, "--units", "16", "--epochs", "12", "--learning-rate", "0.03", "--sparsity", "0.5"]
    )
    result = json.loads(run.stdout)

    model = keras.saving.load_model(path, safe_mode=True)
    accuracy = np.mean(np.argmax(model(windows["x_test"]), axis=1) == windows["y_test"])
    assert result["metrics"]["accuracy"] == accuracy > 0.9
    assert (result["parameters"], result["baseline"]) == (model.count_params(), {"accuracy": 0.5})
    with zipfile.ZipFile(path) as archive:
        card = json.loads(archive.read(CARD_MEMBER))
    assert (card["labels"], card["window"]) == (LABELS, 12)

    kernel, recurrent, _ = model.get_layer("gru_1").get_weights()
    assert np.mean(kernel == 0) == np.mean(~recurrent.reshape(4, 4, 6, 8).any(axis=(1, 3))) == result["sparsity"] == 0.5

    calibration = np.load(path.with_suffix(".calib.npz"))["x"]
    assert {one.tobytes() for one in calibration} <= {one.tobytes() for one in windows["x_train"]}
    report = path.with_suffix(".report.html").read_text(encoding="utf-8")
    assert report.count("<svg") == 3 and LABELS[1] in report and "<script>" not in report


def test_a_seed_gives_one_model_and_ctrl_c_keeps_its_best_weights(task):
    design = Design(cell="rnn", units=(4,), epochs=5, seed=3)

    def stop_at_two(epoch):
        if epoch.number == 2:
            signal.raise_signal(signal.SIGINT)

    first, again = (fit(task, design, stop_at_two) for _ in range(2))
    assert first.interrupted and len(first.history) == 2
    np.testing.assert_equal(first.model.get_weights(), again.model.get_weights())
    validation = task.parts["validation"]
    loss = task.loss(np.array(validation.targets), first.model(np.array(validation.inputs)))
    assert np.mean(loss) == pytest.approx(first.best.validation_loss, rel=1e-4)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("classify", {"cell": "lstm", "units": (5, 3), "bidirectional": True, "learned_state": True}),
        ("tag", {"cell": "gru", "units": (4, 3), "bidirectional": True, "layer_norm": True}),
    ],
)
def test_padding_changes_nothing(kind, options):
    x = [one[: 3 + index % 10] for index, one in enumerate(waves(40, 0)[0])]
    y = [np.full(len(one) if kind == "tag" else (), index % 2) for index, one in enumerate(x)]
    task = prepare(Request({"x_train": x, "y_train": y}, kind))
    design = Design(augment=False, **options)
    twin, model = task.build(design, training=True), task.build(design, training=False)
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(size=weight.shape) / 2 for weight in model.get_weights()])
    twin.set_weights(model.get_weights())
    (padded, mask), _, weights = max(task.batches("train", design, rng), key=lambda batch: np.count_nonzero(batch[2]))
    rows = np.flatnonzero(weights.reshape(len(weights), -1).any(axis=1))
    assert not mask[rows].all()
    outputs = twin((padded, mask)).numpy()
    for row, alone in zip(rows, predict(model, [padded[row, mask[row]] for row in rows]), strict=True):
        np.testing.assert_allclose(outputs[row][: len(alone)], alone, atol=1e-5)


def test_class_weights_give_each_class_the_same_weight(windows):
    rare = {**windows, "y_train": (np.arange(320) % 10 == 0).astype(int)}
    batches = list(
        prepare(Request(rare, "classify")).batches("train", Design(class_weights=True), np.random.default_rng())
    )
    labels, weights = (np.concatenate([batch[index] for batch in batches]) for index in (1, 2))
    assert weights[labels == 0].sum() == pytest.approx(weights[labels == 1].sum())


def test_a_tagger_remembers_beyond_its_piece_and_streams_through_the_export(tmp_path):
    """A latch: the label is the sign of the last pulse, which may be several pieces old."""
    rng = np.random.default_rng(0)
    pulse = rng.choice([-1.0, 0, 1], 6000, p=[0.02, 0.96, 0.02])
    state = pd.Series(pulse).replace({0: None, -1: "off", 1: "on"}).ffill()
    frame = pd.DataFrame({"pulse": pulse + rng.normal(0, 0.02, 6000), "state": state})
    frame.to_csv(tmp_path / "latch.csv", index=False)
    result = edgernn.train(tmp_path / "latch.csv", "tag", tmp_path / "latch.keras", window=16, **QUICK)
    assert result["window"] is None

    x = frame[["pulse"]].to_numpy(np.float32)
    expected = predict(keras.saving.load_model(tmp_path / "latch.keras"), [x])[0]
    old = (pd.Series(pulse).abs().rolling(32).sum() == 0) & state.notna()
    assert np.mean(np.array(result["labels"])[expected.argmax(axis=1)][old] == state[old]) > 0.95
    edgernn.export(tmp_path / "latch.keras", tmp_path / "latch", format="c")
    assert relative_error(edgernn.load(tmp_path / "latch").run(x), expected) < 0.02


def test_a_forecast_is_in_the_datas_units_and_follows_a_trend_out_of_range(tmp_path):
    steps = np.arange(1000)
    frame = pd.DataFrame({"rising": 5000 + steps / 2 + 20 * np.sin(steps / 3), "small": np.cos(steps / 2) / 100})
    frame.mask(np.outer(steps == 990, [True, False])).to_csv(tmp_path / "two.csv", index=False)
    options = {**QUICK, "epochs": 2, "window": 16, "horizon": 3}
    result = edgernn.train(tmp_path / "two.csv", "forecast", tmp_path / "two.keras", **options)
    assert result["metrics"]["mae"] < result["baseline"]["mae"] / 5

    window, future = np.split(frame.to_numpy(np.float32)[900:919], [16])
    expected = keras.saving.load_model(tmp_path / "two.keras")(window[None]).numpy()[0]
    assert np.all(np.abs(expected - future) < [0.5, 0.001])
    edgernn.export(tmp_path / "two.keras", tmp_path / "two", format="c")
    assert np.all(np.abs(edgernn.load(tmp_path / "two").run(window) - future) < [3, 0.002])


@pytest.mark.parametrize(("gain", "verdict"), [(0.8, "vanishes"), (1.0, "holds"), (1.2, "explodes")])
def test_the_gradient_of_a_linear_recurrence_is_a_power_of_its_gain(gain, verdict):
    x = keras.Input((60, 3), name="x")
    layer = keras.layers.SimpleRNN(3, activation=None, name="cell")
    model = keras.Model(x, layer(x))
    layer.set_weights([np.eye(3), gain * np.eye(3), np.zeros(3)])
    reach = gradient_reach(model, {"x": [np.ones((60, 3))] * 2})["cell"]
    np.testing.assert_allclose(reach.sizes, gain ** np.arange(60), rtol=1e-4)
    assert reach.verdict == verdict


def test_a_loss_that_is_not_finite_is_an_error(task):
    broken = task.with_validation()
    broken.loss = lambda labels, probabilities: probabilities[:, 0] * np.nan
    with pytest.raises(edgernn.EdgernnError, match="diverged"):
        fit(broken, replace(task.defaults, cell="rnn", units=(2,)))


@pytest.mark.parametrize(
    ("name", "metric", "best"), [("classify", "accuracy", 1), ("tag", "accuracy", 1), ("forecast", "mae", 0.4)]
)
def test_the_example_runs(tmp_path, monkeypatch, name, metric, best):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["trained"]
    assert abs(result["metrics"][metric] - best) < abs(result["baseline"][metric] - best) / 4
