"""Translate strings of digits from English to French. digits.report.html shows where the decoder attends."""

import random
from pathlib import Path

import edgernn

rng = random.Random(0)
ENGLISH = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
FRENCH = ["zéro", "un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit", "neuf"]

numbers = [rng.choices(range(10), k=rng.choice([3, 5])) for _ in range(2000)]
pairs = ["\t".join(" ".join(words[digit] for digit in number) for words in (ENGLISH, FRENCH)) for number in numbers]
Path("digits.tsv").write_text("\n".join(["english\tfrench", *pairs]), encoding="utf-8")

trained = edgernn.train("digits.tsv", "translate", "digits.keras", units=48, epochs=20)
edgernn.export("digits.keras", "digits")

print(trained["metrics"], edgernn.load("digits").translate("Four zero nine"))
