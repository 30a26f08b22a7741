"""A model's cost on an emulated target: exact instructions, and cycles where the core has a timing table."""

import math
from dataclasses import replace

import numpy as np

from edgernn.backends.c.listing import layer_names
from edgernn.device.cost import Cost, shares
from edgernn.device.footprint import flash_of, ram_of
from edgernn.device.local_link import LocalLink
from edgernn.device.protocol import Action, Request, Status
from edgernn.device.tracing import trace
from edgernn.device.workload import Workload

# Functions of edgernn_model.c.j2, edgernn_harness.c and harness_board.c, where the trace is cut.
_CALLS, _IDLE = ("edgernn_step", "edgernn_window_step"), "edgernn_idle"
_COUNTER, _MARK = "read_counter", "edgernn_harness_mark"
_HARNESS_OWN = (_COUNTER, _MARK, "record_layer")
_MOST_TRACED_MULTIPLIES = 1_000_000  # about half a second of tracing on the slowest core


def _resumed(link: LocalLink, script: list[Request]) -> Request:
    """A request that leaves memory as `script` does. Tracing is slow, so the way there is run without it."""
    snapshot = Request(Action.IDLE, read_count=link.greeting.memory_bytes)
    return Request(Action.IDLE, data=link.exchange([[*script, snapshot]])[0][-1].data)


def _trace_calls(link: LocalLink, workload: Workload) -> tuple[np.ndarray, list[bool]]:
    """Instructions and cycles for a stride of calls on each side of the first output, and which gave an output."""
    around = workload.stride if workload.plan.model.streams else 0
    prepare, calls = workload.script(workload.calls_before_output + 1 + around)
    first = max(workload.calls_before_output - (around if workload.windowed else 0), 0)
    script = [Request(Action.IDLE), *([_resumed(link, prepare + calls[:first])] if first else prepare), *calls[first:]]
    spans, output = trace(link.program, (*_CALLS, _IDLE, _COUNTER), link.input_for([script]))
    replies = link.replies_in(output, [script])[0][first - len(calls) :]
    idle = next(span for span in spans if span.mark == _IDLE)
    counts = np.array(
        [(s.instructions, s.by_function.total()) for s in (idle, *spans) if s is idle or s.mark in _CALLS]
    )
    return counts[-len(replies) :] - counts[0], [reply.status == Status.NEW_OUTPUT for reply in replies]


def _traceable(whole: Workload) -> list[Workload]:
    """Itself, or else two shorter sequences. A run's cost is linear in its strides, so those give the whole one's."""
    model, steps = whole.plan.model, whole.steps_per_call
    stages = zip(model.stages, model.graphs, strict=True)
    stride = math.lcm(*(s.timeline.period * node.clock.period for s, g in stages if s.timeline for node in g.nodes))
    least = max(1, *model.fewest_steps.values(), steps * _MOST_TRACED_MULTIPLIES // (whole.multiplies_per_call + 1))
    short = least + (steps - least) % stride
    longer = short + stride * math.ceil(short / stride)
    return [replace(whole, steps_per_call=each) for each in (short, longer)] if short + longer < steps else [whole]


def _counts(link: LocalLink, whole: Workload) -> tuple[np.ndarray, list[bool]]:
    parts = _traceable(whole)
    counts, new_output = _trace_calls(link, parts[0])
    if len(parts) == 2:
        short, longer = (part.steps_per_call for part in parts)
        counts = counts + (_trace_calls(link, parts[1])[0] - counts) * (whole.steps_per_call - short) / (longer - short)
    return counts, new_output


def layer_shares(plain: LocalLink) -> dict[str, float]:
    link, workload = plain.profiled(), _traceable(Workload.of(plain.plan))[-1]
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
    """All but the layers' shares, which take a second build."""
    workload = Workload.of(link.plan)
    counts, new_output = _counts(link, workload)
    instructions, cycles = (round(count / workload.steps_per_call) for count in counts[counts[:, 1].argmax()])
    return Cost(
        "emulated",
        flash_of(link),
        *ram_of(link, workload),
        instructions=instructions,
        cycles=cycles if link.target.timing else None,
        mean=round(workload.mean(counts[:, 1].tolist(), new_output)),
    )
