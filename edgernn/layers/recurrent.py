"""The three cells. Importers reorder their gates to match; nothing else knows these equations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgernn.ir.builder import Builder, Operand, Value
from edgernn.ir.graph import Array

Activation = Callable[[Builder, Value], Value]


@dataclass(frozen=True)
class Cell:
    """Rows are gates, one after another: input, forget, candidate, output (LSTM); update, reset, candidate (GRU)."""

    kernel: Array  # [gates * units, inputs]
    recurrent: Array  # [gates * units, units]
    bias: Array  # [gates * units]
    gate: Activation = Builder.sigmoid
    activation: Activation = Builder.tanh

    @property
    def units(self) -> int:
        return int(self.recurrent.shape[1])

    def product(self, g: Builder, x: Value, h: Value, rows: slice = slice(None)) -> Value:
        return g.linear(np.hstack([self.kernel[rows], self.recurrent[rows]]), g.concat(x, h), self.bias[rows])


def _carry(g: Builder, state: Value, value: Value, mask: Value | None) -> Value:
    """A masked step leaves the state as it was."""
    return g.update(state, value if mask is None else g.select(mask, value, state))


def rnn(g: Builder, x: Value, w: Cell, h0: Operand | None = None, mask: Value | None = None) -> Value:
    h = g.state("h", w.units, x.timeline, h0)
    return _carry(g, h, w.activation(g, w.product(g, x, h)), mask)


def gru(
    g: Builder,
    x: Value,
    w: Cell,
    candidate_bias: Array | None = None,
    h0: Operand | None = None,
    mask: Value | None = None,
) -> Value:
    """With `candidate_bias`, the reset gate acts after the recurrent product, which has that bias of its own."""
    h = g.state("h", w.units, x.timeline, h0)
    gates, last = slice(0, 2 * w.units), slice(2 * w.units, None)
    update, reset = (w.gate(g, part) for part in g.split(w.product(g, x, h, gates), 2))
    if candidate_bias is None:
        candidate = w.product(g, x, reset * h, last)
    else:
        candidate = g.linear(w.kernel[last], x, w.bias[last]) + reset * g.linear(w.recurrent[last], h, candidate_bias)
    return _carry(g, h, g.mix(update, h, w.activation(g, candidate)), mask)


def lstm(
    g: Builder,
    x: Value,
    w: Cell,
    h0: Operand | None = None,
    c0: Operand | None = None,
    mask: Value | None = None,
    output_activation: Activation | None = None,
    peepholes: Array | None = None,
) -> tuple[Value, Value]:
    """Return the output and the cell. `peepholes` is `[3, units]`, for the input, forget and output gates."""
    h, c = g.state("h", w.units, x.timeline, h0), g.state("c", w.units, x.timeline, c0)
    i, f, candidate, o = g.split(w.product(g, x, h), 4)
    if peepholes is not None:
        i, f = i + c * peepholes[0], f + c * peepholes[1]
    c = _carry(g, c, w.gate(g, f) * c + w.gate(g, i) * w.activation(g, candidate), mask)
    if peepholes is not None:
        o = o + c * peepholes[2]
    return _carry(g, h, w.gate(g, o) * (output_activation or w.activation)(g, c), mask), c
