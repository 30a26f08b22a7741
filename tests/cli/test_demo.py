"""The demo, from a wheel, away from the checkout and with no compiler on the PATH."""

import json
import os
import subprocess
import sys
import zipfile

from tests.support import ROOT, need_module


def test_the_demo_runs_from_a_wheel_with_no_tools(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    wheel = need_module("hatchling.build").build_wheel(str(tmp_path))
    zipfile.ZipFile(tmp_path / wheel).extractall(installed := tmp_path / "site packages")
    bare = os.environ | {"PYTHONPATH": str(installed), "PATH": str(tmp_path / "nothing")}

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    assert python("-c", "from edgernn.files import FIRMWARE; print(FIRMWARE)").stdout.startswith(str(installed))
    done = python("-m", "edgernn", "demo", "-o", "my demo", "--json")
    result = json.loads(done.stdout)
    assert result["exported_accuracy"] >= 0.85
    assert abs(result["exported_accuracy"] - result["float_accuracy"]) <= 0.01
    assert (result["host"]["source"], result["cost"]["source"]) == ("measured", "estimated")
    assert "apt install gcc-arm-none-eabi" in done.stderr
    assert (tmp_path / "my demo/shoulder.keras").exists() and (tmp_path / "my demo/src/shoulder.h").exists()
