"""What a model's self-test must find. The inputs come from a formula and the outputs go into a checksum, here as in
`self_test.c.j2`, so that neither takes flash."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgernn.backends.plan import Plan
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Interpreter, run_raw
from edgernn.ir.model import Port

_WORD = 0xFFFFFFFF
_STREAMED_OUTPUTS, _MOST_STREAMED_STEPS = 8, 1 << 15
_WHOLE_STEPS = 3  # few, since these are on the stack


@dataclass(frozen=True)
class SelfTest:
    steps: int
    checksum: int


def token_count(port: Port) -> int:
    """How many tokens the test draws from, or 0 if the port holds numbers."""
    return min(port.vocabulary or 256, 1 << 16) if port.kind == "token" else 0


def _noise() -> Iterator[int]:
    seed = 1
    while True:
        seed = (seed * 1664525 + 1013904223) & _WORD
        yield seed >> 16


def _draw(noise: Iterator[int], port: Port, rows: int) -> Array:
    values = np.fromiter(noise, np.int64, rows * port.size).reshape(rows, -1)
    return values % token_count(port) if port.kind == "token" else (values >> 1) - 16384


def _checksum(outputs: list[Array]) -> int:
    total = 2166136261
    for value in (value for each in outputs for value in each.ravel().tolist()):
        total = ((total ^ (value & 0xFFFF)) * 16777619) & _WORD
    return total


def self_test(plan: Plan) -> SelfTest:
    model, noise = plan.model, _noise()
    if model.streams:
        step, outputs, steps = Interpreter(model.graphs[0]), list[Array](), 0
        while len(outputs) < _STREAMED_OUTPUTS * len(model.outputs) and steps < _MOST_STREAMED_STEPS:
            feeds = {port.name: _draw(noise, port, 1) for port in model.inputs}
            stage = model.stages[0]
            found = step({name: feeds[read.tensor] for name, read in stage.reads.items()}, np.ones(1, bool))
            outputs += [found[port.name] for port in model.outputs if found]
            steps += 1
        return SelfTest(steps, _checksum(outputs))
    fewest = max(model.fewest_steps.values(), default=1)
    steps = max(fewest, min(fewest + _WHOLE_STEPS - 1, plan.max_steps or 1))
    inputs = {
        port.name: [_draw(noise, port, steps) if port.timeline else _draw(noise, port, 1)[0]] for port in model.inputs
    }
    results = run_raw(model, inputs)
    return SelfTest(steps, _checksum([results[port.name][0] for port in model.outputs]))
