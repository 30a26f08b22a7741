"""What training leaves behind: the model, its calibration sample and its report. No other file is ever replaced."""

from __future__ import annotations

import json
import os
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from edgernn.card import CARD_MEMBER, Card, calibration_path
from edgernn.data.samples import CALIBRATION_MARK, save_samples
from edgernn.errors import EdgernnError
from edgernn.files import replacing
from edgernn.training.framework import keras

REPORT_MARK = b'<meta name="generator" content="edgernn">'


def report_path(model: Path) -> Path:
    return model.with_suffix(".report.html")


def check_output(model: Path) -> None:
    """Refuse, before any time is spent on training, a place that cannot or must not be written."""
    if model.suffix != ".keras":
        raise EdgernnError(f"the model's name must end in .keras, but is {model}.")
    checks = (
        (model, partial(_is_zip_with, CARD_MEMBER)),
        (calibration_path(model), partial(_is_zip_with, CALIBRATION_MARK + ".npy")),
        (report_path(model), _is_report),
    )
    for path, is_ours in checks:
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise EdgernnError(f"{path} exists, and edgernn did not make it. Move it, or choose another -o.")
    folder = next(parent for parent in model.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise EdgernnError(f"{model} cannot be written, since {folder} is not a writable folder. Choose another -o.")


def save(path: Path, model: keras.Model, card: Card, calibration: dict[str, list[np.ndarray]], report: str) -> None:
    """All three files are written in full before any replaces its predecessor."""
    check_output(path)
    with (
        replacing(path) as new_model,
        replacing(calibration_path(path)) as new_calibration,
        replacing(report_path(path)) as new_report,
    ):
        model.save(new_model)
        with zipfile.ZipFile(new_model, "a") as archive:
            archive.writestr(CARD_MEMBER, json.dumps(card.to_json()))
        save_samples(new_calibration, calibration)
        new_report.write_text(report, encoding="utf-8")


def _is_zip_with(member: str, path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return member in archive.namelist()


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return REPORT_MARK in file.read(1024)
