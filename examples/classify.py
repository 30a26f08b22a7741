"""Tell three gestures apart, from a folder of short logs for each to a label from the integer C."""

from pathlib import Path

import numpy as np

import edgernn

rng = np.random.default_rng(0)


def gesture(name: str) -> np.ndarray:
    turn = np.linspace(0, 2 * np.pi, rng.integers(30, 50))
    ax, ay = {"circle": (np.cos(turn), np.sin(turn)), "shake": (np.sin(4 * turn), 0 * turn), "lift": (0 * turn, turn)}[
        name
    ]
    return np.column_stack([ax, ay]) + rng.normal(0, 0.2, (len(turn), 2))


for name in ("circle", "shake", "lift"):
    folder = Path("gestures", name)
    folder.mkdir(parents=True, exist_ok=True)
    for take in range(60):
        np.savetxt(folder / f"{take:02}.csv", gesture(name), "%.3f", ",", header="ax,ay", comments="")

trained = edgernn.train("gestures", "classify", "gesture.keras", units=16, epochs=30)
edgernn.export("gesture.keras", "gesture")

stream = edgernn.load("gesture")
print(trained["metrics"], stream.labels[stream.run(gesture("shake")).argmax()])
