"""What tests need from outside the package. A user who lacks it gets a named skip; CI gets a failure."""

import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_tools(*names):
    for name in names:
        if not shutil.which(name):
            missing(name)


def need_module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        missing(f"the Python package {name}")


def shared(relative):
    if not (SHARED / relative).exists():
        missing(f"../shared/{relative}")
    return SHARED / relative


def relative_error(got, expected):
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    assert got.shape == expected.shape
    return np.sqrt(np.mean((got - expected) ** 2)) / expected.std()
