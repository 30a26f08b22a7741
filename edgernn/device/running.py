"""Running an export's C on a target or a board: the device's side of `verify`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from edgernn.backends.plan import Plan
from edgernn.device.local_link import open_local
from edgernn.device.protocol import DATA_BYTES, Request
from edgernn.device.scripts import Scripts
from edgernn.device.serial_link import open_serial
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences
from edgernn.targets import Target, find_target

_REQUESTS_AT_ONCE = 200_000  # bounds the memory that they and their replies take


def _batches(scripts: Iterable[list[Request]]) -> Iterator[list[list[Request]]]:
    batch, requests = [], 0
    for script in scripts:
        batch.append(script)
        requests += sum(1 + (len(each.data) + each.read_count) // DATA_BYTES for each in script)
        if requests >= _REQUESTS_AT_ONCE:
            yield batch
            batch, requests = [], 0
    if batch:
        yield batch


def run_on(
    plan: Plan, inputs: Sequences, target: str | Target = "host", port: str | None = None
) -> dict[str, list[Array]]:
    """Run each sequence of integers from a fresh state, as `interpret.run_raw` does. A `port` overrides `target`."""
    model = plan.model
    samples = [dict(zip(inputs, arrays, strict=True)) for arrays in zip(*inputs.values(), strict=True)]
    if plan.max_steps and not port:  # the C is built here, so it can have room for the longest
        lengths = (len(sample[each.name]) for sample in samples for each in model.inputs if each.timeline)
        plan = replace(plan, max_steps=max([plan.max_steps, *lengths]))
    scripts, results = Scripts(plan), list[dict[str, Array]]()
    with open_serial(plan, port) if port else open_local(plan, find_target(target)) as link:
        for batch in _batches(map(scripts.run, samples)):
            results += map(scripts.outputs, link.exchange(batch))
    return {each.name: [result[each.name] for result in results] for each in model.outputs}
