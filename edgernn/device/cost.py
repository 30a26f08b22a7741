"""What a model costs, however that was found out."""

from dataclasses import dataclass, field
from typing import Literal

# The frames of a reset handler and of a `main` that loops over samples, which lie above the model's own.
CALLERS_STACK = 48


@dataclass
class Cost:
    """Time is for one step. A figure that this source cannot give is None."""

    source: Literal["measured", "emulated", "estimated"]
    flash: int
    ram: int  # the state, the output buffer and the stack
    stack: int
    instructions: int | None = None
    cycles: int | None = None
    nanoseconds: float | None = None
    mean: float | None = None  # over a long stream, in `unit`; less than the above where some steps give no output
    layers: dict[str, float] = field(default_factory=dict)  # each one's share
    latency: dict[str, float] | None = None  # min, median, p99 and max of single steps, in `unit`
    clock_hz: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def unit(self) -> str:
        return next(unit for unit in ("cycles", "instructions", "nanoseconds") if getattr(self, unit) is not None)


def shares(names: list[str], costs: list[float]) -> dict[str, float]:
    total = sum(costs) or 1
    return {name: round(cost / total, 4) for name, cost in zip(names, costs, strict=True)}
