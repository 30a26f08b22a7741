"""`read_samples` gives a model its sequences from any source, or says what is wrong with it."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from edgernn.card import Card
from edgernn.data import arrays
from edgernn.data.samples import read_samples, save_samples
from edgernn.data.scoring import score
from edgernn.errors import EdgernnError
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Timeline

X = np.random.default_rng(0).standard_normal((10, 8, 3)).astype(np.float32)
TIME = Timeline("time")


def model(*ports, steps=None, card=None):
    return Model(list(ports or [Port("x", 3, TIME)]), [], [], [], steps, card or Card())


def saved(tmp_path, **contents):
    np.savez(tmp_path / "data.npz", **contents)
    return tmp_path / "data.npz"


def test_arrays_come_from_files_and_from_memory(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for source in (X, list(X), X.tolist(), {"x": X}, tmp_path / "x.npy", str(saved(tmp_path, anything=X))):
        np.testing.assert_array_equal(read_samples(source, model(), "train").inputs["x"], X)


def test_the_part_is_chosen_and_its_labels_are_numbered_as_the_models(tmp_path):
    path = saved(tmp_path, x_train=X, y_train=[0] * 10, x_test=X[:3], y_test=[0, 1, 2], classes=["b", "A1", "new"])
    labelled = model(card=Card("classify", ["a1", "b"]))
    assert len(read_samples(path, labelled, "train")) == 10
    assert read_samples(path, labelled, "test").targets == [1, 0, 2]


def test_a_plain_y_of_fractions_is_not_the_truth(tmp_path):
    assert read_samples(saved(tmp_path, x=X, y=X[:, 0]), model(), "test").targets is None
    np.testing.assert_array_equal(read_samples({"x": X, "y": X, "target": X[:, 1]}, model(), "test").targets, X[:, 1])


def test_two_axes_are_one_sequence_or_many_of_one_feature():
    assert [one.shape for one in read_samples(X[0], model(), "test").inputs["x"]] == [(8, 3)]
    assert [one.shape for one in read_samples(X[0], model(Port("x", 1, TIME)), "test").inputs["x"]] == [(3, 1)] * 8


def test_a_long_recording_is_cut_to_the_window():
    np.testing.assert_array_equal(read_samples(X.reshape(-1, 3)[:-1], model(steps=8), "test").inputs["x"], X[:9])


def test_a_calibration_sample_keeps_its_lengths_and_its_inputs(tmp_path):
    inputs = {"x": [X[0], X[1, :3]], "word": [np.array([[1], [2]]), np.array([[4]])], "age": [X[0, 0], X[0, 1]]}
    save_samples(tmp_path / "m.calib.npz", inputs)
    ports = Port("x", 3, TIME), Port("word", 1, Timeline("word"), "token", 5, ()), Port("age", 3, None)
    np.testing.assert_equal(read_samples(tmp_path / "m.calib.npz", model(*ports), "train").inputs, inputs)


def test_a_forecast_gets_every_window_and_what_follows_it(tmp_path):
    pd.DataFrame({"b": np.arange(9) * 2.5, "a": [0, 1, 2, 3, 4, 5, 6, np.nan, 8]}).to_csv(tmp_path / "t.csv")
    table = {"time": [], "groups": [], "columns": ["a", "b"], "has_header": True, "fill": [0, 0]}
    card = Card("forecast", features=["a", "b"], targets=["a"], window=4, horizon=2, table=table)
    samples = read_samples(tmp_path / "t.csv", model(Port("x", 2, TIME), steps=4, card=card), "test")
    np.testing.assert_array_equal(samples.inputs["x"][1], [[1, 2.5], [2, 5], [3, 7.5], [4, 10]])
    np.testing.assert_array_equal(np.squeeze(samples.targets), [[4, 5], [5, 6], [6, np.nan], [np.nan, 8]])
    outputs = [np.array([5.0, 5.0])] * 4
    assert score(card, outputs, samples.targets) == pytest.approx({"mae": 1, "rmse": np.sqrt(2)})


def test_accuracy_leaves_out_unlabelled_steps_and_needs_no_card():
    outputs = [np.eye(3)[[0, 1, 2, 2]]]
    assert score(Card(), outputs, [np.array([0, 2, -1, 2])]) == {"accuracy": pytest.approx(2 / 3)}
    assert score(Card(), outputs, [np.zeros(5)]) == score(Card("tag"), outputs, [np.full(4, -1)]) == {}


def test_what_is_large_stays_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "IN_MEMORY_BYTES", 100)
    read = arrays.Arrays(saved(tmp_path, x=np.asfortranarray(X)))["x"]
    assert isinstance(read.base, np.memmap)
    np.testing.assert_array_equal(read, X)


def test_a_small_file_that_unpacks_to_millions_of_sequences_is_refused(tmp_path):
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros((6_000_000, 1, 3), np.int8))
    with pytest.raises(EdgernnError, match="would unpack to"):
        read_samples(tmp_path / "bomb.npz", model(), "train")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"x": X[:0]}, "is empty"),
        ({"x": np.where(np.arange(3) == 2, np.nan, X)}, r"x\[0, 0, 2\] is nan, which is not finite"),
        ({"x": X.astype(float) * 1e300}, "not finite"),
        ({"x": X[..., :2]}, "wrong width"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"x": np.array([X[0], X[1, :2]], object)}, "pickled"),
        ({"a": X, "b": X}, "no array called x_train. It has a, b"),
        ({"x_train": X, "y_train": [0, 1]}, "10 sequences, but y_train has 2"),
        ({"x": X[0], "x_lengths": [3, 3]}, "must add up"),
    ],
)
def test_bad_arrays_are_refused_with_the_file_and_the_cause(tmp_path, contents, message):
    with pytest.raises(EdgernnError, match=f"data.npz.*{message}"):
        read_samples(saved(tmp_path, **contents), model(), "train")


@pytest.mark.parametrize("token", [-1, 5, 1.5])
def test_a_token_outside_the_vocabulary_is_refused(token):
    with pytest.raises(EdgernnError, match="outside the vocabulary"):
        read_samples([[1, token]], model(Port("x", 1, TIME, "token", 5, ())), "train")


def test_a_damaged_file_is_read_or_refused(tmp_path):
    np.save(tmp_path / "good.npy", X[:2])
    good, rng, refused = (tmp_path / "good.npy").read_bytes(), np.random.default_rng(0), 0
    for trial in range(200):
        damaged = bytearray(good[: rng.integers(len(good))] if trial % 2 else good)
        damaged[(place := rng.integers(80)) : place + 1] = rng.bytes(1)
        (tmp_path / "bad.npy").write_bytes(damaged)
        with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
            archive.writestr("x.npy", damaged)
        for name in ("bad.npy", "bad.npz"):
            try:
                read_samples(tmp_path / name, model(), "train")
            except EdgernnError as error:
                refused += name in str(error)
    assert refused > 350


def test_array_names_may_be_in_capitals(tmp_path):
    samples = read_samples(saved(tmp_path, X_train=X, X_test=X[:2], Y_test=[1, 0]), model(), "test")
    assert samples.targets == [1, 0]


def test_sizes_that_overflow_are_refused(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**30, 3)})
    with pytest.raises(EdgernnError, match=r"huge\.npy"):
        read_samples(tmp_path / "huge.npy", model(), "test")
    with pytest.raises(EdgernnError, match="must add up"):
        read_samples({"x": X[0], "x_lengths": [2**63 - 1, 2**63 - 1, 10]}, model(), "test")


def test_inputs_that_step_together_need_equal_lengths():
    with pytest.raises(EdgernnError, match="a and b step together"):
        read_samples({"a": X, "b": X[:, :5]}, model(Port("a", 3, TIME), Port("b", 3, TIME)), "test")


def test_sound_may_be_plain_samples_of_16_bits():
    hearing, clip = model(Port("x", 4, TIME, rate=8000)), np.arange(6, dtype=np.int16)
    blocks = [[0, 1, 2, 3], [4, 5, 0, 0]]
    for source, count in ((clip, 1), (np.array([clip, clip]) / 32768, 2), (np.array(blocks), 1)):
        np.testing.assert_array_equal(
            np.array(read_samples(source, hearing, "test").inputs["x"]) * 32768, [blocks] * count
        )
    for source in (clip.astype(np.int32) << 24, clip * 1000.0):
        with pytest.raises(EdgernnError, match="16-bit PCM"):
            read_samples(source, hearing, "test")


def test_a_pipe_is_refused_where_its_first_rows_would_be_lost():
    with pytest.raises(EdgernnError, match="is a pipe"):
        read_samples("-", model(), "test")
