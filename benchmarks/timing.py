"""Timing that holds on a busy computer."""

from collections.abc import Callable, Mapping
from timeit import Timer
from typing import TypeVar

Key = TypeVar("Key")

_ROUNDS = 100
_BURST_SECONDS = 0.0005  # short enough that some bursts are never interrupted


def fastest_times(calls: Mapping[Key, Callable[..., object]]) -> dict[Key, float]:
    """Nanoseconds a call: the best of many short bursts. The calls take turns, so all meet the same conditions."""
    timers = {key: Timer(call) for key, call in calls.items()}
    counts = {key: max(int(_BURST_SECONDS / min(timer.repeat(5, 1))), 1) for key, timer in timers.items()}
    rounds = [{key: timer.timeit(counts[key]) / counts[key] for key, timer in timers.items()} for _ in range(_ROUNDS)]
    return {key: min(times[key] for times in rounds) * 1e9 for key in calls}
