"""Fit the prices in `edgernn/device/prices.json` to what `bench` finds on generated models, and check them on others.

    python -m benchmarks.fit_estimate [--target cortex-m4] [--models 100]

Run it after a change to the kernels or to the C generator. Each model takes about half a second on each target.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import click
import numpy as np
from scipy.optimize import nnls

from benchmarks.generated import Case, generated_case
from edgernn.device.cost import CALLERS_STACK, Cost
from edgernn.device.emulated import emulate
from edgernn.device.estimate import PRICES, Bill, bill_for, estimate, read_prices
from edgernn.device.local_link import LocalLink, open_local
from edgernn.device.measured import measure_host
from edgernn.device.programs import preprocess
from edgernn.device.workload import Workload
from edgernn.files import replacing
from edgernn.targets import TARGETS, VARIANTS, Target, find_target

PRECISIONS = {"int8": 8, "int16": 16}
UNITS = ("instructions", "cycles", "nanoseconds")
FIRST_CHECK = 1_000_000  # a seed that no fit reaches


def tile_of(link: LocalLink, bits: int) -> dict[str, int]:
    """The constants of the instruction set that this target's compiler picks."""
    macros = preprocess(link.target, link.folder / "src" / f"{link.plan.name}.c", [*link.flags, "-dM"])
    found = {name: int(value) for name, value in re.findall(r"#define ERNN_(\w+) (\d+)$", macros, re.MULTILINE)}
    return {name: found[name] for name in ("LANES", "BLOCK", "TILE_ROWS", "LAST_TILE_COLUMNS") if name in found} | {
        "TILE_COLUMNS": found[f"TILE_COLUMNS_{bits}"]
    }


def fit(counts: Sequence[Mapping[str, float]], found: Sequence[float], whole: Sequence[float]) -> dict[str, float]:
    """Prices that are not negative, with the least error relative to `whole`."""
    kinds = sorted({kind for each in counts for kind in each})
    amounts = np.array([[each.get(kind, 0) for kind in kinds] for each in counts]) / np.array(whole)[:, None]
    sizes = np.maximum(np.linalg.norm(amounts, axis=0), 1e-12)
    prices = nnls(amounts / sizes, np.array(found) / whole, maxiter=10_000)[0] / sizes
    return {kind: float(f"{price:.4g}") for kind, price in zip(kinds, prices, strict=True) if price > 1e-6}


def fit_prices(bills: Sequence[Bill], costs: Sequence[Cost]) -> dict[str, Any]:
    flash, ram = [cost.flash for cost in costs], [cost.ram for cost in costs]
    stack = [cost.ram - bill.static_ram - CALLERS_STACK for bill, cost in zip(bills, costs, strict=True)]
    times = {unit: [getattr(cost, unit) for cost in costs] for unit in UNITS if getattr(costs[0], unit)}
    return {
        **{unit: fit([bill.time for bill in bills], found, found) for unit, found in times.items()},
        "flash": fit([bill.flash for bill in bills], flash, flash),
        "stack": fit([bill.stack for bill in bills], stack, ram),
    }


def save(key: str, prices: dict[str, Any]) -> None:
    table = dict(sorted({**(read_prices() if PRICES.exists() else {}), key: prices}.items()))
    with replacing(PRICES) as scratch:
        rows = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in table.items())
        scratch.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    read_prices.cache_clear()


def worst_errors(target: Target, precision: str, cases: Sequence[Case], costs: Sequence[Cost]) -> str:
    """Of the estimate from the float model, which is all that `inspect` and `tune` have."""
    found = [
        estimate(case.dense, target, precision, case.sparsity, case.plan.window, case.plan.hop, case.plan.max_steps)
        for case in cases
    ]
    columns = []
    for key in (costs[0].unit, "flash", "ram"):
        off = np.abs([each[key] / getattr(cost, key) - 1 for each, cost in zip(found, costs, strict=True)])
        columns.append(f"{key:>12} {np.median(off):5.1%} {off.max():5.1%}")
    return f"{target.name:20}{precision:6}" + "".join(columns)


def measure(case: Case, target: Target) -> Cost:
    with open_local(case.plan, target) as link:
        return measure_host(link) if target.is_host else emulate(link)


def refit(target: Target, precision: str, cases: Sequence[Case], costs: Sequence[Cost]) -> None:
    """Both forms of each model count, since either can be asked about."""
    bits, bills, billed = PRECISIONS[precision], [], []
    with open_local(cases[0].plan, target) as link:
        tile = tile_of(link, bits)
    for case, cost in zip(cases, costs, strict=True):
        workload = Workload.of(case.plan)
        states = workload.states if workload.windowed else None
        for model in (case.plan.source, case.plan.model):
            bills.append(bill_for(model, tile, bits, 0, states, case.plan.max_steps))
            billed.append(cost)
    save(f"{target.name} {precision}", {"tile": tile, **fit_prices(bills, billed)})


@click.command(help=__doc__)
@click.option("--target", "names", multiple=True, type=click.Choice(list(TARGETS | VARIANTS)))
@click.option("--models", default=100, show_default=True, help="To fit each target and precision to; 0 only checks.")
@click.option("--checks", default=20, show_default=True, help="Further models, to check the prices on.")
def main(names: Sequence[str], models: int, checks: int) -> None:
    click.echo("The median and the largest error, on models that had no part in the fit:")
    for precision in PRECISIONS:
        fitted = [generated_case(seed, precision) for seed in range(models)]
        unseen = [generated_case(FIRST_CHECK + seed, precision) for seed in range(checks)]
        for target in map(find_target, names or TARGETS | VARIANTS):
            if fitted:
                refit(target, precision, fitted, [measure(case, target) for case in fitted])
            if unseen:
                click.echo(worst_errors(target, precision, unseen, [measure(case, target) for case in unseen]))


if __name__ == "__main__":
    main()
