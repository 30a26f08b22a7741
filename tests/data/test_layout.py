"""A table gives the same samples however it was saved, or a message that names the cause."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgernn.card import Card
from edgernn.data.cells import to_number
from edgernn.data.roles import Roles
from edgernn.data.rows import read_row_blocks
from edgernn.data.sources import read_source
from edgernn.errors import EdgernnError

FRAME = pd.DataFrame(
    {
        "date": pd.date_range("2024-01-30 20:00", periods=400, freq="h"),
        "load": np.round(1000 + 900 * np.sin(np.arange(400)), 3),
        "heat": np.round(np.cos(np.arange(400) / 7), 4),
        "state": np.repeat(["idle", "run", "idle", "fault"], 100),
    }
)
VALUES = FRAME[["load", "heat"]].to_numpy(np.float32)
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()

SAVED_AS = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.to_csv(index=False, float_format="{:,.4f}".format),
    "spaces": FRAME.to_csv(index=False, sep=" ", date_format="%Y-%m-%dT%H:%M"),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "an index": FRAME.to_csv(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Boiler 7, January\nExported 2024-03-01\n\n" + CLEAN,
    "a padded title": "Boiler 7,,,\n,,,\n" + CLEAN,
    "a separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "a row of units": "\n".join([HEADER, ",kW,C,", *LINES]),
    "a commented header": "# logger v2\n# " + CLEAN + "# end\n",
    "empty rows": "\n".join([HEADER, "", *LINES[:9], ",,,", "  ", *LINES[9:], "", ""]),
    "a repeated header": "\n".join([HEADER, *LINES[:250], HEADER, *LINES[250:]]),
    "trailing separators": "\n".join([HEADER, *(line + "," for line in LINES)]),
    "padding": CLEAN.replace(",", " , "),
    "day first": FRAME.to_csv(index=False, date_format="%d/%m/%Y %H:%M"),
    "month first": FRAME.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "dotted dates": FRAME.to_csv(index=False, date_format="%d.%m.%Y %H:%M:%S"),
    "month names": FRAME.to_csv(index=False, date_format="%d-%b-%Y %H:%M"),
    "seconds since 1970": FRAME.assign(date=np.arange(400) * 3600 + 1706644800).to_csv(index=False),
    "newest first": FRAME[::-1].to_csv(index=False),
    "shuffled": FRAME.sample(frac=1, random_state=0).to_csv(index=False),
    "letter case": CLEAN.replace(",run", ",Run ", 50).replace(",Run ", ",run", 1),
}


def read_rows(source, card, width):
    return (block[0] for block in read_row_blocks(source, card, width, 1))


def write(tmp_path, text):
    path = tmp_path / "log.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_recording(tmp_path, form):
    dataset = read_source(write(tmp_path, SAVED_AS[form]), "train", "tag", Roles())
    (recording,) = dataset.recordings
    assert (dataset.features, dataset.targets) == (["load", "heat"], ["state"])
    np.testing.assert_array_equal(recording.x, VALUES)
    assert np.array(dataset.classes)[recording.y].tolist() == FRAME.state.tolist()


def with_line(line):
    return "\n".join([HEADER, *LINES[:10], line, *LINES[11:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("idle", "arrêt").encode("cp1252"), "UTF-8"),
        (with_line("2024-01-31 06:00:00,12 kW,0.5,idle"), "line 12, column 'load': '12 kW' is not a number"),
        (with_line("2024-01-31 06:00:00,inf,0.5,idle"), "line 12.*not finite"),
        (with_line("2024-01-31 06:00:00,1e39,0.5,idle"), "line 12.*not finite"),
        (with_line("2024-01-31 06:00:00,3.5"), "line 12 has 2 cells"),
        (with_line("Total,3.5,0.5,idle"), "line 12: 'Total' is not a time"),
        ('n,state\n"1,234",a\n"2,345",b\n', "decimal comma or a thousands separator"),
        ("heat\n1,5\n2,25\n3,5\n", "decimal marks"),
        ("a,a,state\n1.5,2.5,x\n2.5,0.5,y\n", "2 columns called 'a'"),
        ("x" * (1 << 21), "a line of more than"),
    ],
    ids=range(13),
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(EdgernnError, match=message):
        read_source(write(tmp_path, text), "train", "tag", Roles())


@given(st.lists(st.sampled_from([*'12.,;\t "\n\n\r#-:/e', "a", "time", "2024-01-02", "nan", "label"]), max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = write(tmp_path_factory.mktemp("fuzz"), "".join(pieces))
    try:
        dataset = read_source(path, "train", "forecast", Roles())
    except EdgernnError as error:
        assert path.name in str(error)
    else:
        assert not any(np.isinf(one.x).any() for one in dataset.recordings)


@given(st.floats(-1e9, 1e9), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", ".")]))
def test_numbers_are_read_as_python_formats_them(value, marks):
    text = f"{value:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert to_number(text, marks[1]) == float(f"{value:.2f}")


CARD = Card(
    "tag",
    features=["load", "heat"],
    targets=["state"],
    table={"time": ["date"], "groups": [], "columns": list(FRAME), "has_header": True, "fill": [7.0, 8.0]},
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        FRAME[["state", "heat", "load"]].rename(columns=str.upper).to_csv(index=False),
        FRAME.to_csv(index=False, header=False),
        FRAME[["load", "heat"]].to_csv(index=False, header=False, sep=" "),
    ],
    ids=["as trained", "reordered", "no header", "bare numbers"],
)
def test_rows_are_the_models_features(tmp_path, text):
    np.testing.assert_array_equal(list(read_rows(write(tmp_path, text), CARD, 2)), VALUES)


def test_a_model_without_names_gets_the_measurements(tmp_path):
    np.testing.assert_array_equal(list(read_rows(write(tmp_path, CLEAN), Card(), 2)), VALUES)
    with pytest.raises(EdgernnError, match=r"2 columns of measurements.*takes 3"):
        list(read_rows(write(tmp_path, CLEAN), Card(), 3))


@pytest.mark.parametrize("spelling", [None, "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p"])
def test_rows_that_are_newest_first_are_not_streamed(tmp_path, spelling):
    assert next(read_row_blocks(write(tmp_path, FRAME.to_csv(date_format=spelling)), CARD, 2, 999)).shape == (400, 2)
    with pytest.raises(EdgernnError, match="newest row first"):
        next(read_row_blocks(write(tmp_path, FRAME[::-1].to_csv(date_format=spelling)), CARD, 2, 999))


@pytest.mark.parametrize("most", [1, 7])
def test_missing_cells_are_filled_as_pandas_fills_them(tmp_path, most):
    holes = FRAME.assign(load=FRAME.load.where(np.arange(400) % 5 > 1), heat=FRAME.heat.where(np.arange(400) % 7 < 6))
    expected = holes[["load", "heat"]].ffill().to_numpy(np.float32)
    path = write(tmp_path, holes.to_csv(index=False, na_rep="N/A"))
    np.testing.assert_array_equal(read_source(path, "train", "tag", Roles()).recordings[0].x, expected)
    np.testing.assert_array_equal(np.vstack(list(read_row_blocks(path, CARD, 2, most))), np.nan_to_num(expected, nan=7))
    with pytest.raises(EdgernnError, match="line 2: column 'load' is empty"):
        list(read_row_blocks(path, Card(), 2, 50))


class Pipe(io.RawIOBase):
    def __init__(self, lines):
        self.lines = list(lines)

    def readable(self):
        return True

    def readinto(self, buffer):
        line = self.lines.pop(0).encode() + b"\n"
        buffer[: len(line)] = line
        return len(line)


@pytest.mark.parametrize("card", [CARD, Card()], ids=["named", "unnamed"])
@pytest.mark.parametrize("lines", [["Boiler 7", HEADER, *LINES], [f"{a} {b}" for a, b in VALUES]], ids=["csv", "bare"])
def test_a_pipe_is_read_no_further_than_the_sample(monkeypatch, card, lines):
    pipe = Pipe(lines)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    rows = read_rows("-", card, 2)
    for count, expected in enumerate(VALUES[:5], 1):
        np.testing.assert_array_equal(next(rows), expected)
        assert len(pipe.lines) == 400 - count
    rows.close()
