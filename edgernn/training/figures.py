"""The report's pictures. Each function draws on a matplotlib Figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMED_CLASSES = 30


def draw_curves(figure: Figure, losses: Sequence[float], validation: Sequence[float], kept: int | None) -> None:
    axes = figure.subplots()
    epochs = range(1, len(losses) + 1)
    axes.plot(epochs, losses, ".-", label="training")
    axes.plot(epochs, validation, ".-", label="validation")
    if kept:
        axes.axvline(kept, color="grey", linestyle=":", label="weights kept")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()


def draw_confusion(figure: Figure, labels: Sequence[str], true: np.ndarray, predicted: np.ndarray) -> None:
    names = [label[:24] for label in labels] + ["(not in training)"] * int(true.max() >= len(labels))
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (true, predicted), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure.set_figheight(min(4 + len(names) / 5, 9))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= _MOST_NAMED_CLASSES:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8)


def draw_forecast(figure: Figure, names: Sequence[str], true: np.ndarray, predicted: np.ndarray) -> None:
    """`true` and `predicted` are [forecasts, horizon, targets], each forecast starting where the last one ends."""
    count, horizon, _ = true.shape
    figure.set_figheight(1.5 + 2 * len(names))
    steps = np.arange(count * horizon).reshape(count, horizon)
    for target, axes in enumerate(figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]):
        axes.plot(steps.ravel(), true[..., target].ravel(), color="black", linewidth=1, label="true")
        pieces = (steps.T, predicted[..., target].T) if horizon > 1 else (steps, predicted[..., target])
        axes.plot(*pieces, color="C1")[0].set_label("forecast")
        axes.set_ylabel(names[target])
    axes.set_xlabel("step")
    axes.legend()


def draw_gradients(figure: Figure, trained: dict[str, np.ndarray], untrained: dict[str, np.ndarray]) -> None:
    axes = figure.subplots()
    for name, sizes in trained.items():
        (line,) = axes.semilogy(np.clip(sizes, 1e-20, 1e20), label=name)
        before = np.clip(untrained[name], 1e-20, 1e20)
        axes.semilogy(before, "--", color=line.get_color(), linewidth=1, label=f"{name} before training")
    axes.set(xlabel="steps back in time", ylabel="size of the gradient, relative to the last step")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend()
