"""Small integer models of every kind that the harness must drive, and exports of them."""

from functools import cache
from unittest.mock import patch

import numpy as np

from edgernn.api.exporting import export
from edgernn.backends.plan import Plan
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run_raw, to_integers
from edgernn.ir.model import Port
from edgernn.ir.schedule import Timeline
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import quantize
from tests.networks import add_cell, add_dense, random_matrix, recurrent_model

VOCABULARY = 11


def strided():
    rng, g = np.random.default_rng(0), Builder()
    with g.layer("convolution"):
        x = add_dense(g, g.sample(g.window(g.input(Port("x", 3, TIME)), 3), first=2, period=3), 5, rng)
    with g.layer("gru"):
        return g.build({"y": add_cell(g, x, "gru", 7, rng)})


def several_ports():
    """Tokens beside reals, an input that has no time, and outputs with and without it."""
    rng, g = np.random.default_rng(0), Builder()
    words = g.lookup(random_matrix(rng, VOCABULARY, 4), g.input(Port("word", 1, TIME, "token", VOCABULARY)))
    x = g.concat(words, g.input(Port("x", 3, TIME)), g.input(Port("setting", 2, None)))
    h = add_cell(g, x, "lstm", 9, rng)
    return g.build({"each": add_dense(g, h, 3, rng), "final": add_dense(g, g.last(h), 2, rng)})


def encoder_decoder():
    rng, g = np.random.default_rng(0), Builder()
    source, target = (
        g.lookup(random_matrix(rng, VOCABULARY, 4), g.input(Port(name, 1, timeline, "token", VOCABULARY)))
        for name, timeline in (("source", TIME), ("target", Timeline("target")))
    )
    summary = g.last(add_cell(g, source, "gru", 6, rng))
    return g.build({"y": add_dense(g, add_cell(g, target, "gru", 6, rng, h0=summary), 5, rng)})


def timeless():
    rng, g = np.random.default_rng(0), Builder()
    return g.build({"y": g.tanh(add_dense(g, g.input(Port("x", 9, None)), 20, rng))})


# By kind: the float model, and the rest of its plan.
KINDS = {
    "plain": (lambda: recurrent_model("gru", 3, 16, 4), {}),
    "wide": (lambda: recurrent_model("lstm", 70, 5, 61), {}),
    "windows": (lambda: recurrent_model("gru", 3, 16, 4, last=True), {"window": 12, "hop": 4}),
    "strided": (strided, {}),
    "several ports": (several_ports, {}),
    "bidirectional": (lambda: recurrent_model("lstm", 3, 5, 3, bidirectional=True), {"max_steps": 12}),
    "encoder-decoder": (encoder_decoder, {"max_steps": 12}),
    "timeless": (timeless, {"max_steps": 1}),
}


def sequences_for(model, lengths, seed=0):
    """In real units. A second time axis is a step shorter."""
    rng = np.random.default_rng(seed)

    def values(port, steps):
        shape = (steps - (port.timeline != TIME), port.size) if port.timeline else (port.size,)
        return rng.integers(0, VOCABULARY, shape) if port.kind == "token" else rng.normal(size=shape)

    return {port.name: [values(port, steps) for steps in lengths] for port in model.inputs}


def plan_of(source, precision="int8", name="net", **rest):
    return Plan(name, source, quantize(calibrate(source, sequences_for(source, [12] * 6)), precision), **rest)


@cache
def plan_for(kind, name="net"):
    make, rest = KINDS[kind]
    return plan_of(make(), name=name, **rest)


def export_to(folder, source, name="net", precision="int8", **options):
    """The whole of `export`, but for reading a file."""
    calibration = {port: np.array(each) for port, each in sequences_for(source, [12] * 8).items()}
    with patch("edgernn.api.exporting.read_model", return_value=source):
        export(source, folder, calibration, name, precision=precision, format="c", **options)
    return folder


def integers_for(plan, lengths):
    return to_integers(plan.model.inputs, sequences_for(plan.model, lengths, seed=1))


def assert_interpreters_bits(plan, inputs, outputs):
    expected = run_raw(plan.model, inputs)
    assert outputs.keys() == expected.keys()
    for name, sequences in expected.items():
        for got, wanted in zip(outputs[name], sequences, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
