"""The wrapper's benchmark mode: the time of a call from Python, on noise within the inputs' range."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.ir.graph import Array
from edgernn.ir.model import Port
from edgernn.runtime.pi.wrapper import Wrapper

_DIFFERENT_SAMPLES = 64
_NOISE_COUNTS = 2048


def _noise(port: Port, steps: int, rng: np.random.Generator) -> Array:
    if port.kind == "token":
        return rng.integers(0, port.vocabulary or 1, (steps, port.size))
    if port.kind == "count":
        return np.full((steps, port.size), steps, np.float32)
    return port.to_real(rng.integers(-_NOISE_COUNTS, _NOISE_COUNTS, (steps, port.size)))


def _peak_memory() -> int | None:
    """Of the whole process, in bytes. `getrusage` would count the program that started this one."""
    status = Path("/proc/self/status")
    lines = status.read_text(errors="replace").splitlines() if status.exists() else []
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:")), None)


def benchmark(stream: Wrapper, calls: int, longest: int | None) -> dict[str, Any]:
    """A call is one step, or a sequence of `longest` steps if the model cannot step."""
    rng, ports = np.random.default_rng(0), stream.signature.inputs
    noise = {port.name: _noise(port, longest or _DIFFERENT_SAMPLES, rng) for port in ports}
    arguments: list[Any]
    if longest:
        call: Any = stream.run_flat
        arguments = [{port.name: noise[port.name] if port.timeline else noise[port.name][0] for port in ports}]
    else:
        call, arguments = stream.step, [dict(zip(noise, row, strict=True)) for row in zip(*noise.values(), strict=True)]
        arguments = [each[ports[0].name] for each in arguments] if len(ports) == 1 else arguments
    for argument in arguments:  # to warm the caches
        call(argument)
    times = np.empty(calls)
    for index in range(calls):
        argument, start = arguments[index % len(arguments)], time.perf_counter_ns()
        call(argument)
        times[index] = time.perf_counter_ns() - start
    shares = {"minimum": 0, "median": 50, "p90": 90, "p99": 99, "maximum": 100}
    return {
        "backend": stream.backend,
        "calls": calls,
        "steps_in_a_call": longest or 1,
        "nanoseconds": {name: round(float(np.percentile(times, share))) for name, share in shares.items()},
        "peak_memory": _peak_memory(),
        "why_not_native": stream.why_not_native or None,
    }


def benchmark_text(result: dict[str, Any]) -> str:
    steps, memory = result["steps_in_a_call"], result["peak_memory"]
    times = ", ".join(f"{name} {value / 1000:,.1f}" for name, value in result["nanoseconds"].items())
    lines = [
        f"back end: {result['backend']}" + (f" ({why})" if (why := result["why_not_native"]) else ""),
        f"microseconds for {'a step' if steps == 1 else f'{steps} steps'}, over {result['calls']:,} calls: {times}",
        *([f"peak memory of the process: {memory / 1e6:.1f} MB"] if memory else []),
    ]
    return "\n".join(lines)
