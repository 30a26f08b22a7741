"""Learn to write weather reports a character at a time, and continue a prompt."""

import random
from pathlib import Path

import edgernn

rng = random.Random(0)
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
SKIES = ["clear", "cloudy", "foggy", "stormy"]
WINDS = ["north", "south", "east", "west"]

lines = [
    f"{rng.choice(DAYS)} will be {rng.choice(SKIES)}, with wind from the {rng.choice(WINDS)}." for _ in range(1500)
]
Path("weather.txt").write_text("\n".join(lines), encoding="utf-8")

trained = edgernn.train("weather.txt", "generate", "weather.keras", units=48, epochs=8)
edgernn.export("weather.keras", "weather")

stream = edgernn.load("weather")
print(trained["metrics"])
print("Friday" + stream.generate("Friday", length=140, temperature=0.5, seed=1))
