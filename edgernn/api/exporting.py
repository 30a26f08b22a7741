"""`edgernn.export`: from a trained model to the export folder."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from edgernn import __version__
from edgernn.api import holding_out
from edgernn.api.describing import calibrated_ranges, describe
from edgernn.api.writing import check_folder, write_folder
from edgernn.backends.names import check_name, name_from
from edgernn.backends.plan import Files, Plan, as_bytes
from edgernn.card import calibration_path
from edgernn.data.samples import read_samples, step_width
from edgernn.errors import EdgernnError
from edgernn.importers.reading import read_model
from edgernn.ir.graph import Array
from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model
from edgernn.passes.calibrate import calibrate
from edgernn.passes.cell_range import tighten_cells
from edgernn.passes.held_out import HeldOut
from edgernn.passes.search import BoundNotMet, cheapest
from edgernn.report import page
from edgernn.runtime.folder import FORMAT_VERSION, GRAPHS, MANIFEST, fingerprint, pack_plan, seal

FORMATS = ("c", "tflite", "onnx")
PRECISIONS = ("auto", "int8", "int16")
MAX_WINDOW = 1_000_000
_FEW_COUNTS = 200  # over a channel's range: rounding to so few costs about 1% by itself


def _formats(asked: str | Sequence[str]) -> list[str]:
    names = {name.strip().lower() for name in (asked.split(",") if isinstance(asked, str) else asked)}
    if not names or names - set(FORMATS):
        raise EdgernnError(f"--format takes some of {', '.join(FORMATS)}, and got {', '.join(sorted(names))!r}.")
    return [name for name in FORMATS if name in names]


def _check_options(precision: str, max_error: float, window: int | None, hop: int | None) -> None:
    if precision not in PRECISIONS:
        raise EdgernnError(f"--precision is one of {', '.join(PRECISIONS)}, and got {precision!r}.")
    if not 0 < max_error < np.inf:
        raise EdgernnError(f"--max-error is a share above zero, such as 0.01 for 1%, and got {max_error}.")
    for option, steps in (("--window", window), ("--hop", hop)):
        if steps is not None and not (isinstance(steps, int | np.integer) and 1 <= steps <= MAX_WINDOW):
            raise EdgernnError(f"{option} is a number of steps from 1 to {MAX_WINDOW:,}, and got {steps}.")


def _with_window(model: Model, window: int | None, hop: int | None) -> Model:
    if window:
        states = [node["name"] for graph in model.graphs for node in graph.nodes if node.op == "state"]
        tied_to_length = model.step_limits or not model.streams or {"delay", "count", "queue"} & set(states)
        if model.steps not in (None, window) and tied_to_length:
            raise EdgernnError(f"this model is built for {model.steps} steps, so it cannot take --window {window}.")
        if window < (fewest := max(model.fewest_steps.values(), default=1)):
            raise EdgernnError(f"this model needs {fewest} steps for its first output, more than --window {window}.")
        model = replace(model, card=replace(model.card, window=int(window)), steps=model.steps and int(window))
    if hop and not model.window:
        raise EdgernnError("--hop is the number of steps between windows, and this model has none.\nGive --window too.")
    return model


def _input_scale(model: Model, given: float | Sequence[float] | None) -> Array | None:
    if given is None:
        return None
    ports, scale = [port for port in model.inputs if port.kind == "real" and not port.scale], np.ravel(given)
    if not ports:
        raise EdgernnError("--input-scale is for sensor values, and this model takes tokens or PCM.")
    if scale.dtype.kind not in "fiu" or not ((scale > 1e-30) & (scale < 1e30)).all():
        raise EdgernnError(f"--input-scale is the sensor's units for one count, above zero, and got {given}.")
    if wrong := [port for port in ports if len(scale) not in (1, port.size)]:
        raise EdgernnError(f"--input-scale takes one number or {wrong[0].size}, one a channel, and got {len(scale)}.")
    return scale.astype(np.float64)


def _too_few_counts(model: Model, sequences: Sequences, scale: Array | None) -> str:
    """Coarse inputs show as an error in the first layer, which is not where to look."""
    for ranges in calibrated_ranges(model, sequences).values() if scale is not None else ():
        counts = np.subtract(ranges["high"], ranges["low"]) / scale
        if coarse := [channel for channel, span in enumerate(counts) if 0 < span < _FEW_COUNTS]:
            return (
                f"\nThe likely cause is --input-scale, at which channel {coarse[0]} spans only "
                f"{counts[coarse[0]]:.3g} counts. Give the sensor's units for one count, and data in those units."
            )
    return ""


def _calibration_source(path: Path | None, calib: Any) -> Any:
    if calib is not None:
        return calib
    if path and calibration_path(path).exists():
        return calibration_path(path)
    raise EdgernnError(
        f"there is no calibration data{f': {calibration_path(path)} does not exist' if path else ''}.\n"
        "Give a few hundred real input sequences with --calib, such as a .npy file of [sequences, steps, features]."
    )


def _finish(files: Files, manifest: dict[str, Any]) -> dict[str, bytes]:
    encoded = {path: as_bytes(content) for path, content in files.items()}
    manifest = {**manifest, "files": {path: fingerprint(encoded[path]) for path in sorted(encoded)}}
    return {**encoded, MANIFEST: (json.dumps({**manifest, "seal": seal(manifest)}, indent=1) + "\n").encode()}


def export(
    model: str | PathLike[str] | Any,
    output: str | PathLike[str],
    calib: Any = None,
    name: str | None = None,
    *,
    precision: str = "auto",
    max_error: float = 0.01,
    format: str | Sequence[str] = FORMATS,
    input_scale: float | Sequence[float] | None = None,
    window: int | None = None,
    hop: int | None = None,
    scalars: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Write a `.keras`, `.h5` or `.onnx` file, or a live Keras model, to an export folder.

    `calib` is a data file or arrays; by default, the sample that `train` left beside the model. Returns each
    format's `precision` and its `error`, measured on a part of `calib` that calibration did not use.
    """
    folder, path = Path(output), Path(model) if isinstance(model, str | PathLike) else None
    name = check_name(name) if name is not None else name_from(path.stem if path else "model")
    formats = _formats(format)
    _check_options(precision, max_error, window, hop)
    check_folder(folder)

    is_onnx = path and path.suffix.lower() == ".onnx"
    width = step_width(calib) if is_onnx and calib is not None else None
    source = _with_window(read_model(model, window, width, scalars), window, hop)
    scale, calib = _input_scale(source, input_scale), _calibration_source(path, calib)
    sequences: Sequences = read_samples(calib, source, "train").inputs
    called = str(calib) if isinstance(calib, str | PathLike) else "the calibration data"
    if window or not source.card.task:  # what `train` saved is as long as what the model will meet
        sequences = holding_out.joined_to_window(source, sequences, called)
    calibrating, measuring = holding_out.split(source, sequences, called)
    calibration, held_out = calibrate(source, calibrating, scale), HeldOut(source, measuring)
    tighten_cells(calibration, source, calibrating)
    # The stored graphs always hold an integer model. Without the C, nothing runs it, so no bound applies.
    try:
        choice = cheapest(calibration, held_out, precision if "c" in formats else "int16", max_error)
    except BoundNotMet as refusal:
        raise BoundNotMet(f"{refusal}{_too_few_counts(source, calibrating, scale)}") from None

    longest = max((len(each) for port in source.inputs if port.timeline for each in sequences[port.name]), default=1)
    plan = Plan(
        name,
        source,
        choice.model,
        window=source.window,
        hop=int(hop) if hop else source.window,
        max_steps=None if source.streams else source.window or longest,
    )
    files: Files = {GRAPHS: pack_plan(plan)}
    precisions: dict[str, str | None] = {"c": None, "tflite": None}
    errors: dict[str, float | None] = {"c": None, "tflite": None}
    manifest = {
        "format_version": FORMAT_VERSION,
        "edgernn": __version__,
        "name": name,
        "source": os.fsencode(path.name).decode(errors="replace") if path else None,
        "formats": formats,
        "precision": precisions,
        "error": errors,
        **describe(source, choice.model),
        "hop": plan.hop,
        "max_steps": plan.max_steps,
        "calibrated_range": calibrated_ranges(source, calibrating),
    }
    if "c" in formats:
        from edgernn.backends import projects
        from edgernn.backends.c import sources

        precisions["c"], errors["c"] = choice.precision, choice.error
        manifest["refined_layers"] = choice.refined_layers(calibration)
        manifest["error_by_layer"] = choice.error_by_layer(calibration, held_out)
        files |= sources.render(plan) | projects.render(plan)
    if "tflite" in formats:
        from edgernn.backends.tflite.building import build

        built = build(plan, calibration, held_out, precision, max_error, choice if "c" in formats else None)
        precisions["tflite"], errors["tflite"], manifest["tflite"] = built.precision, built.error, built.section
        files |= built.files
    if {"c", "tflite"} & set(formats):
        from edgernn.runtime.pi import writing

        files |= writing.render(plan, files, built.section if "tflite" in formats else None)
    if "onnx" in formats:
        from edgernn.backends import onnx

        files |= onnx.render(plan)
    files |= page.render(plan, manifest, held_out.probe.inputs)
    write_folder(folder, _finish(files, manifest))
    reported = ("name", "formats", "precision", "error", "refined_layers", "error_by_layer", "streams", "window", "hop")
    return {"folder": str(folder), "origin": source.origin, **{key: manifest.get(key) for key in reported}}
