"""Small float models written straight in the graph language, for tests that need no framework."""

import numpy as np

from edgernn.ir.builder import TIME, Builder
from edgernn.ir.model import Port
from edgernn.layers.recurrent import Cell, gru, lstm, rnn


def random_matrix(rng, rows, columns):
    return rng.uniform(-1, 1, (rows, columns)) * np.sqrt(3 / columns)


def add_cell(g, x, kind, units, rng, **options):
    """`kind` is lstm, gru, gru_reset_before or rnn."""
    rows = {"lstm": 4, "rnn": 1}.get(kind, 3) * units
    w = Cell(random_matrix(rng, rows, x.size) / 2, random_matrix(rng, rows, units) / 2, rng.normal(0, 0.1, rows))
    if kind == "lstm":
        return lstm(g, x, w, **options)[0]
    if kind == "rnn":
        return rnn(g, x, w, **options)
    return gru(g, x, w, rng.normal(0, 0.1, units) if kind == "gru" else None, **options)


def add_dense(g, x, outputs, rng):
    return g.linear(random_matrix(rng, outputs, x.size), x, rng.normal(0, 0.05, outputs))


def recurrent_model(kind="gru", inputs=6, units=32, outputs=6, *, last=False, bidirectional=False, seed=0):
    rng, g = np.random.default_rng(seed), Builder()
    x = g.input(Port("x", inputs, TIME))
    with g.layer(kind):
        h = add_cell(g, x, kind, units, rng)
        h = g.last(h) if last else h
        if bidirectional:
            back = add_cell(g, g.reverse(x), kind, units, rng)
            h = g.concat(h, g.last(back) if last else g.reverse(back))
    with g.layer("dense"):
        return g.build({"y": add_dense(g, h, outputs, rng)})


def noise(inputs, sequences=32, steps=24, seed=1):
    return np.random.default_rng(seed).normal(size=(sequences, steps, inputs)).astype(np.float32)
