"""What firmware sees: real units, windows, the header, placing the weights, and files that stay the same."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from edgernn.backends.c.listing import layer_names
from edgernn.backends.c.sources import render
from edgernn.card import Card
from edgernn.device.programs import compile_object
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run_raw
from edgernn.ir.model import Port
from tests.backends.c.cores import HOST, SANITIZED, STRICT, Core
from tests.backends.c.firmware import integers, write_sources
from tests.backends.c.models import STEPS, plan_of, pruned, translator
from tests.networks import add_cell, add_dense, random_matrix, recurrent_model
from tests.support import ROOT, need_tools
from tests.test_manual import blocks


def run(plan, folder, body, given=b"", core=HOST.but("-O0"), before=""):  # noqa: B008 (a Core is frozen)
    sources, include = write_sources(plan, folder, [core.kernel])
    main = folder / "main.c"
    main.write_text(f'#include "board.h"\n#include "net.h"\n{before}\nint main(void) {{\n{body}\nreturn 0;\n}}\n')
    return core.build([main, *sources], folder / "program", include).run(given)


@pytest.fixture(scope="module")
def small():
    return plan_of(recurrent_model("gru", 3, 5, 2))


@pytest.mark.parametrize(
    "core",
    [
        SANITIZED.but("-fsanitize=float-cast-overflow"),
        HOST.but("-O3", "-ffast-math"),
        Core("dsp", "cortex-m4", "gcc", ("-ffp-contract=fast",)),
    ],
    ids=str,
)
def test_real_units_round_as_the_ports_do_with_nan_and_infinity_defined(core, small, tmp_path):
    x = replace(small.model.inputs[0], scale=(0.25, 1e-4, 37.3), offset=(0.0, -1.5, 101325.0))
    y = replace(small.model.outputs[0], scale=(0.0123, 7.7), offset=(3.3, -0.1))
    plan = replace(small, model=replace(small.model, inputs=[x], outputs=[y]))
    counts = np.random.default_rng(0).integers(-70000, 70000, (300, 3)) / 2
    odd = [np.nan, -np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, -0.0, 8191.875, -8192.0]
    samples = np.vstack([np.repeat(odd, 3).reshape(-1, 3), counts * x.scale + x.offset]).astype("<f4")
    body = """net_state_t state; float x[3], y[2];
        net_reset(&state);
        while (board_read(x, sizeof x) && net_step_f32(&state, x, y)) { board_write(y, sizeof y); }"""

    found = run(plan, tmp_path, body, samples.tobytes(), core)

    assert found == y.to_real(run_raw(plan.model, {"x": [x.to_integers(samples)]})["y"][0]).tobytes()


@pytest.mark.parametrize(
    ("window", "hop", "stride"), [(8, 8, 1), (8, 3, 1), (5, 1, 1), (4, 7, 1), (9, 1, 3), (8, 5, 3)]
)
def test_each_window_runs_from_a_fresh_state(window, hop, stride, tmp_path):
    rng, g = np.random.default_rng(0), Builder()
    h = add_cell(g, g.sample(g.window(g.input(Port("x", 2, TIME)), 2), stride // 2, stride), "lstm", 3, rng)
    plan = plan_of(g.build({"y": add_dense(g, g.last(h), 2, rng)}), window=window, hop=hop)
    x = integers(plan.model.inputs[0], rng, 50)
    body = """net_window_t window; int16_t x[2], y[2];
        net_window_reset(&window);
        for (int16_t t = 1; board_read(x, sizeof x); t++) {
            if (net_window_step(&window, x, y)) { board_write(&t, sizeof t); board_write(y, sizeof y); }
        }"""

    found = np.frombuffer(run(plan, tmp_path, body, x.astype("<i2").tobytes()), "<i2").reshape(-1, 3)

    ends = range(window, len(x) + 1, hop)
    expected = run_raw(plan.model, {"x": [x[end - window : end] for end in ends]})["y"]
    np.testing.assert_array_equal(found, np.column_stack([ends, expected]))


def test_a_decoder_steps_past_the_longest_sequence_and_a_wrong_length_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    plan = plan_of(translator(rng))
    source, target = rng.integers(0, 11, (5, 1)), rng.integers(0, 11, (2 * STEPS, 1))
    body = """static net_work_t work; int32_t source[5], token; int16_t y[NET_OUTPUT_SIZE];
        board_read(source, sizeof source);
        if (net_start(&work, source, 0) || net_start(&work, source, NET_MAX_STEPS + 1)) { return 1; }
        if (net_run(&work, source, source, 5, NET_MAX_STEPS + 1, y) || !net_start(&work, source, 5)) { return 1; }
        while (board_read(&token, sizeof token)) { net_next(&work, &token, y); board_write(y, sizeof y); }"""

    found = run(plan, tmp_path, body, np.vstack([source, target]).astype("<i4").tobytes())

    assert found == run_raw(plan.model, {"source": [source], "target": [target]})["y"][0].astype("<i2").tobytes()


def test_users_text_stays_text(tmp_path):
    labels = ['say "hi"', "*/ #error", "back\\slash\\", "??/", "line\nbreak", "走る", "\x017", *["a, b" * 9] * 9]
    rng, g = np.random.default_rng(0), Builder()
    h = g.input(Port("*/ x", 2, TIME))
    for layer in ("*/\n#error ??/", "int16", "9", "ernn", "走る", "static"):
        with g.layer(layer):
            state = g.state("assert" if layer == "static" else "t", 2, TIME)
            h = g.update(state, g.tanh(add_dense(g, g.concat(h, state), 2, rng)))
    plan = plan_of(replace(g.build({"a b": h, "a-b": -h}), card=Card(labels=labels)))
    body = """static const char *const labels[NET_LABEL_COUNT] = NET_LABELS; net_state_t state;
        for (int i = 0; i < NET_LABEL_COUNT; i++) { board_write(labels[i], strlen(labels[i]) + 1); }
        if (!net_self_test(&state) || NET_OUTPUT_A_B_2_AT != 2) { return 1; }"""

    assert run(plan, tmp_path, body, before="#include <string.h>").decode().split("\0")[:-1] == labels


def test_a_profiler_hears_of_each_layer_that_runs(small, tmp_path):
    before = "static void mark(int layer) { char digit = (char)layer; board_write(&digit, 1); }"
    body = """net_state_t state; int16_t x[3] = {0}, y[2];
        net_reset(&state); net_step_profiled(&state, x, y, mark); net_step_profiled(&state, x, NULL, mark);"""

    found = run(small, tmp_path, body, core=HOST.but("-O0", "-DNET_PROFILE"), before=before)

    assert [layer_names(small.model)[index] for index in found] == ["gru", "dense", "gru"]


def test_the_self_test_notices_a_damaged_weight(small, tmp_path):
    sources, include = write_sources(small, tmp_path, [])
    weights = tmp_path / "net/src/net_weights/portable.h"
    before, _, after = weights.read_text().partition("0x")
    weights.write_text(f"{before}0x00000400^0x{after}")
    main = tmp_path / "main.c"
    main.write_text('#include "net.h"\nint main(void) { net_state_t state; return net_self_test(&state); }\n')

    assert HOST.build([main, *sources], tmp_path / "program", include).run() == b""


def test_the_header_serves_cpp(small, tmp_path):
    need_tools("g++")
    sources, include = write_sources(replace(small, window=8, hop=4), tmp_path, [])
    objects = [compile_object("host", source, source.with_suffix(".o")) for source in sources]
    main = tmp_path / "main.cpp"
    main.write_text('#include "net.h"\nint main() { net_window_t window; return !net_self_test(window.states); }\n')

    subprocess.run(["g++", "-std=c++11", *STRICT[1:], include, main, *objects, "-o", tmp_path / "main"], check=True)

    subprocess.run([tmp_path / "main"], check=True)


def test_the_weights_go_where_they_are_told_and_nothing_is_writable_or_borrowed(small, tmp_path):
    need_tools("arm-none-eabi-gcc", "qemu-system-arm")
    (source, _), _ = write_sources(small, tmp_path, ["dsp"])
    placing = ['-DNET_WEIGHTS_SECTION=".qspi"', "-DNET_WEIGHTS_ALIGNMENT=64"]

    with compile_object("cortex-m4", source, tmp_path / "net.o", [*STRICT, *placing]).open("rb") as file:
        elf = ELFFile(file)
        placed = elf.get_section_by_name(".qspi")
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
        writable = [each.name for each in elf.iter_sections() if each["sh_flags"] & 1 and each["sh_size"]]

    assert placed["sh_addralign"] == 64
    assert placed["sh_size"] > small.model.graphs[0].multiplies
    assert not writable
    assert {each.name for each in symbols if each["st_shndx"] == "SHN_UNDEF"} <= {"", "memcpy", "memset"}
    assert all(
        each.name.startswith("net_") for each in symbols if each["st_info"]["bind"] != "STB_LOCAL" and each["st_size"]
    )


def test_a_model_beyond_an_avrs_reach_does_not_compile_there(tmp_path):
    need_tools("avr-gcc")
    (source, _), _ = write_sources(plan_of(recurrent_model("lstm", 3, 130, 2)), tmp_path, [])

    done = subprocess.run(["avr-gcc", "-mmcu=atmega2560", "-E", source], capture_output=True, text=True)

    assert done.returncode
    assert "do not fit" in done.stderr


@pytest.mark.parametrize(
    "macros", [("-D__GNUC__=7", "-D__builtin_arm_ssat=from_gcc_10"), ()], ids=["gcc 7", "no GNU extensions"]
)
def test_the_code_for_older_and_other_compilers_gives_the_same_bits(macros, small, tmp_path):
    core = Core("dsp", "cortex-m4").but("-U__GNUC__", *macros)
    run(small, tmp_path, "net_state_t state; if (!net_self_test(&state)) return 1;", core=core)


def test_helium_does_nothing_that_gcc_takes_for_undefined(tmp_path):
    core = Core("helium", "cortex-m55").but("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
    plan = plan_of(recurrent_model("gru", 3, 17, 5))
    run(plan, tmp_path, "net_state_t state; if (!net_self_test(&state)) return 1;", core=core)


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m4"])
def test_r9_is_left_alone_where_it_holds_the_base_of_the_data(target, small, tmp_path):
    need_tools("clang", "arm-none-eabi-gcc")
    (source, _), _ = write_sources(small, tmp_path)
    compile_object(target, source, tmp_path / "net.o", ["-frwpi", "-Werror=inline-asm"], "clang")


def test_equal_plans_give_equal_files():
    first, second = (render(plan_of(translator(np.random.default_rng(0)))) for _ in range(2))

    assert first == second


def test_a_matrix_that_two_layers_share_is_stored_once():
    g, weights = Builder(), random_matrix(np.random.default_rng(0), 9, 9)
    x = g.tanh(g.input(Port("x", 9, TIME)))
    plan = plan_of(g.build({"y": g.last(g.linear(weights, x)) + g.last(g.linear(weights, g.reverse(x)))}))
    source = render(plan, [])

    assert source["src/net.c"].count("ernn_linear(") == 2
    assert source["src/net_weights/portable.h"].count("static const") == 1


@pytest.mark.parametrize(("kept", "sparse"), [(0.25, True), (0.9, False)])
def test_zero_blocks_are_left_out_where_that_pays(kept, sparse):
    dense = render(plan_of(recurrent_model("lstm", 16, 32, 2)), ["dsp"])
    found = render(plan_of(pruned(recurrent_model("lstm", 16, 32, 2), np.random.default_rng(0), kept)), ["dsp"])

    assert ("ernn_sparse_linear" in found["src/net.c"]) == sparse
    assert (len(found["src/net_weights/dsp.h"]) < len(dense["src/net_weights/dsp.h"]) / 2) == sparse


def test_the_manuals_listings_run(tmp_path):
    listings = "".join(code for language, code in blocks(ROOT / "docs/c.md") if language == "c")
    gesture, first = write_sources(plan_of(recurrent_model("gru", 3, 5, 2), "gesture", window=2, hop=1), tmp_path, [])
    review, second = write_sources(plan_of(recurrent_model("gru", 3, 5, 2, bidirectional=True), "review"), tmp_path, [])
    (tmp_path / "main.c").write_text(f"""{listings}
        int main(void) {{
            const float sample[3] = {{0}}; const int16_t x[6] = {{0}}; int16_t y[2];
            start(); start_windows();
            return on_sample(sample) < 0 || on_counts(x, y) || !on_counts(x, y) || !on_recording(x, 2);
        }}\n""")

    assert (
        HOST.but("-O0").build([tmp_path / "main.c", *gesture, *review], tmp_path / "main", first, second).run() == b""
    )
