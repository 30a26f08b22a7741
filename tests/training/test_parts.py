"""Reading and splitting: what is inferred, and that no sample is in two parts. Nothing here needs TensorFlow."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from edgernn.data import arrays
from edgernn.data.recordings import moments
from edgernn.errors import EdgernnError
from edgernn.training.options import Request
from edgernn.training.train import prepare, train


def log(rows=4000, **columns):
    """`mark` is different in every row, so that a row can be recognised wherever it ends up."""
    rng = np.random.default_rng(0)
    labels = np.array(["sit", "walk"])[np.arange(rows) // 100 % 2]
    return pd.DataFrame({"mark": rng.permutation(rows) + 0.5, "ax": rng.normal(size=rows), "label": labels, **columns})


def written(tmp_path, frame, name="log.csv"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(tmp_path / name, index=False)
    return tmp_path / name


def marks(task):
    return {part: set(np.concatenate(examples.inputs)[:, 0]) for part, examples in task.parts.items()}


@pytest.mark.parametrize("kind", ["classify", "tag", "forecast"])
def test_no_row_is_in_two_parts_and_the_scaler_sees_training_alone(tmp_path, kind):
    frame = log()
    task = prepare(Request(written(tmp_path, frame), kind, window=20))
    seen = marks(task)
    assert all(not one & other for one, other in combinations(seen.values(), 2))
    assert [len(rows) / 4000 for rows in seen.values()] == pytest.approx([0.7, 0.1, 0.2], abs=0.03)
    assert task.card.table["fill"][1] == pytest.approx(frame.ax[frame.mark.isin(seen["train"])].mean(), abs=1e-3)
    assert task.scaling[0][1] == pytest.approx(task.card.table["fill"][1], abs=0.01)


def test_a_forecast_is_tested_on_the_last_fifth_and_no_window_spans_a_gap(tmp_path):
    frame = log(time=np.arange(4000) + 500 * (np.arange(4000) >= 1000))
    task = prepare(Request(written(tmp_path, frame), "forecast", label="mark", window=10, horizon=2))
    assert task.parts["test"].inputs[0][0, 0] == frame.mark[3200]
    assert task.parts["test"].targets[-1][-1, 0] == frame.mark[3999]
    assert len(task.parts["train"]) == 2800 - 2 * 11


def test_a_short_series_may_look_back_but_never_shares_a_target(tmp_path):
    task = prepare(Request(written(tmp_path, log(100)), "forecast", label="mark", window=12, horizon=3))
    targets = [set(np.ravel(examples.targets)) for examples in task.parts.values()]
    assert all(one and not one & other for one, other in combinations(targets, 2))


def test_a_subject_is_never_in_two_parts_even_if_rows_are_interleaved(tmp_path):
    frame = log(subject_id=np.arange(4000) // 400, t_ms=np.arange(4000) % 400 * 20).sort_values(["t_ms", "subject_id"])
    task = prepare(Request(written(tmp_path, frame), "classify"))
    subjects = {part: set(frame.subject_id[frame.mark.isin(rows)]) for part, rows in marks(task).items()}
    assert subjects == {"train": set(range(7)), "validation": {7}, "test": {8, 9}}
    assert (task.card.features, task.card.window) == (["mark", "ax"], 32)


def test_series_that_share_their_times_are_told_apart(tmp_path):
    frame = log(900, day=pd.date_range("2023-06-01", periods=300).repeat(3).strftime("%Y%m%d"), city=[*"abc"] * 300)
    path = written(tmp_path, frame.drop(columns="label").rename(columns={"day": "date"}))
    task = prepare(Request(path, "forecast", window=4))
    np.testing.assert_array_equal(task.parts["train"].inputs[0][:, 0], frame.mark[:12:3])
    assert len(task.parts["train"]) == 3 * (210 - 4)


def test_columns_that_would_give_the_answer_away_are_not_features(tmp_path, capsys):
    frame = log(n=np.arange(4000), label_id=np.arange(4000) // 100 % 2, note="ok", T=np.sin(np.arange(4000) / 50))
    assert prepare(Request(written(tmp_path, frame), "tag")).card.features == ["mark", "ax", "T"]
    assert "target: label; not used: n, label_id, note" in capsys.readouterr().err


def test_a_class_that_comes_last_is_still_trained_on(tmp_path):
    frame = log().assign(label=np.repeat(["a", "b", "c", "d", "e"], 800))
    for kind in ("classify", "tag"):
        counts = prepare(Request(written(tmp_path, frame), kind)).counts
        assert counts.min() > 0.3 * counts.max()


def test_a_bidirectional_tagger_gets_windows_and_a_plain_one_the_stream(tmp_path):
    path = written(tmp_path, log())
    assert prepare(Request(path, "tag", window=50)).card.window is None
    task = prepare(Request(path, "tag", window=50, bidirectional=True))
    assert {task.card.window} == {len(one) for one in task.parts["train"].inputs} == {50}


def test_folders_name_the_classes_and_files_stay_whole(tmp_path):
    for index in range(20):
        written(tmp_path, log(30 + index)[["mark", "ax"]], f"{'UD'[index % 2]}/{index:02}.csv")
    task = prepare(Request(tmp_path, "classify"))
    assert (task.card.labels, task.card.window) == (["D", "U"], 49)
    assert sorted(map(len, task.parts["test"].inputs)) == [46, 47, 48, 49]


def test_a_test_table_is_read_by_the_names_of_training(tmp_path):
    test = written(tmp_path, log(300)[["label", "ax", "mark"]].replace("sit", "SIT"), "test.csv")
    task = prepare(Request(written(tmp_path, log()), "tag", test=test))
    np.testing.assert_array_equal(task.parts["test"].inputs[0][:, 0], log(300).mark)
    np.testing.assert_array_equal(task.parts["test"].targets[0], np.repeat([0, 1, 0], 100))


def test_a_table_on_disk_gives_what_one_in_memory_gives(tmp_path, monkeypatch):
    request = Request(written(tmp_path, log(time=-np.arange(4000)).assign(ax=lambda f: f.ax[f.ax > 0])), "tag")
    expected = prepare(request).parts["train"].inputs
    monkeypatch.setattr(arrays, "IN_MEMORY_BYTES", 1000)
    np.testing.assert_equal(prepare(request).parts["train"].inputs, expected)


def test_moments_match_numpy_far_from_zero():
    values = (101325 + np.random.default_rng(0).normal(size=(999, 2))).astype(np.float32)
    values[::7, 0] = np.nan
    expected = np.nanmean(values.astype(float), axis=0), np.nanstd(values.astype(float), axis=0)
    np.testing.assert_allclose(moments(np.split(values, 9)), expected, rtol=1e-5)


X = np.random.default_rng(0).normal(size=(40, 5, 2))


@pytest.mark.parametrize(
    ("y", "labels"),
    [([-1, 1], ["-1", "1"]), ([10.0, 9.0], ["9", "10"]), (["b", "a"], ["a", "b"]), ([[0, 1], [1, 0]], ["0", "1"])],
)
def test_labels_may_be_numbers_names_or_one_hot(y, labels):
    assert prepare(Request({"x_train": X, "y_train": np.array(y * 20)}, "classify")).card.labels == labels


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x_train": X}, {}, "no array called y_train"),
        ({"x_train": X, "y_train": [0] * 40}, {}, "only the class '0'"),
        ({"x_train": X, "y_train": X[:, 0, 0]}, {}, "not a class.*forecast"),
        ({"x_train": X, "y_train": [0, 2] * 20, "classes": ["a", "b"]}, {}, "holds 2, but classes has 2"),
        ({"x_train": X[:2], "y_train": [0, 1]}, {}, "too small"),
        ({"x_train": X * 0, "y_train": [0, 1] * 20}, {}, "constant"),
        ({"x_train": X, "y_train": [0, 1] * 20, "x_test": X[..., :1], "y_test": [0] * 40}, {}, "has 1 features"),
        ({"x_train": X, "y_train": [0, 1] * 20}, {"task": "tag"}, "a label for each step"),
        ({"x_train": X, "y_train": [0, 1] * 20}, {"window": 9}, "shorter --window"),
        (log(), {"label": "activity"}, "no column called 'activity'. Its columns are mark, ax, label"),
        (log(), {"label": "label", "features": ["ax", "label"]}, "holds text"),
        (log(), {"label": "mark"}, "more than 1,000 different labels"),
        (log().drop(columns="label"), {}, "Name it with --label"),
        (log().sample(frac=1, random_state=0), {}, "changes every row or two"),
        (log(), {"task": "tag", "learned_state": True}, "has no start"),
        (log(), {"task": "forecast", "window": 3900}, "shorter --window"),
        (log(), {"units": [0]}, "--units is 0"),
        (log(), {"unit": 3}, "no option called unit"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_the_way_out(tmp_path, data, options, message):
    source = written(tmp_path, data) if isinstance(data, pd.DataFrame) else data
    with pytest.raises(EdgernnError, match=message):
        train(source, output=tmp_path / "m.keras", **options)
    assert not list(tmp_path.glob("*m.*"))


@pytest.mark.parametrize("name", ["m.keras", "m.calib.npz", "m.report.html"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(EdgernnError, match=f"{name} exists, and edgernn did not make it"):
        train({"x_train": X, "y_train": [0, 1] * 20}, output=tmp_path / "m.keras")
    assert (tmp_path / name).read_text() == "mine"
