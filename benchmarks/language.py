"""Train the tasks of sound and text with default settings, and score each export on data that it has not seen.

    python benchmarks/language.py DATA_FOLDER WORK_FOLDER [digits] [sentiment] [shakespeare] [translation]

DATA_FOLDER holds digits_wav.tar.gz, sentiment.csv, shakespeare.txt and eng_fra.tsv. A model that is already in
WORK_FOLDER is not trained again. The exit status is 1 if a target is missed.
"""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import edgernn
from edgernn.training import translate
from edgernn.training.options import Request

Figures = dict[str, Any]


def scored(model: Path, data: Path, task: str, scored_on: Path, **options: Any) -> Figures:
    if not model.exists():
        edgernn.train(data, task, model, **options)
    exported = edgernn.export(model, model.with_suffix(""), format="c")
    verified = edgernn.verify(model.with_suffix(""), scored_on)
    (metric,) = verified["metrics"]
    return {
        metric: verified["metrics"][metric],
        f"float_{metric}": verified["source_metrics"][metric],
        "precision": exported["precision"]["c"],
        "error": verified["error"],
        "bit_exact": verified["bit_exact"],
    }


def on_m4(export: Path) -> Figures:
    return {"cortex-m4": edgernn.bench(export, target="cortex-m4")}


def saved(path: Path, rows: Iterable[Sequence[str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def digits(data: Path, work: Path) -> Figures:
    clips = data / "digits_wav.tar.gz"
    figures = scored(work / "digits.keras", clips, "classify", clips)
    emulated = edgernn.verify(work / "digits", clips, target="cortex-m4")
    return figures | on_m4(work / "digits") | {"met": emulated["bit_exact"] and emulated["metrics"]["accuracy"] >= 0.96}


def sentiment(data: Path, work: Path) -> Figures:
    with (data / "sentiment.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    splits = []
    for seed in range(3):
        shuffled = [rows[index] for index in np.random.default_rng(seed).permutation(len(rows))]
        test = saved(work / f"sentiment{seed}_test.csv", [header, *shuffled[: len(rows) // 5]])
        train = saved(work / f"sentiment{seed}_train.csv", [header, *shuffled[len(rows) // 5 :]])
        splits.append(scored(work / f"sentiment{seed}.keras", train, "classify", test, test=test))
    accuracy = float(np.mean([split["accuracy"] for split in splits]))
    return {"accuracy": accuracy, "splits": splits} | on_m4(work / "sentiment0") | {"met": accuracy >= 0.82}


def shakespeare(data: Path, work: Path) -> Figures:
    text, last_tenth = (data / "shakespeare.txt").read_text(encoding="utf-8"), work / "last_tenth.txt"
    last_tenth.write_text(text[int(0.9 * len(text)) :], encoding="utf-8")
    figures = scored(work / "shakespeare.keras", data / "shakespeare.txt", "generate", last_tenth)
    return figures | on_m4(work / "shakespeare") | {"met": figures["bits_per_token"] <= 2.4}


def translation(data: Path, work: Path) -> Figures:
    pairs = data / "eng_fra.tsv"
    held_out = translate.prepare(Request(pairs, "translate")).parts["test"]
    test = saved(work / "pairs_test.csv", (pair.texts for pair in held_out))
    figures = scored(work / "attention.keras", pairs, "translate", test)
    without = scored(work / "no_attention.keras", pairs, "translate", test, attention=False)
    met = figures["bleu"] > without["bleu"] and abs(figures["bleu"] - figures["float_bleu"]) <= 1
    return figures | {"without_attention": without} | on_m4(work / "attention") | {"met": met}


def main(data: str, work: str, *chosen: str) -> bool:
    Path(work).mkdir(parents=True, exist_ok=True)
    results = {
        each.__name__: each(Path(data), Path(work))
        for each in (digits, sentiment, shakespeare, translation)
        if each.__name__ in chosen or not chosen
    }
    print(json.dumps(results, indent=1))
    return all(figures["met"] for figures in results.values())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
