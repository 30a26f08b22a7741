"""The report in a real browser."""

import html
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import edgernn
from edgernn.targets import TARGETS
from tests.device.plans import export_to
from tests.networks import noise, recurrent_model
from tests.support import need_module, need_tools

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module", params=["stream", "window", "whole"])
def folder(request, tmp_path_factory):
    import keras

    cell = keras.layers.GRU(8, return_sequences=request.param == "stream")
    layers = [
        keras.layers.Bidirectional(cell) if request.param == "whole" else cell,
        keras.layers.Dense(2, name=HOSTILE),
    ]
    model = keras.Sequential([keras.Input((None if request.param == "stream" else 24, 3)), *layers])
    path = tmp_path_factory.mktemp("report")
    edgernn.export(model, path, calib=noise(3), name="net", format="c")
    return path


def test_it_opens_offline_without_errors_and_fits_a_phone(folder):
    need_tools("chromium")
    address, events = (folder / "report.html").as_uri(), []
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: events.append(request.url))
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(address)
        assert events == [address]
        assert HOSTILE in page.inner_text(".model")
        assert page.locator("svg .dots").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_its_code_compiles(folder, tmp_path):
    need_tools("cc")
    code = re.search(r'<pre id="c">(.*?)</pre>', (folder / "report.html").read_text(), re.DOTALL)[1]
    (tmp_path / "pasted.c").write_text(html.unescape(code) + "\n")
    compiler = ["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", f"-I{folder}/src", tmp_path / "pasted.c"]
    assert subprocess.run(compiler, check=False).returncode == 0


def test_a_new_target_is_left_out_until_it_has_prices(tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS, "cortex-m3", replace(TARGETS["cortex-m4"], name="cortex-m3"))
    page = (export_to(tmp_path, recurrent_model(units=4)) / "report.html").read_text(encoding="utf-8")
    assert "cortex-m4" in page and not re.search(r"cortex-m3\b", page)
