"""What a step costs on the emulated cores, through `edgernn.bench`."""

import csv
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import edgernn
from benchmarks.models import LARGEST, PRECISIONS, SHAPES, Exports
from benchmarks.results import Results, Table, Target
from benchmarks.timing import fastest_times
from edgernn.targets import find_target

# The least that one multiply can cost with its weight in flash: cycles, or instructions on the M55.
FLOORS = {"cortex-m0plus": 3.5, "cortex-m4": 1, "cortex-m55": 0.125}
# Speed as a multiple of the fastest peer's: the geometric mean, and the worst model.
SPEED_GOALS = {
    ("cortex-m0plus", "int8"): (2.2, 2),
    ("cortex-m0plus", "int16"): (10, 8),
    **{("cortex-m4", precision): (2, 1.8) for precision in PRECISIONS},
    **{("cortex-m55", precision): (1.7, 1.4) for precision in PRECISIONS},
}
MOST_MEMORY = 1.1  # times the fastest peer's
MOST_INSTRUCTIONS_A_MULTIPLY = {
    "rv32": 3.5,
    "pi-armv7": 0.35,
    "pi-aarch64": 0.35,
    "pi-armv7+dotprod": 0.2,
    "pi-aarch64+dotprod": 0.2,
}
# How many times faster, and smaller, a sparse model must be than its dense twin.
SPARSE_GOALS = {"cortex-m0plus": (2.5, 2.5), "cortex-m4": (2.5, 2.5), "cortex-m55": (1, None), "host": (1, None)}
_HOST_STEPS = 500


@cache
def _bench(folder: Path, target: str) -> dict[str, Any]:
    find_target(target).require_tools()  # or `bench` would give an estimate
    result = edgernn.bench(folder, target)
    return result | {"cost": result[result["unit"]]}


def peer_figures() -> dict[tuple[str, str, str], dict[str, int]]:
    """The costs of CMSIS-NN as `shipped` and `fused`, and the flash and RAM of the latter, which is always faster."""
    with Path(__file__).with_name("peers.csv").open(newline="") as file:
        return {
            (row.pop("core"), row.pop("precision"), row.pop("model")): {key: int(cell) for key, cell in row.items()}
            for row in csv.DictReader(file)
        }


def cortex_m(exports: Exports, results: Results) -> None:
    peers = peer_figures()
    for core, floor in FLOORS.items():
        rows, title = [], find_target(core).description.removeprefix("Arm ")
        for precision in PRECISIONS:
            speedups, memory = [], []
            for shape in SHAPES:
                ours, peer = _bench(exports.folder(shape, precision), core), peers[core, precision, shape.name]
                speedups.append(peer["fused"] / ours["cost"])
                memory += [ours[kind] / peer[kind] for kind in ("flash", "ram")]
                costs = [f"{cost:,}" for cost in (ours["cost"], peer["fused"], peer["shipped"])]
                ratios = [f"{speedups[-1]:.2f}x", f"{ours['cost'] / shape.multiplies / floor:.2f}x"]
                sizes = [f"{ours[kind]:,} ({ours[kind] / peer[kind]:.2f})" for kind in ("flash", "ram")]
                rows.append([shape.name, precision, *costs, *ratios, *sizes])
            mean, worst = SPEED_GOALS[core, precision]
            results.targets += [
                Target(f"{title} {precision}: speed-up, geometric mean", geometric_mean(speedups), at_least=mean),
                Target(f"{title} {precision}: speed-up, worst model", min(speedups), at_least=worst),
                Target(f"{title} {precision}: flash or RAM over the peer's, worst", max(memory), at_most=MOST_MEMORY),
            ]
            results.speedups.setdefault(f"{title}\n{ours['unit']}, emulated", {})[precision] = speedups
        header = ["model", "precision", ours["unit"], "fused", "shipped", "speed-up", "over floor", "flash", "RAM"]
        results.tables[title] = Table(header, rows)


def other_cores(exports: Exports, results: Results) -> None:
    rows, cases = [], list(product(PRECISIONS, LARGEST))
    for core, most in MOST_INSTRUCTIONS_A_MULTIPLY.items():
        costs = [_bench(exports.folder(shape, p), core)["instructions"] / shape.multiplies for p, shape in cases]
        rows.append([core, *(f"{cost:.3f}" for cost in costs)])
        results.targets.append(
            Target(f"{core} int8: instructions a multiply", max(costs[: len(LARGEST)]), at_most=most)
        )
    header = ["target", *(f"{shape.name} {precision}" for precision, shape in cases)]
    results.tables["Instructions a multiply"] = Table(header, rows)


def _host_nanoseconds(folders: list[Path], x: Any) -> list[float]:
    streams = {folder: edgernn.load(folder) for folder in folders}
    times = fastest_times({folder: lambda stream=stream: stream.run(x) for folder, stream in streams.items()})
    return [times[folder] / len(x) for folder in folders]


def sparse(exports: Exports, results: Results) -> None:
    rows = []
    for core, (faster, smaller) in SPARSE_GOALS.items():
        gains, savings = [], []
        for precision, shape in product(PRECISIONS, LARGEST):
            folders = [exports.folder(each, precision) for each in (shape, replace(shape, sparse=True))]
            if core == "host":
                costs, flash = _host_nanoseconds(folders, shape.samples(_HOST_STEPS)), "-"
            else:
                dense, pruned = (_bench(folder, core) for folder in folders)
                savings.append(dense["flash"] / pruned["flash"])
                costs, flash = [dense["cost"], pruned["cost"]], f"{pruned['flash']:,} (1/{savings[-1]:.2f})"
            gains.append(costs[0] / costs[1])
            rows.append([core, shape.name, precision, *(f"{cost:,.0f}" for cost in costs), f"{gains[-1]:.2f}x", flash])
        results.targets.append(Target(f"{core} sparse: speed-up over dense, worst", min(gains), at_least=faster))
        if smaller:
            results.targets.append(Target(f"{core} sparse: times less flash, worst", min(savings), at_least=smaller))
    header = ["target", "model", "precision", "dense", "sparse", "speed-up", "sparse flash"]
    results.tables["Sparse against dense"] = Table(header, rows)
