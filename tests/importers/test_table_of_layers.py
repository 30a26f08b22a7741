"""docs/layers.md names exactly what the two importers register."""

import re

from edgernn.importers.keras.registry import RULES
from edgernn.importers.keras.rules.activations import NAMES
from edgernn.importers.onnx import OPERATORS
from tests.support import ROOT

PAGE = (ROOT / "docs" / "layers.md").read_text()


def quoted(text):
    return set(re.findall(r"`(\w+)`", text))


def column(title):
    header, _, *rows = (line.split("|") for line in re.search(r"\| kind \|.*?\n\n", PAGE, re.S)[0].strip().split("\n"))
    return quoted(" ".join(row[header.index(f" {title} ")] for row in rows))


def plain(name):
    """`ops.LeakyRelu`, `tf.nn.leaky_relu` and `leaky_relu` are one operation."""
    return name.split(".")[-1].replace("_", "").lower()


def test_keras_layers():
    assert column("Keras layers") == {kind for kind in RULES if "." not in kind}


def test_keras_operations():
    assert set(map(plain, column("Keras operations"))) == {plain(kind) for kind in RULES if "." in kind}


def test_activations():
    assert quoted(re.search(r"Activations by name:.*?\n\n", PAGE, re.S)[0]) == set(NAMES)


def test_onnx_operators():
    assert column("ONNX operators") == set(OPERATORS)
