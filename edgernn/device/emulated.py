"""A model's cost on an emulated target: exact instructions, and cycles where the core has a timing table."""

import numpy as np

from edgernn.backends.c import layer_names
from edgernn.device.cost import Cost, shares
from edgernn.device.footprint import flash_of, ram_of
from edgernn.device.local_link import LocalLink
from edgernn.device.protocol import Action, Request, Status
from edgernn.device.tracing import Span, trace
from edgernn.device.workload import Workload

# Functions of edgernn_model.c.j2, edgernn_harness.c and harness_board.c, where the trace is cut.
_CALLS, _IDLE = ("edgernn_step", "edgernn_window_step"), "edgernn_idle"
_COUNTER, _MARK = "read_counter", "edgernn_harness_mark"
_HARNESS_OWN = (_COUNTER, _MARK, "record_layer")


def _resumed(link: LocalLink, script: list[Request]) -> Request:
    """A request that leaves memory as `script` does. Tracing is slow, so the way there is run without it."""
    snapshot = Request(Action.IDLE, read_count=link.greeting.memory_bytes)
    return Request(Action.IDLE, data=link.exchange([[*script, snapshot]])[0][-1].data)


def _trace_calls(link: LocalLink, workload: Workload) -> tuple[list[Span], Span, list[bool]]:
    """A stride's worth of calls on each side of the first output, a call that does nothing, and which gave an output."""
    around = workload.stride if workload.plan.model.streams else 0
    prepare, calls = workload.script(workload.calls_before_output + 1 + around)
    first = max(workload.calls_before_output - (around if workload.windowed else 0), 0)
    script = [Request(Action.IDLE), *([_resumed(link, prepare + calls[:first])] if first else prepare), *calls[first:]]
    spans, output = trace(link.program, (*_CALLS, _IDLE, _COUNTER), link.input_for([script]))
    replies = link.replies_in(output, [script])[0][first - len(calls) :]
    idle = next(span for span in spans if span.mark == _IDLE)
    return (
        [span for span in spans if span.mark in _CALLS],
        idle,
        [reply.status == Status.NEW_OUTPUT for reply in replies],
    )


def layer_shares(plain: LocalLink) -> dict[str, float]:
    link, workload = plain.profiled(), Workload.of(plain.plan)
    prepare, calls = workload.profile_script(cycles=1)
    spans, output = trace(link.program, (_MARK, _COUNTER), link.input_for([prepare + calls]))
    marks = sum(span.mark == _MARK for span in spans)
    order = np.frombuffer(output[len(output) - 2 * marks :], "<i2")
    names = layer_names(workload.plan.model)
    costs = [0.0] * len(names)
    # A mark reads the counter twice, and its layer runs from the second reading.
    starts = [index + 2 for index, span in enumerate(spans) if span.mark == _MARK]
    for layer, start in zip(order, starts, strict=True):
        if layer >= 0:
            costs[layer] += sum(cost for name, cost in spans[start].by_function.items() if name not in _HARNESS_OWN)
    return shares(names, costs)


def emulate(link: LocalLink) -> Cost:
    workload = Workload.of(link.plan)
    spans, idle, new_output = _trace_calls(link, workload)
    costs = [span.by_function.total() - idle.by_function.total() for span in spans]
    costliest = spans[costs.index(max(costs))]
    steps = workload.steps_per_call
    return Cost(
        "emulated",
        flash_of(link),
        *ram_of(link, workload),
        instructions=round((costliest.instructions - idle.instructions) / steps),
        cycles=round(max(costs) / steps) if link.target.timing else None,
        mean=round(workload.mean(costs, new_output)),
    )
