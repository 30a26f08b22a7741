"""The code that the pages on TFLite and on the Raspberry Pi show really runs."""

import re

import numpy as np
import pytest

import edgernn
from edgernn.backends.tflite.flatbuffer import BUILTINS
from tests.backends.tflite.bridge import Bridged
from tests.backends.tflite.models import export_to, inputs_for
from tests.support import ROOT
from tests.test_manual import blocks


def shown(page, language):
    return next(code for kind, code in blocks(ROOT / "docs" / page) if kind == language)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return export_to(tmp_path / "gesture", "lstm", name="gesture", format="tflite")


def test_the_loop_in_litert_gives_what_the_back_end_does(folder):
    exec(shown("tflite.md", "python"), names := {})
    (x,) = inputs_for("lstm", [20], seed=2)["x"]
    np.testing.assert_allclose(list(map(names["step"], x)), edgernn.load(folder, "tflite").run(x), atol=1e-3)


def test_the_firmware_builds_and_steps(folder):
    include, functions = shown("tflite.md", "cpp").split("\n", 1)
    firmware = Bridged(folder, functions, include)
    assert firmware("begin") and firmware("on_sample", np.zeros(6, np.float32))


def test_the_pi_example_runs(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    exec(shown("raspberry-pi.md", "python"), names := {})
    assert names["y"].shape == (6,)


def test_the_page_names_every_operator():
    assert set(re.findall(r"`([A-Z_2]+)`", (ROOT / "docs/tflite.md").read_text())) >= set(BUILTINS)
