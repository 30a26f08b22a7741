"""The native stream is built with what pip installs, once for each model and kind of processor."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgernn
from edgernn.runtime import native_build
from edgernn.runtime.folder import open_export
from edgernn.runtime.native import build_library
from edgernn.runtime.native_build import Host, cached_library
from tests.device.plans import export_to
from tests.networks import recurrent_model
from tests.support import ROOT, need_tools

HASWELL = {"AVX2": True, "FMA3": True, "F16C": True}
# Prints the answers, and then whichever parts of the generator it had to import.
SCRIPT = """
import sys, numpy, edgernn
print(edgernn.load(sys.argv[1]).run(numpy.linspace(-2, 2, 60).reshape(20, 3)).tobytes().hex())
print(*sorted({"jinja2", "edgernn.backends.c"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("native") / "an export", recurrent_model("gru", 3, 20, 4))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGERNN_CACHE", str(tmp_path / "a cache"))
    return tmp_path / "a cache" / "native"


def load_in_a_new_process(folder, *emulator):
    """With no compiler on the PATH. Returns what it imported, having checked its answers."""
    command = [*emulator, sys.executable, "-c", SCRIPT, folder]
    environment = os.environ | {"PATH": ""}
    environment.pop("OPENBLAS_CORETYPE", None)  # NumPy must choose for an emulated processor too
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers, *imported = done.stdout.split()
    assert answers == edgernn.load(folder, "reference").run(np.linspace(-2, 2, 60).reshape(20, 3)).tobytes().hex()
    return imported


def test_processes_can_build_at_once_and_later_ones_need_no_generator(folder, cache):
    with ThreadPoolExecutor() as pool:
        assert any(list(pool.map(load_in_a_new_process, [folder] * 3)))
    assert len(list(cache.iterdir())) == 1
    assert load_in_a_new_process(folder) == []


def test_the_c_in_the_folder_is_never_compiled(folder, cache, tmp_path):
    changed = shutil.copytree(folder, tmp_path / "changed")
    for path in (changed / "src").rglob("*.[ch]"):
        path.write_text("#error")
    load_in_a_new_process(changed)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="emulates older x86 processors")
def test_an_older_processor_that_shares_the_cache_gets_its_own_build(folder, cache):
    need_tools("qemu-x86_64")
    load_in_a_new_process(folder)
    for older in ("Haswell", "Nehalem"):
        load_in_a_new_process(folder, shutil.which("qemu-x86_64"), "-cpu", older)
    processors = {Host.this(), *(Host.with_features("x86_64", "linux", each) for each in (HASWELL, {}))}
    assert len(list(cache.iterdir())) == len(processors)


@pytest.mark.parametrize(
    ("machine", "system", "features", "magic"),
    [
        ("AMD64", "win32", HASWELL, b"MZ"),
        ("arm64", "darwin", {"ASIMDDP": True}, b"\xcf\xfa\xed\xfe"),
        ("aarch64", "linux", {}, b"\x7fELF"),
    ],
)
def test_it_builds_for_other_systems(folder, tmp_path, machine, system, features, magic):
    build_library(open_export(folder).plan, Host.with_features(machine, system, features), tmp_path / "library")
    built = (tmp_path / "library").read_bytes()
    assert built.startswith(magic)
    assert b"native_python" in built


def test_a_cache_that_cannot_be_written_names_the_way_out(folder, cache):
    cache.parent.write_text("a file is in the way")
    with pytest.raises(edgernn.EdgernnError, match="Set EDGERNN_CACHE"):
        edgernn.load(folder)


def test_the_cache_keeps_only_its_latest_builds_and_no_one_elses_files(cache, monkeypatch):
    monkeypatch.setattr(native_build, "_KEPT_BUILDS", 2)
    cache.mkdir(parents=True)
    (cache / "mine.so").touch()
    built = []
    for age in range(4):
        built.append(cached_library(str(age), Host.this(), lambda path: path.touch()))
        os.utime(built[-1], (age, age))
    assert set(cache.iterdir()) == {*built[2:], cache / "mine.so"}
