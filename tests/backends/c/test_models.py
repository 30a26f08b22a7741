"""Whole models give the integer interpreter's bits on every core, side by side in one firmware."""

import re
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.backends.c.cores import CORES, DEBUG, HOST, SANITIZED, STRICT, Core
from tests.backends.c.firmware import Firmware, write_sources
from tests.backends.c.models import plan_of, pruned, tangle, zoo
from tests.networks import recurrent_model
from tests.support import need_tools

BUILDS = [
    *CORES,
    HOST.but("-O3", compiler="clang"),
    Core("dsp", "cortex-m4", "gcc", DEBUG),
    Core("dsp", "cortex-m33", "clang", ("-Os",)),
]

AVR_MAIN = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "{name}.h"

int main(void)
{{
    static {name}_{kind}_t memory;
    UCSR0B = 1 << TXEN0;
    for (const char *text = {name}_self_test(&memory) ? "passed\\n" : "failed\\n"; *text; text++) {{
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = (uint8_t)*text;
    }}
    cli();
    sleep_mode();
    return 0;
}}
"""


@pytest.fixture(scope="module")
def plans():
    return {plan.name: plan for plan in zoo()}


@pytest.fixture(scope="module")
def firmware(plans, tmp_path_factory):
    return Firmware(list(plans.values()), tmp_path_factory.mktemp("zoo"))


@pytest.mark.parametrize("core", BUILDS, ids=str)
def test_every_operator_gives_the_interpreters_bits(core, firmware, tmp_path):
    firmware.check(core, tmp_path)


@settings(max_examples=4)
@given(seed=st.integers(0, 1 << 30))
def test_random_wiring_gives_the_interpreters_bits(seed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tangle")
    plans = [plan_of(tangle(seed + index, streams=index > 0), f"net{index}") for index in range(4)]
    Firmware(plans, folder).check(SANITIZED.but("-O0"), folder)


around_tiles = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65])
shapes = st.tuples(
    st.sampled_from(["lstm", "gru", "gru_reset_before", "rnn"]), around_tiles, around_tiles, around_tiles
)


@settings(max_examples=4)
@given(found=st.lists(st.tuples(shapes, st.sampled_from([1, 0.3])), min_size=4, max_size=4, unique=True))
def test_cells_of_any_shape_give_the_interpreters_bits(found, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    plans = [
        plan_of(pruned(recurrent_model(*shape), rng, kept), f"net{index}", ["int8", "int16"][index % 2])
        for index, (shape, kept) in enumerate(found)
    ]
    firmware = Firmware(plans, folder)
    for core in (HOST, Core("dsp", "cortex-m4"), Core("thumb1", "cortex-m0plus")):
        firmware.check(core, folder)


@pytest.mark.parametrize("name", ["sparse_gru", "every_operator", "whole_sequences"])
def test_an_avr_gives_the_same_bits_and_keeps_its_constants_in_flash(name, plans, tmp_path):
    need_tools("avr-gcc", "avr-size", "simavr")
    plan, main, program = plans[name], tmp_path / "main.c", tmp_path / "firmware.elf"
    sources, include = write_sources(plan, tmp_path, [])
    main.write_text(AVR_MAIN.format(name=name, kind="state" if plan.model.streams else "work"))
    subprocess.run(["avr-gcc", "-mmcu=atmega1284p", "-Os", *STRICT, include, main, *sources, "-o", program], check=True)

    ran = subprocess.run(["simavr", "-m", "atmega1284p", "-f", "16000000", program], capture_output=True, timeout=60)

    assert b"passed" in ran.stdout + ran.stderr
    sizes = subprocess.run(["avr-size", "-A", program], capture_output=True, text=True, check=True).stdout
    assert int(re.search(r"\.data\s+(\d+)", sizes)[1]) <= len("passed\n\0failed\n\0")
