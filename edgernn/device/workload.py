"""What `bench` makes a model do, and how the figures of those steps become one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from edgernn.backends.plan import Plan
from edgernn.device.protocol import Action, Request
from edgernn.device.scripts import Sample, Scripts
from edgernn.ir.model import Port

# A third of full scale: typical of calibrated data, and so of what saturation's branches cost.
_INPUT_RANGE = 12_000


@dataclass(frozen=True)
class Workload:
    """A model in its normal use: stepping, stepping all states of its windows, or running over a whole sequence."""

    plan: Plan
    steps_per_call: int  # 1 unless it cannot stream

    @classmethod
    def of(cls, plan: Plan) -> "Workload":
        return cls(plan, 1 if plan.model.streams else plan.max_steps or 1)

    @property
    def windowed(self) -> bool:
        return bool(self.plan.model.streams and self.plan.window)

    @property
    def states(self) -> int:
        """How many are stepped at once."""
        return math.ceil((self.plan.window or 1) / (self.plan.hop or 1)) if self.windowed else 1

    @property
    def multiplies_per_call(self) -> int:
        """At most."""
        each = sum(graph.multiplies_of(node) for graph in self.plan.model.graphs for node in graph.nodes)
        return each * self.states * self.steps_per_call

    @property
    def stride(self) -> int:
        """Calls after which one state repeats its work."""
        model = self.plan.model
        return max(node.clock.period for node in model.graphs[0].nodes) if model.streams else 1

    @property
    def calls_per_output(self) -> int:
        return (self.plan.hop or 1) if self.windowed else self.stride

    @property
    def calls_before_output(self) -> int:
        """By the first output, every layer and every state of overlapping windows is at work."""
        model = self.plan.model
        if self.windowed:
            return (self.plan.window or 1) - 1
        return max(model.fewest_steps.values()) - 1 if model.streams else 0

    def _values(self, port: Port, steps: int, rng: np.random.Generator) -> np.ndarray:
        shape = (steps, port.size) if port.timeline else (port.size,)
        if port.kind == "count":
            return port.to_integers(np.full(shape, steps))
        low, high = (1, max(port.vocabulary or 2, 2)) if port.kind == "token" else (-_INPUT_RANGE, _INPUT_RANGE)
        return rng.integers(low, high, shape)

    def _sample(self, steps: int) -> Sample:
        rng = np.random.default_rng(0)
        return {port.name: self._values(port, steps, rng) for port in self.plan.model.inputs}

    def script(self, calls: int, profile: bool = False) -> tuple[list[Request], list[Request]]:
        """The requests that prepare, and then one for each call. A profile is of one state, outside any window."""
        scripts, windowed = Scripts(self.plan), self.windowed and not profile
        action = Action.PROFILE if profile else Action.WINDOW_STEP if windowed else Action.STEP
        if not self.plan.model.streams:
            return scripts.load(self._sample(self.steps_per_call)), [Request(action)] * calls
        reset = Request(Action.WINDOW_RESET if windowed else Action.RESET)
        return [reset], scripts.steps(self._sample(calls), action)

    def profile_script(self, cycles: int) -> tuple[list[Request], list[Request]]:
        """As `script`, with calls that cover `cycles` strides once every layer has begun."""
        lead = max(self.plan.model.fewest_steps.values()) - 1 if self.plan.model.streams else 0
        prepare, calls = self.script(lead + cycles * self.stride, profile=True)
        return [*prepare, *(call._replace(action=Action.STEP) for call in calls[:lead])], calls[lead:]

    def mean(self, costs: Sequence[float], new_output: Sequence[bool]) -> float:
        """Over a long stream, from a few calls with an output and a few without."""
        with_output = fmean(cost for cost, new in zip(costs, new_output, strict=True) if new)
        without = fmean([cost for cost, new in zip(costs, new_output, strict=True) if not new] or [with_output])
        return (with_output + (self.calls_per_output - 1) * without) / self.calls_per_output / self.steps_per_call
