"""`<name>.py` as a Raspberry Pi has it: in a copy of the folder, beside NumPy and one runtime, with no edgernn."""

import ast
import csv
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import edgernn
from edgernn.card import Card
from edgernn.ir.interpret import run
from edgernn.runtime.pi.compiling import processor_flags
from tests.backends.tflite.models import export_to, inputs_for, source_of
from tests.backends.tflite.runtimes import python_with_only
from tests.networks import recurrent_model
from tests.support import need_module, need_tools, relative_error

LABELS = ['wave, "big"', "кулак", "'''", "a\\", "{{ x }}", "f"]
FEATURES = ["ax", "ay", "az", "gx", "gy", "gz"]
NO_COMPILER = {"CC": "no-such-compiler"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("a folder")

    def folder_of(kind):
        if (folder := root / kind).exists():
            return folder
        if kind != "windows":
            return export_to(folder, kind)
        table = {"time": ["t"], "groups": [], "columns": ["t", *FEATURES], "has_header": True, "fill": [0] * 6}
        card = Card("classify", LABELS, FEATURES, window=12, table=table)
        return export_to(folder, "gru", source=replace(recurrent_model(last=True), card=card), hop=4)

    return folder_of


def on_the_pi(folder, *arguments, runtime="tflite_runtime", given="", status=0, **environment):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | environment
    command = [python_with_only(runtime), "-B", "-W", "error", *arguments]
    given = given if isinstance(given, bytes) else given.encode()
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, env=environment, timeout=120)
    assert (done.returncode, bool(done.stderr)) == (status, bool(status)), done.stderr.decode()
    assert b"Traceback" not in done.stderr
    return (done.stderr if status else done.stdout).decode()


def as_lines(rows):
    return "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist())


@pytest.mark.parametrize("runtime", ["tflite_runtime", "litert"])
@pytest.mark.parametrize("backend", ["native", "tflite"])
def test_it_steps_resets_and_runs_in_silence(folders, runtime, backend):
    need_tools("cc")
    (x,) = inputs_for("lstm", [300], seed=2)["x"]
    program = f"""if True:
        import importlib.util, json, sys
        from net import Stream
        assert not any(map(importlib.util.find_spec, ("edgernn", "tensorflow")))
        x, stream = json.load(sys.stdin), Stream(backend={backend!r})
        stream.step(x[5])
        stream.reset()
        print(json.dumps([stream.backend, [stream.step(each).tolist() for each in x], stream.run(x).tolist()]))
    """
    printed = on_the_pi(folders("lstm"), "-c", program, runtime=runtime, given=json.dumps(x.tolist()))
    used, stepped, whole = json.loads(printed)
    assert used == backend and stepped == whole
    assert relative_error(whole, run(source_of("lstm"), {"x": [x]})["y"][0]) < 0.01


@pytest.mark.parametrize("kind", ["weather", "strided", "bidirectional"])
@pytest.mark.parametrize("backend", ["native", "tflite"])
def test_standard_input_gets_a_line_for_each_line(folders, kind, backend):
    need_tools("cc")
    (x,) = inputs_for(kind, [12], seed=2)["x"]
    printed = on_the_pi(folders(kind), "net.py", "--backend", backend, runtime="litert", given=as_lines(x))
    assert len(printed.splitlines()) == 12
    np.testing.assert_allclose(
        np.loadtxt(io.StringIO(printed), delimiter=","), edgernn.load(folders(kind), backend).run(x), rtol=1e-6
    )


def test_pcm_goes_through_the_front_end(folders):
    (x,) = inputs_for("sound", [20], seed=2)["x"]
    pcm = np.rint(x * 32768).astype("<i2").tobytes()
    printed = on_the_pi(folders("sound"), "net.py", "--pcm", "--backend", "tflite", given=pcm)
    expected = run(source_of("sound"), {"x": [x]})["y"][0]
    assert relative_error(np.loadtxt(io.StringIO(printed), delimiter=","), expected) < 0.01


def test_columns_are_found_by_name_and_windows_get_their_labels(folders):
    (x,) = inputs_for("gru", [20], seed=2)["x"]
    table = "gz,gy,gx,az,ay,ax,t\n" + as_lines(np.column_stack([x[:, ::-1], np.arange(20)]))
    given, environment = table.replace(",", ";"), NO_COMPILER | {"PYTHONIOENCODING": "cp1252"}  # a pipe on Windows
    printed = on_the_pi(folders("windows"), "net.py", "--labels", "--ends", given=given, **environment)
    scores = run(recurrent_model(last=True), {"x": [x[:12], x[4:16], x[8:]]})["y"]
    assert [row[0] for row in csv.reader(io.StringIO(printed))] == [LABELS[each.argmax()] for each in scores]


def test_a_live_sensor_is_answered_at_once_and_a_reader_may_leave(folders):
    command = [python_with_only("litert"), "-B", "net.py", "--backend", "tflite"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folders("lstm"), text=True, **pipes) as process:
        for _ in range(3):
            print("1,2,3,4,5,6", file=process.stdin, flush=True)
            assert len(process.stdout.readline().split(",")) == 6
        process.stdout.close()
        print("1,2,3,4,5,6", file=process.stdin, flush=True)
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    ("environment", "backend"), [({}, "native"), (NO_COMPILER, "tflite"), ({"CC": "false"}, "tflite")]
)
def test_auto_takes_the_c_where_it_builds_and_the_benchmark_says_so(folders, tmp_path, environment, backend):
    need_tools("cc")
    arguments = ("net.py", "--benchmark", "200", "--json")
    result = json.loads(on_the_pi(folders("strided"), *arguments, EDGERNN_CACHE=str(tmp_path), **environment))
    assert (result["backend"], result["calls"], bool(result["why_not_native"])) == (backend, 200, backend == "tflite")
    assert list(result["nanoseconds"].values()) == sorted(result["nanoseconds"].values())
    assert 5e6 < result["peak_memory"] < 5e8


def test_a_sequence_too_long_for_the_c_goes_to_the_flatbuffers(folders):
    need_tools("cc")
    folder, lines = folders("bidirectional"), as_lines(inputs_for("bidirectional", [30], seed=2)["x"][0])
    assert on_the_pi(folder, "net.py", given=lines) == on_the_pi(folder, "net.py", "--backend", "tflite", given=lines)
    assert "room for 12" in on_the_pi(folder, "net.py", "--backend", "native", given=lines, status=1)
    assert "for 12 steps, over 5 calls" in on_the_pi(folder, "net.py", "--benchmark", "5")


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [((), "1,2,3\n", "takes 6"), (("absent.csv",), "", "absent.csv"), (("--labels",), "", "no class names")],
)
def test_bad_input_gets_a_message(folders, arguments, given, cause):
    assert cause in on_the_pi(folders("lstm"), "net.py", "--backend", "tflite", *arguments, given=given, status=1)


def test_files_from_another_export_do_not_run(folders, tmp_path):
    folder = shutil.copytree(folders("lstm"), tmp_path / "mixed")
    for path in ("net.tflite", "src/net.c"):
        shutil.copy(folders("strided") / path, folder / path)
    message = on_the_pi(folder, "net.py", status=1)
    assert "net.c is cut off, changed, or from another export" in message and "net.tflite is cut off" in message


def test_pip_makes_the_folder_importable_from_anywhere(folders, tmp_path):
    need_tools("cc")
    need_module("hatchling")
    folder, site = shutil.copytree(folders("bidirectional"), tmp_path / "copy"), tmp_path / "site"
    before, offline = sorted(folder.rglob("*")), ["--no-build-isolation", "--no-deps", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, folder], check=True)
    assert sorted(folder.rglob("*")) == before
    shutil.rmtree(folder)
    program = "import net; print(*(net.Stream(each).run([[0, 1, 2]] * 4).shape for each in ('native', 'tflite')))"
    assert on_the_pi(tmp_path, "-c", program, PYTHONPATH=str(site)) == "(4, 3) (4, 3)\n"


def test_it_is_python_3_10_that_defines_all_it_uses_and_imports_only_numpy(folders):
    need_module("ruff")
    script = folders("windows") / "net.py"
    tree = ast.parse(script.read_bytes(), feature_version=(3, 10))
    imported = {getattr(node, "module", None) or node.names[0].name for node in tree.body if hasattr(node, "names")}
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy"}
    assert not any(isinstance(node, ast.ImportFrom) and "edgernn" in node.module for node in ast.walk(tree))
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", "-n", "--select", "F", script], check=True)


@pytest.mark.parametrize(
    ("compiler", "machine", "features", "expected"),
    [
        ("arm-linux-gnueabihf-gcc", "armv6l", "half thumb vfp", set()),
        ("arm-linux-gnueabihf-gcc", "armv7l", "half thumb vfp neon vfpv4", {"NEON"}),
        ("arm-linux-gnueabihf-gcc", "aarch64", "fp asimd crc32", {"NEON"}),
        ("arm-linux-gnueabihf-gcc", "aarch64", "fp asimd asimddp", {"NEON", "FEATURE_DOTPROD"}),
        ("aarch64-linux-gnu-gcc", "aarch64", "fp asimd crc32", {"NEON"}),
        ("aarch64-linux-gnu-gcc", "aarch64", "fp asimd asimddp", {"NEON", "FEATURE_DOTPROD"}),
    ],
)
def test_each_pi_builds_with_the_vector_instructions_that_it_has(compiler, machine, features, expected):
    need_tools(compiler)
    flags = processor_flags(machine, features.split(), wide_pointers=compiler.startswith("aarch64"))
    macros = subprocess.run([compiler, *flags, "-dM", "-E", "-"], input="", capture_output=True, text=True, check=True)
    assert {name for name in ("NEON", "FEATURE_DOTPROD") if f"__ARM_{name} " in macros.stdout} == expected
