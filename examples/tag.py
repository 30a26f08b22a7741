"""Follow a machine's state sample by sample, learned from one long log with a label in each row."""

import numpy as np
import pandas as pd

import edgernn

rng = np.random.default_rng(0)
running = np.cumsum(rng.random(8000) < 0.01) % 2 == 1
vibration = running * np.sin(np.arange(8000)) + rng.normal(0, 0.3, 8000)
state = np.where(running, "running", "idle")
pd.DataFrame({"time_ms": np.arange(8000) * 10, "vibration": vibration, "state": state}).to_csv("log.csv", index=False)

trained = edgernn.train("log.csv", "tag", "machine.keras", label="state", units=16, epochs=10)
edgernn.export("machine.keras", "machine")

stream = edgernn.load("machine")
answers = [stream.labels[stream.step([sample]).argmax()] for sample in vibration]
print(trained["metrics"], "streamed:", np.mean(answers == state))
