"""Tell rising, falling and steady whistles apart, from WAV files to integer C that takes PCM."""

from pathlib import Path

import numpy as np
import soundfile

import edgernn

RATE = 8000
rng = np.random.default_rng(0)


def whistle(octaves: float) -> np.ndarray:
    pitch = rng.uniform(700, 1500) * 2 ** np.linspace(0, octaves, 2400)
    return rng.uniform(0.05, 0.5) * np.sin(2 * np.pi * np.cumsum(pitch) / RATE) + rng.normal(0, 0.005, len(pitch))


for label, octaves in {"rising": 1, "falling": -1, "steady": 0}.items():
    folder = Path("whistles", label)
    folder.mkdir(parents=True, exist_ok=True)
    for take in range(60):
        soundfile.write(folder / f"{take}.wav", whistle(octaves), RATE)

trained = edgernn.train("whistles", "classify", "whistle.keras", units=24, epochs=40)
edgernn.export("whistle.keras", "whistle")

stream = edgernn.load("whistle")
print(trained["metrics"], stream.labels[stream.run(whistle(-1)).argmax()])
