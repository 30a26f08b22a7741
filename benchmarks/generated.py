"""Seeded models of many shapes, with random weights, for fitting and checking the cost estimate."""

from dataclasses import dataclass, replace

import numpy as np

from edgernn.backends.plan import Plan
from edgernn.device.rehearsal import thinned
from edgernn.ir.builder import TIME, Builder, Value
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Model, Port
from edgernn.layers import activations, attention, convolution, normalization, pooling, sound
from edgernn.layers.recurrent import Cell, gru, lstm, rnn
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import quantize

STEPS = 8
VOCABULARY = 200


@dataclass(frozen=True)
class Case:
    plan: Plan
    dense: Model  # the float model before it was pruned
    sparsity: float


class _Network:
    """The same seed gives the same shape, whatever the sparsity."""

    def __init__(self, seed: int, sparsity: float) -> None:
        self.rng, self.g, self.sparsity = np.random.default_rng(seed), Builder(), sparsity

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def size(self, low: int, high: int) -> int:
        """Half of all sizes are round numbers, as users' are."""
        size = round(np.exp(self.rng.uniform(np.log(low), np.log(high))))
        return size - size % 8 if self.chance(0.5) and size >= 8 else size

    def matrix(self, rows: int, columns: int) -> np.ndarray:
        return self.rng.uniform(-1, 1, (rows, columns)) * np.sqrt(2 / columns)

    def dense(self, x: Value, outputs: int) -> Value:
        return self.g.linear(self.matrix(outputs, x.size), x, self.rng.normal(0, 0.05, outputs))

    def cell(self, kind: str, x: Value, units: int) -> Value:
        gates = {"lstm": 4, "gru": 3, "rnn": 1}[kind]
        kernel, recurrent = (
            np.vstack([thinned(self.matrix(units, columns), self.sparsity) for _ in range(gates)])
            for columns in (x.size, units)
        )
        weights = Cell(kernel, recurrent, self.rng.normal(0, 0.1, gates * units))
        if self.chance(0.3 if kind == "rnn" else 0.08):
            weights = replace(weights, recurrent=recurrent / 2, activation=activations.relu)
        if self.chance(0.06):
            weights = replace(weights, gate=lambda g, x: activations.hard_sigmoid(g, x, 0.2, 0.5))
        if kind == "gru":
            return gru(self.g, x, weights, self.rng.normal(0, 0.1, units) if self.chance(0.85) else None)
        return lstm(self.g, x, weights)[0] if kind == "lstm" else rnn(self.g, x, weights)

    def features(self, front: str) -> Value:
        g = self.g
        if front == "text":
            tokens = g.input(Port("x", 1, TIME, "token", VOCABULARY, ()))
            return g.lookup(self.matrix(VOCABULARY, self.size(8, 32)), tokens)
        if front == "audio":
            audio = LogMel.for_rate(8000 if self.chance(0.5) else 16000)
            return sound.pcm_input(g, "x", audio.bands, audio)
        x = g.input(Port("x", self.size(1, 48), TIME))
        if front == "convolution":
            filters = self.size(8, 32)
            kernel = self.matrix(filters, 3 * x.size).reshape(filters, 3, x.size)
            return g.clip(convolution.conv1d(g, x, kernel, np.zeros(filters), padding=(2, 0)), 0)
        return x

    def build(self, front: str, extra: str) -> Model:
        g, kind = self.g, str(self.rng.choice(["lstm", "gru", "rnn"], p=[0.42, 0.42, 0.16]))
        with g.layer("front"):
            x = self.features(front)
        for depth in range(1 + self.chance(0.25)):
            with g.layer(f"cell{depth}"):
                h = self.cell(kind, x, self.size(6, 96 if depth else 144))
                x = g.concat(h, g.reverse(self.cell(kind, g.reverse(x), h.size))) if extra == "bidirectional" else h
        with g.layer("head"):
            if extra == "normalize":
                x = normalization.layer_normalize(g, x, 1e-3)
            elif extra == "attention":
                recent = g.window(x, self.size(4, 24))
                x = attention.attend(g, attention.dot_scores(g, x, recent), recent)[0]
            elif extra == "slow activation":
                x = activations.softsign(g, x) if self.chance(0.5) else activations.elu(g, x)
            x = g.last(pooling.running_extreme(g, x)) if extra == "pool" else x
            if self.chance(0.15):
                x = g.clip(self.dense(x, self.size(8, 48)), 0)
            y = self.dense(x, self.size(1, 24))
            return g.build({"y": g.softmax(y) if y.size > 1 and self.chance(0.45) else y})


def generated_case(seed: int, precision: str) -> Case:
    """Most are plain stacks of cells. The rarer layers take turns, so that few models cover them all."""
    rng = np.random.default_rng(seed)
    front = {1: "text", 6: "audio", 11: "convolution"}.get(seed % 20, "plain")
    extra = {2: "bidirectional", 8: "normalize", 13: "pool", 16: "attention", 18: "slow activation"}.get(seed % 20, "")
    sparsity = float(rng.choice([0.5, 0.625, 0.75, 0.875])) if seed % 4 == 3 else 0.0
    source, dense = (_Network(seed, share).build(front, extra) for share in (sparsity, 0))
    port = source.inputs[0]
    shape = (4, 2 * STEPS, port.size)
    samples = rng.integers(0, VOCABULARY, shape) if port.kind == "token" else rng.normal(0, 0.2, shape)
    model = quantize(calibrate(source, {"x": list(samples)}), precision)
    if not source.streams:
        return Case(Plan("net", source, model, max_steps=STEPS), dense, sparsity)
    window, hop = (STEPS, int(rng.choice([STEPS, STEPS, 4, 2]))) if rng.random() < 0.3 else (None, None)
    return Case(Plan("net", source, model, window, hop), dense, sparsity)
