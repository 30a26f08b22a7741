"""A model's cost on a target without any compiler: the work in it, at prices that were fitted to `bench`.

`python -m benchmarks.fit_estimate` writes `prices.json`. Run it again after a change to the kernels.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from edgernn.backends.plan import Plan
from edgernn.backends.projects import STORED_SAMPLES
from edgernn.device.cost import CALLERS_STACK
from edgernn.device.rehearsal import as_if_quantized
from edgernn.device.work import Counts, count_work, stored_bytes
from edgernn.errors import EdgernnError
from edgernn.ir.fixed import OPERAND_BITS
from edgernn.ir.model import Model
from edgernn.ir.schedule import rows_on
from edgernn.targets import Target, find_target

PRICES = Path(__file__).with_name("prices.json")
_STEPS_IF_UNKNOWN = 100


@dataclass(frozen=True)
class Bill:
    """Amounts of each kind, for one step of the whole model, and the RAM that needs no estimate."""

    time: Counts
    flash: Counts
    stack: Counts
    static_ram: int


def bill_for(
    model: Model, tile: Mapping[str, int], bits: int, sparsity: float, states: int | None, max_steps: int | None
) -> Bill:
    """`states` is how many windows overlap, or None for a model that runs without them."""
    steps = 1 if model.streams else max_steps or model.window or _STEPS_IF_UNKNOWN
    time, flash, stack = (defaultdict[str, float](float) for _ in range(3))
    state_bytes = 0
    for stage, graph in zip(model.stages, as_if_quantized(model, bits, sparsity).graphs, strict=True):
        work = count_work(graph, tile)
        runs = rows_on(stage.timeline, steps) / steps
        for kind, amount in {**work.time, "steps": 1}.items():
            time[kind] += runs * (amount + ((states or 1) - 1) * (amount - work.output_time[kind]))
        for kind, amount in {**work.flash, "stages": 1}.items():
            flash[kind] = max(flash[kind], amount) if kind.startswith("has ") else flash[kind] + amount
        for kind, amount in work.stack.items():
            stack[kind] = max(stack[kind], amount)
        stack["each stage's buffers"] += work.stack["buffers at 2"] * (not model.streams)
        state_bytes = max(state_bytes, work.state_bytes)
    time["windows"] = states or 0
    for counts in (flash, stack):
        counts.update(base=1, windows=bool(states), whole=not model.streams)
    if model.streams:
        flash["table bytes"] += STORED_SAMPLES * sum(2 * port.size for port in model.inputs)
        static = (states * (state_bytes + 4) if states else state_bytes) + sum(2 * port.size for port in model.outputs)
    else:
        widths = [(port, 4 if port.kind == "token" else 2) for port in (*model.inputs, *model.outputs)]
        buffers = sum(width * port.size * rows_on(port.timeline, steps) for port, width in widths)
        static = state_bytes + stored_bytes(model, steps) + buffers
    return Bill(time, flash, stack, static)


@cache
def read_prices() -> dict[str, Any]:
    return dict(json.loads(PRICES.read_text()))


def is_priced(target: Target) -> bool:
    """A new target works without prices, but for its estimates."""
    return all(f"{target.name} {precision}" in read_prices() for precision in OPERAND_BITS)


def total(counts: Mapping[str, float], prices: Mapping[str, float] | None) -> int | None:
    return None if prices is None else round(sum(amount * prices.get(kind, 0) for kind, amount in counts.items()))


def estimate(
    model: Model,
    target: str | Target,
    precision: str = "int8",
    sparsity: float = 0.0,
    window: int | None = None,
    hop: int | None = None,
    max_steps: int | None = None,
) -> dict[str, Any]:
    """The figures that `bench` would give. An integer model has its own precision and sparsity."""
    widths = [node["bits"] for graph in model.graphs for node in graph.nodes if node.op == "narrow"]
    bits = max(widths, default=8 if precision == "int8" else 16)
    target = find_target(target)
    if not (prices := read_prices().get(f"{target.name} {'int8' if bits <= 8 else 'int16'}")):
        raise EdgernnError(f"there are no estimates for {target.name}. To measure it: {target.install_command}")
    states = math.ceil(window / (hop or window)) if window and model.streams else None
    bill = bill_for(model, prices["tile"], bits, sparsity, states, max_steps)
    stack = (total(bill.stack, prices["stack"]) or 0) + CALLERS_STACK
    return {
        "source": "estimated",
        **{unit: total(bill.time, prices.get(unit)) for unit in ("instructions", "cycles", "nanoseconds")},
        "flash": total(bill.flash, prices["flash"]),
        "ram": bill.static_ram + stack,
        "stack": stack,
    }


def estimate_plan(plan: Plan, target: str | Target, precision: str = "int8") -> dict[str, Any]:
    """Of an export, with its windows and its room for steps."""
    return estimate(plan.model, target, precision, window=plan.window, hop=plan.hop, max_steps=plan.max_steps)
