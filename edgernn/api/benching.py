"""`bench`: what one step of an export costs on a target or on a board."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

from edgernn.backends.plan import Plan
from edgernn.console import say
from edgernn.device.budget import Amount, deadline, overruns, parse_amount, parse_budget
from edgernn.device.cost import Cost
from edgernn.device.emulated import emulate, layer_shares
from edgernn.device.estimate import estimate_plan
from edgernn.device.footprint import flash_of
from edgernn.device.local_link import open_local
from edgernn.device.measured import measure_board, measure_host
from edgernn.device.serial_link import open_serial
from edgernn.device.workload import Workload
from edgernn.errors import EdgernnError
from edgernn.ir.log_mel import LogMel
from edgernn.runtime.folder import open_export
from edgernn.targets import TARGETS, Target, find_target


class OverBudget(EdgernnError):
    """`result` is what `bench` would have returned."""

    def __init__(self, result: dict[str, Any]) -> None:
        self.result = result
        ways_out = "Try fewer --units, --sparsity or --precision int8, or let `edgernn tune` find a model that fits."
        super().__init__("the model needs " + ",\nand ".join(result["over_budget"]) + f".\n{ways_out}")


def _estimated(plan: Plan, target: Target) -> Cost:
    return Cost(**estimate_plan(plan, target))


def _on_target(plan: Plan, target: Target) -> Cost:
    if target.missing_tools:
        say(f"These figures are estimates. For exact ones, install the tools for {target.name}:")
        say(f"  {target.install_command}")
        return _estimated(plan, target)
    with open_local(plan, target) as link, ThreadPoolExecutor() as pool:
        if target.is_host:
            return measure_host(link)
        layers = pool.submit(layer_shares, link)
        return replace(emulate(link), layers=layers.result())


def _on_board(plan: Plan, port: str) -> tuple[Cost, str]:
    """A board cannot tell the model's flash from the rest of its firmware, so that figure comes from here."""
    with open_serial(plan, port) as link:
        core = link.greeting.core
        like = TARGETS.get(core, TARGETS["cortex-m0plus"])
        if like.name == core and not like.missing_tools:
            with open_local(plan, like) as local:
                flash, method = flash_of(local), f"from a build for {core}"
        else:
            flash, method = _estimated(plan, like).flash, f"an estimate for {like.name}"
        cost = measure_board(link, Workload.of(plan), flash)
    cost.notes.append(f"Flash is {method}, not measured on the board.")
    return cost, core


def _steps_per_second(plan: Plan, samples_per_second: float | None) -> float | None:
    """An audio model takes a block of samples at each step, and knows its own rate."""
    if not plan.model.card.audio:
        return samples_per_second
    front_end = LogMel.from_json(plan.model.card.audio)
    return (samples_per_second or front_end.rate) / front_end.hop


def bench(
    folder: str | PathLike[str],
    target: str = "host",
    port: str | None = None,
    flash: Amount | None = None,
    ram: Amount | None = None,
    cycles: Amount | None = None,
    rate: Amount | None = None,
    clock: Amount | None = None,
) -> dict[str, Any]:
    """Measure an export on `target`, or on the board at `port`. Raises `OverBudget` if it exceeds a limit.

    With `rate`, in samples a second, the result has the processor's load at `clock` and whether the deadline holds.
    """
    budget, chosen = parse_budget(flash, ram, cycles), find_target(target)
    samples_per_second = None if rate is None else parse_amount(rate, "rate")
    clock_hz = None if clock is None else parse_amount(clock, "clock")
    if port and not chosen.is_host:
        raise EdgernnError("--target emulates a core and --port talks to a board. Give one of them.")
    if "cycles" in budget and chosen.is_host and not port:
        raise EdgernnError("the host is timed in nanoseconds, so --cycles needs a --target or a --port.")
    if budget:
        chosen.require_tools()  # an estimate does not prove that a budget is kept
    export = open_export(folder)
    plan = export.plan
    cost, name = _on_board(plan, port) if port else (_on_target(plan, chosen), chosen.name)
    if "c" not in export.manifest["formats"]:
        cost.notes.append(f"{folder} has no C. These are the figures of the C that --format c would write at int16.")
    if cost.unit == "instructions":
        cost.notes.append(f"No timing table is published for {name}. For its cycles, use --port with a board.")

    workload = Workload.of(plan)
    result = {"name": plan.name, "target": name, "unit": cost.unit, **asdict(cost)}
    if workload.windowed:
        result["window"] = {"steps": plan.window, "hop": plan.hop, "states": workload.states}
    if not plan.model.streams:
        result["sequence_steps"] = workload.steps_per_call
    clock_hz = clock_hz or cost.clock_hz or (chosen.megahertz and chosen.megahertz * 1e6)
    if (steps_per_second := _steps_per_second(plan, samples_per_second)) and (rate or clock_hz or chosen.is_host):
        result["deadline"] = deadline(cost, steps_per_second, clock_hz)
    result["over_budget"] = overruns(result, budget)
    if result["over_budget"]:
        raise OverBudget(result)
    return result
