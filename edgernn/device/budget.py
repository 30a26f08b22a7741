"""Limits on flash, RAM and cycles, and whether a sample rate can be kept."""

import math
import re
from collections.abc import Mapping
from typing import Any

from edgernn.device.cost import Cost
from edgernn.errors import EdgernnError

Amount = int | float | str

_AMOUNT = re.compile(r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*(?:([kmg])i?)?(?:b|hz)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}(?!\d))")


def parse_amount(amount: Amount, option: str, base: int = 1000) -> float:
    """A positive number, with `k`, `M` or `G` for powers of `base`."""
    found = _AMOUNT.fullmatch(_THOUSANDS.sub("", str(amount).strip()))
    value = float(found[1]) * base ** " kmg".index((found[2] or " ").lower()) if found else 0
    if not 0 < value < math.inf:
        raise EdgernnError(f'--{option} must be a positive number, such as 512, 32k or 1.5M, and is "{amount}".')
    return value


def parse_budget(flash: Amount | None, ram: Amount | None, cycles: Amount | None) -> dict[str, int]:
    """The limits that were given. 1k is 1,024 bytes, or 1,000 cycles."""
    given = {"flash": (flash, 1024), "ram": (ram, 1024), "cycles": (cycles, 1000)}
    return {key: int(parse_amount(amount, key, base)) for key, (amount, base) in given.items() if amount is not None}


def overruns(cost: Mapping[str, Any], budget: Mapping[str, int]) -> list[str]:
    """One line for each limit that is exceeded. A core without a timing table has its instructions counted."""
    lines = []
    for key, limit in budget.items():
        unit = "instructions" if key == "cycles" and cost["cycles"] is None else key
        if cost[unit] > limit:
            what = f"{unit} a step" if key == "cycles" else f"bytes of {'RAM' if key == 'ram' else key}"
            lines.append(f"{cost[unit]:,} {what}, over the limit of {limit:,}")
    return lines


def deadline(cost: Cost, steps_per_second: float, clock_hz: float | None) -> dict[str, Any]:
    """The processor's load, and whether the longest step ends before the next sample. None where that is unknown."""
    per_second = 1e9 if cost.unit == "nanoseconds" else clock_hz
    if not per_second:
        raise EdgernnError("the load on this target depends on its clock.\nGive that as well, as in --clock 1.5G.")
    typical = getattr(cost, cost.unit)
    longest = (cost.latency["max"] if cost.latency else typical) / per_second
    in_time = longest * steps_per_second <= 1
    return {
        "steps_per_second": steps_per_second,
        "clock_hz": None if cost.unit == "nanoseconds" else per_second,
        "load": (cost.mean or typical) * steps_per_second / per_second,
        "longest_step_seconds": longest,
        # Instructions say nothing sure about time.
        "holds": None if cost.unit == "instructions" else in_time,
    }
