import importlib.util
import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from edgernn import EdgernnError, bench
from edgernn.api.benching import OverBudget
from edgernn.cli import main
from edgernn.device.budget import parse_amount, parse_budget
from edgernn.device.emulated import emulate
from edgernn.device.local_link import open_local
from edgernn.targets import TARGETS, find_target
from tests.device.plans import KINDS, export_to, plan_for
from tests.networks import recurrent_model
from tests.support import need_tools, shared

TRACED_MAIN = """
#include "bench.h"
#include "net.h"
static const net_input_t samples[4][NET_INPUT_SIZE] = {%s};
static net_state_t state;
static net_output_t y[NET_OUTPUT_SIZE];
int main(void) {
    net_reset(&state);
    for (int t = 0; t < 4; t++) {
        bench_begin();
        net_step(&state, samples[t], y);
        bench_end();
        bench_emit(y, sizeof y);
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_tools(*find_target("cortex-m4").missing_tools)
    return export_to(tmp_path_factory.mktemp("bench") / "net", recurrent_model("gru", 3, 21, 4))


@pytest.fixture(scope="module")
def on_m4(folder):
    return bench(folder, "cortex-m4", rate=100, clock="64MHz")


def emulated(plan):
    need_tools(*find_target("cortex-m4").missing_tools)
    with open_local(plan, find_target("cortex-m4")) as link:
        return emulate(link)


@pytest.mark.parametrize("core", ["m0plus", "m4", "m55"])
def test_figures_are_within_three_percent_of_an_independent_tracer(folder, tmp_path, core):
    specification = importlib.util.spec_from_file_location("mcu_cost", shared("referee/mcu_cost.py"))
    specification.loader.exec_module(tracer := importlib.util.module_from_spec(specification))
    samples = np.random.default_rng(1).integers(-12_000, 12_000, (4, 3))
    (tmp_path / "main.c").write_text(TRACED_MAIN % ", ".join("{%d, %d, %d}" % tuple(row) for row in samples))  # noqa: UP031
    expected = tracer.measure(core, [tmp_path / "main.c", *folder.glob("src/*.c")], [f"-I{folder}/src"])
    found = bench(folder, f"cortex-{core}")
    for key in ("instructions", "cycles", "flash", "ram"):
        assert found[key] == (expected[key] and pytest.approx(expected[key], rel=0.03)), key


@pytest.mark.parametrize("target", ["host", "cortex-m7", "cortex-m33", "rv32", "pi-armv7", "pi-aarch64"])
def test_a_target_without_a_timing_table_has_no_cycles_and_still_has_its_layers(folder, target):
    need_tools(*find_target(target).missing_tools)
    result, multiplies = bench(folder, target), 3 * 21 * 24 + 21 * 4
    assert result["cycles"] is None and result["flash"] > multiplies and result["ram"] > result["stack"] + 2 * 21
    assert list(result["layers"]) == ["gru", "dense"] and sum(result["layers"].values()) == pytest.approx(1, abs=0.01)
    if TARGETS[target].is_host:
        assert result["source"] == "measured" and result["nanoseconds"] > 0
    else:
        assert result["source"] == "emulated" and multiplies / 16 < result["instructions"] < multiplies * 10
        assert result["layers"]["gru"] > 0.7 and "No timing table" in result["notes"][0]


def test_every_state_of_overlapping_windows_is_counted():
    single, overlapping = (emulated(replace(plan_for("windows"), hop=hop)) for hop in (12, 4))
    assert 2.5 * single.cycles < overlapping.cycles < 3 * single.cycles
    assert overlapping.ram - single.ram >= 2 * 2 * 16
    assert single.mean < single.cycles  # the output layer runs once a window


def test_a_strided_model_reports_its_costly_step_and_its_mean():
    cost = emulated(plan_for("strided"))
    assert cost.cycles / 3 < cost.mean < cost.cycles / 2


def test_a_long_sequence_costs_the_same_when_two_short_ones_stand_in_for_it(monkeypatch):
    plan = replace(plan_for("bidirectional"), max_steps=101)
    whole = emulated(plan)
    monkeypatch.setattr("edgernn.device.emulated._MOST_TRACED_MULTIPLIES", 3000)
    assert emulated(plan).cycles == pytest.approx(whole.cycles, rel=0.005)


@pytest.mark.parametrize("kind", ["several ports", "bidirectional", "encoder-decoder", "timeless"])
def test_every_kind_of_model_can_be_benched(tmp_path, folder, kind):
    result = bench(export_to(tmp_path / "net", KINDS[kind][0]()), "cortex-m4")
    assert 300 < result["cycles"] < 10_000 and sum(result["layers"].values()) == pytest.approx(1, abs=0.01)
    assert result.get("sequence_steps") == KINDS[kind][1].get("max_steps")


def test_a_rate_gives_the_load_and_the_deadline(on_m4):
    assert on_m4["deadline"]["load"] == pytest.approx(on_m4["cycles"] * 100 / 64e6, rel=0.02)
    assert on_m4["deadline"]["holds"] is True


def test_a_budget_fails_exactly_when_it_is_exceeded(folder, on_m4):
    with pytest.raises(OverBudget) as refusal:
        bench(folder, "cortex-m4", flash=on_m4["flash"], ram=on_m4["ram"] - 1, cycles=on_m4["cycles"])
    assert refusal.value.result["over_budget"] == [f"{on_m4['ram']} bytes of RAM, over the limit of {on_m4['ram'] - 1}"]


def test_the_command_prints_its_figures_and_then_fails_over_budget(folder, on_m4):
    arguments = ["bench", str(folder), "--target", "cortex-m4", "--flash", "1k", "--cycles", "1k"]
    as_json, as_text = (CliRunner().invoke(main, arguments + extra) for extra in (["--json"], ["--rate", "1M"]))
    assert as_json.exit_code == as_text.exit_code == 1
    assert json.loads(as_json.stdout)["cycles"] == on_m4["cycles"]
    assert "over the limit of 1,024" in as_json.stderr and "over the limit of 1,000" in as_json.stderr
    assert f"{on_m4['cycles']:,}" in as_text.stdout and "MISSED" in as_text.stdout


def test_without_tools_it_estimates_and_names_the_install_command_but_proves_no_budget(folder, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(folder))
    assert bench(folder, "cortex-m4")["source"] == "estimated"
    assert "apt install gcc-arm-none-eabi" in capsys.readouterr().err
    with pytest.raises(EdgernnError, match="apt install gcc-arm-none-eabi"):
        bench(folder, "cortex-m4", flash="1M")


def test_sizes_are_read_as_people_write_them():
    assert parse_budget("32k", "1.5 KiB", "20k") == {"flash": 32768, "ram": 1536, "cycles": 20000}
    assert parse_budget("1MB", 512, "20,000") == {"flash": 1 << 20, "ram": 512, "cycles": 20000}
    assert parse_amount("16kHz", "rate") == 16000 and parse_amount(0.5, "rate") == 0.5


@pytest.mark.parametrize("amount", ["", "0", "-1", "k", "1,5k", "32q", "nan", "1e999"])
def test_what_is_no_size_is_refused(amount):
    with pytest.raises(EdgernnError, match="--flash must be a positive number"):
        parse_budget(amount, None, None)


@pytest.mark.parametrize("options", [{"cycles": 100}, {"target": "rv32", "port": "COM3"}])
def test_options_that_contradict_each_other_are_refused(folder, options):
    with pytest.raises(EdgernnError, match="--target"):
        bench(folder, **options)
