"""`edgernn demo`: the whole path on the smartwatch recordings that ship with the package."""

from pathlib import Path
from typing import Any

import numpy as np

from edgernn.api.benching import bench
from edgernn.api.exporting import export
from edgernn.console import say
from edgernn.runtime.loading import load

DATA = Path(__file__).resolve().parents[1] / "demo" / "shoulder_exercises.npz"
NAME, TARGET = "shoulder", "cortex-m4"


def _streamed_accuracy(folder: Path) -> float:
    """Feed the test people's samples one at a time, as firmware would."""
    stream = load(folder)
    with np.load(DATA) as data:
        windows, labels = data["x_test"], data["y_test"]
    decisions = []
    for window in windows:
        stream.reset()
        decisions.append([stream.step(sample) for sample in window][-1].argmax())
    return float(np.mean(decisions == labels))


def export_and_measure(model: Path, folder: Path) -> dict[str, Any]:
    say("Exporting")
    exported = export(model, folder, name=NAME)
    say("Streaming the test people's samples, and measuring the cost")
    accuracy = _streamed_accuracy(folder)
    return {**exported, "exported_accuracy": accuracy, "host": bench(folder), "cost": bench(folder, TARGET)}
