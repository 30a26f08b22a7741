import json
import re
import subprocess

import numpy as np
import pytest

import edgernn
from edgernn.backends.tflite.arena import arena_bytes
from tests.backends.tflite.bridge import RECORD_BYTES, Bridged
from tests.backends.tflite.models import MODELS, converted, export_to, inputs_for
from tests.backends.tflite.runtimes import in_micro, litert
from tests.support import need_tools, relative_error

STEPPING = """
static net_tflm::%s network;
bool begin() { return network.Begin(); }
bool ok() { return network.ok(); }
bool reset() { network.Reset(); return true; }
bool step(const float *x, float *y) { return network.Step(x, y); }
bool step_counts(const net_tflm::Network::Input *x, int16_t *y) { return network.Step(x, y); }
"""
RUNNING = """
static net_tflm::Sequence network;
bool run(const void **inputs, const size_t *steps, int16_t *y) { return network.RunPorts(inputs, steps, &y); }
"""


def flat(values):
    return np.hstack(list(values.values()) if isinstance(values, dict) else [values])


def samples_for(kind, steps):
    (inputs,) = zip(*(named := inputs_for(kind, [steps], seed=2)).values(), strict=True)
    return [{name: x[t] if x.ndim > 1 else x for name, x in zip(named, inputs, strict=True)} for t in range(steps)]


def assert_steps_alike(wrapper, stream, samples):
    expected = [None if (y := stream.step(sample)) is None else flat(y) for sample in samples]
    got = np.zeros((len(samples), len(next(y for y in expected if y is not None))), np.float32)
    ready = [wrapper("step", flat(sample).astype(np.float32), y) for sample, y in zip(samples, got, strict=True)]
    assert ready == [y is not None for y in expected]
    expected = np.array([y for y in expected if y is not None])
    assert relative_error(got[ready] - expected.mean(axis=0), expected - expected.mean(axis=0)) < 0.004


@pytest.mark.parametrize("kind", ["lstm", "strided", "several ports", "weather", "sound"])
def test_the_wrapper_carries_the_state_as_the_python_back_end_does(kind, tmp_path):
    folder = export_to(tmp_path / "net", kind, format="tflite", precision="int16")
    wrapper, stream = Bridged(folder, STEPPING % "Stream"), edgernn.load(folder, "tflite")
    assert wrapper("begin")
    for steps in (200, 10):
        assert_steps_alike(wrapper, stream, samples_for(kind, steps))
        wrapper("reset")
        stream.reset()


@pytest.mark.parametrize(("kind", "hop"), [("strided", 5), ("gru", 12), ("gru", 17)])
def test_windows_overlap_touch_or_leave_gaps(kind, hop, tmp_path):
    folder = export_to(tmp_path / "net", kind, format="tflite", precision="int16", window=13, hop=hop)
    wrapper = Bridged(folder, STEPPING % "Windows")
    assert wrapper("begin")
    for steps in (100, 60):
        assert_steps_alike(wrapper, edgernn.load(folder, "tflite").windows(), samples_for(kind, steps))
        wrapper("reset")


def test_counts_go_in_and_out_and_a_failure_gives_no_output(tmp_path):
    folder = export_to(tmp_path / "net", "gru", format="tflite")
    wrapper, x, y = Bridged(folder, STEPPING % "Stream"), np.arange(6, dtype=np.int16) * 1000, np.zeros(6, np.int16)
    assert not wrapper("step_counts", x, y)
    assert wrapper("begin") and wrapper("step_counts", x, y)
    expected, _ = in_micro((folder / "net.tflite").read_bytes())([x[None], np.zeros((1, 32), np.int16)])
    np.testing.assert_array_equal(y, expected[0])
    wrapper.working = False
    assert not (wrapper("step_counts", x, y) or wrapper("ok") or wrapper("begin"))


@pytest.mark.parametrize("kind", ["bidirectional", "encoder-decoder", "attention", "reversed sound"])
def test_a_model_that_cannot_stream_runs_its_stages_in_one_arena(kind, tmp_path):
    folder = export_to(tmp_path / "net", kind, format="tflite", precision="int16")
    wrapper, stream = Bridged(folder, RUNNING), edgernn.load(folder, "tflite")
    for length in (12, 5):
        inputs = {name: x for name, (x,) in inputs_for(kind, [length], seed=2).items()}
        counts = [
            port.to_integers(inputs[port.name]).astype(np.int32 if port.kind == "token" else np.int16)
            for port in stream.signature.inputs
        ]
        pointers, steps = (np.array(list(map(of, counts)), np.uintp) for of in (lambda x: x.ctypes.data, len))
        y = np.zeros((expected := stream.run(inputs)).shape, np.int16)
        assert wrapper("run", pointers, steps, y)
        assert relative_error(stream.signature.outputs[0].to_real(y), expected) < 0.002
    assert not wrapper("run", pointers, steps + 100, y) and not wrapper("run", pointers, steps * 0, y)


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("kind", MODELS)
def test_tflm_starts_in_the_stated_arena_and_needs_much_of_it(kind, precision, capfd):
    for stage in converted(kind, precision).stages:
        stated = arena_bytes(stage.subgraph)[64]
        in_micro(stage.flatbuffer, stated + RECORD_BYTES).interpreter.print_allocations()
        assert int(re.search(r"Arena allocation total (\d+)", "".join(capfd.readouterr()))[1]) > 0.55 * stated


def test_the_resolver_has_exactly_the_flatbuffers_operators(tmp_path):
    folder = export_to(tmp_path / "net", "gru", format="tflite")
    held = {op["op_name"] for op in litert((folder / "net.tflite").read_bytes())._get_ops_details()} - {"DELEGATE"}
    header = (folder / "tflm/net_tflm.h").read_text()
    added = [name.upper() for name in re.findall(r"resolver\.Add(\w+)\(", header)]
    assert sorted(added) == sorted(name.replace("_", "") for name in held)
    assert f"MicroMutableOpResolver<{len(held)}>" in header
    assert json.loads((folder / "manifest.json").read_text())["tflite"]["operators"] == sorted(held)


@pytest.mark.parametrize("standard", ["c99", "c++11", "c++17"])
def test_the_array_is_the_file_and_is_aligned(standard, tmp_path):
    need_tools("gcc", "g++")
    folder = export_to(tmp_path / "net", "rnn", format="tflite")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "net_model.h"\n'
        "int main(void) { fwrite(net_tflite, 1, NET_TFLITE_SIZE, stdout); return (size_t)net_tflite % 16; }\n"
    )
    command = ["gcc" if standard == "c99" else "g++", f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run([*command, f"-I{folder}/tflm", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]) == (folder / "net.tflite").read_bytes()
