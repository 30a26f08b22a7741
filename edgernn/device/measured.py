"""A model's cost by a real counter: nanoseconds on the host, and cycles on a board."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from edgernn.backends.c.listing import layer_names
from edgernn.backends.projects.memory import Memory
from edgernn.device.cost import Cost, shares
from edgernn.device.footprint import flash_of, ram_of
from edgernn.device.local_link import LocalLink
from edgernn.device.protocol import MAX_REPEATS, Action, Greeting, Link, Reply, Request, Status
from edgernn.device.workload import Workload
from edgernn.errors import EdgernnError

_CALLS = 200  # enough for a 99th percentile
_WHOLE_SEQUENCES = 10
_BATCHES, _BATCH_NANOSECONDS = 41, 1e6
_BETTER_COUNTER = "Give the harness a 32-bit counter that runs, such as those of edgernn_cycles.h."


def _certain(reply: Reply, greeting: Greeting) -> bool:
    """One wrap of the counter is harmless. More would be missed, so the computer's clock must rule them out."""
    return reply.seconds * greeting.counter_hz < reply.figure + greeting.counter_top + 1


def _trusted(replies: Sequence[Reply], greeting: Greeting) -> list[Reply]:
    """The replies whose figures are sure to be right, if that is nearly all of them."""
    if not greeting.counter_hz:
        raise EdgernnError("the board does not state its clock.\nSet counter_hz in its description.")
    if any(reply.figure > greeting.counter_top for reply in replies):
        raise EdgernnError(f"the board's counter goes beyond the counter_top that it states.\n{_BETTER_COUNTER}")
    if not median(reply.figure for reply in replies):
        raise EdgernnError(f"the board's counter does not count, or too slowly to time a step.\n{_BETTER_COUNTER}")
    certain = [reply for reply in replies if _certain(reply, greeting)]
    if len(certain) < 0.9 * len(replies) or all(reply.status != Status.NEW_OUTPUT for reply in certain):
        period = (greeting.counter_top + 1) / greeting.counter_hz
        raise EdgernnError(
            f"the board's counter wraps every {period * 1000:.3g} ms, too often to time a step.\n{_BETTER_COUNTER}"
        )
    return certain


def _overhead(link: Link) -> float:
    """The ticks of timing nothing."""
    ticks = median(reply.figure for reply in link.exchange([[Request(Action.IDLE)] * 15])[0])
    if ticks > link.greeting.counter_top / 2:
        raise EdgernnError(f"the board's counter runs backwards, or wraps at once.\n{_BETTER_COUNTER}")
    return ticks


def _single_calls(link: Link, workload: Workload) -> list[Reply]:
    """From the first output on."""
    count = max(_CALLS, workload.calls_per_output + 1) if workload.plan.model.streams else _WHOLE_SEQUENCES
    prepare, calls = workload.script(workload.calls_before_output + count)
    return link.exchange([prepare + calls])[0][-count:]


def _ticks(replies: Sequence[Reply], overhead: float) -> np.ndarray:
    return np.maximum(np.array([reply.figure for reply in replies]) - overhead, 0)


def _latency(ticks: np.ndarray) -> dict[str, float]:
    found = np.percentile(ticks, [0, 50, 99, 100], method="inverted_cdf")
    return {name: round(value) for name, value in zip(("min", "median", "p99", "max"), found, strict=True)}


def _layer_shares(link: Link, workload: Workload, overhead: float) -> dict[str, float]:
    """Medians over several strides, so that an interrupt is not blamed on the layer that it fell in."""
    buffer, stride = Memory(workload.plan).layer_ticks, workload.stride
    strides = 15 if workload.plan.model.streams else 3
    script, calls = workload.profile_script(strides)
    clear = Request(Action.IDLE, buffer.offset, bytes(buffer.bytes))
    read = Request(Action.IDLE, read_at=buffer.offset, read_count=buffer.bytes)
    for start in range(0, len(calls), stride):
        script += [clear, *calls[start : start + stride], read]
    replies = link.exchange([script])[0]
    if any(reply.status == Status.REFUSED for reply in replies):
        return {}
    counts = np.array([np.frombuffer(reply.data, buffer.dtype) for reply in replies if reply.data], float)
    ticks = np.median(counts[:, 0::2] - overhead * counts[:, 1::2], axis=0)
    return shares(layer_names(workload.plan.model), np.maximum(ticks, 0).tolist())


def measure_board(link: Link, workload: Workload, flash: int) -> Cost:
    overhead = _overhead(link)
    replies = _trusted(_single_calls(link, workload), link.greeting)
    ticks, new_output = _ticks(replies, overhead), [reply.status == Status.NEW_OUTPUT for reply in replies]
    layers = _layer_shares(link, workload, overhead)
    return Cost(
        "measured",
        flash,
        *ram_of(link, workload),
        cycles=round(np.median(ticks[new_output]) / workload.steps_per_call),
        mean=round(workload.mean(ticks.tolist(), new_output)),
        layers=layers,
        latency=_latency(ticks / workload.steps_per_call),
        clock_hz=link.greeting.counter_hz,
        notes=[] if layers else [f"For each layer's share, build with -D{workload.plan.name.upper()}_PROFILE."],
    )


def measure_host(link: LocalLink) -> Cost:
    """A step can be quicker than reading the clock, so the headline figure comes from batches of steps."""
    workload, overhead = Workload.of(link.plan), _overhead(link)
    prepare, calls = workload.script(workload.calls_before_output + _BATCHES)
    lead, calls = prepare + calls[:-_BATCHES], calls[-_BATCHES:]
    cycle = min(workload.calls_per_output, MAX_REPEATS)
    probe = link.exchange([[*lead, calls[0]._replace(repeats=cycle)]])[0][-1].figure
    repeats = cycle * int(np.clip(_BATCH_NANOSECONDS // max(probe, 1), 1, MAX_REPEATS // cycle))
    batches = link.exchange([[*lead, *(call._replace(repeats=repeats) for call in calls)]])[0][-_BATCHES:]
    nanoseconds = round(median(reply.figure for reply in batches) / repeats / workload.steps_per_call, 1)
    return Cost(
        "measured",
        flash_of(link),
        *ram_of(link, workload),
        nanoseconds=nanoseconds,
        mean=nanoseconds,
        layers=_layer_shares(link.profiled(), workload, overhead),
        latency=_latency(_ticks(_single_calls(link, workload), overhead) / workload.steps_per_call),
    )
