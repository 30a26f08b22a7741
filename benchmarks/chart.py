"""The README's chart."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from benchmarks.models import PRECISIONS
from benchmarks.results import Results

_COLOURS = ("#1f5fa8", "#7fb2e5")
_BAR = 0.38


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, (precision, colour) in enumerate(zip(PRECISIONS, _COLOURS, strict=True)):
        groups = [each[precision] for each in results.speedups.values()]
        places = [row + (index - 0.5) * _BAR for row in range(len(groups))]
        axes.barh(places, list(map(geometric_mean, groups)), _BAR, color=colour, label=precision)
        axes.hlines(places, list(map(min, groups)), list(map(max, groups)), color="#333333", linewidth=1)
        for place, group in zip(places, groups, strict=True):
            label = f"{geometric_mean(group):.1f}x"
            axes.annotate(label, (max(group), place), (5, 0), textcoords="offset points", va="center")
    axes.axvline(1, color="#c0392b", linestyle="--", linewidth=1, label="fastest peer")
    axes.set_yticks(range(len(results.speedups)), list(results.speedups))
    axes.set_title("edgernn's speed as a multiple of the fastest peer's", loc="left", fontweight="bold")
    axes.set_xlabel(
        "Bars: geometric mean of eight LSTMs and GRUs. Lines: worst to best.\n"
        "Peers: hand-fused CMSIS-NN on Cortex-M; LiteRT and ONNX Runtime in Python.",
        loc="left",
    )
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    # Equal figures then give an equal file.
    with matplotlib.rc_context({"svg.hashsalt": "edgernn"}):
        figure.savefig(path, facecolor="white", metadata={"Date": None})
