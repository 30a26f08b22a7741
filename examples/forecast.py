"""Forecast the next six hours of temperature from the last two days, in degrees."""

import numpy as np
import pandas as pd

import edgernn

rng = np.random.default_rng(0)
hours = np.arange(3000)
sun = np.maximum(np.sin(2 * np.pi * hours / 24), 0) * rng.uniform(200, 800, 125).repeat(24)
temperature = 15 + pd.Series(sun).ewm(span=8).mean() / 50 + rng.normal(0, 0.2, 3000)
table = pd.DataFrame(
    {"date": pd.date_range("2024-03-01", periods=3000, freq="h"), "sun": sun, "temperature": temperature}
)
table.to_csv("weather.csv", index=False)

trained = edgernn.train(
    "weather.csv", "forecast", "weather.keras", label="temperature", window=48, horizon=6, epochs=10
)
edgernn.export("weather.keras", "weather")

stream = edgernn.load("weather")
print(trained["metrics"], "next six hours:", stream.run(table[["sun", "temperature"]].tail(48).to_numpy()).round(1))
