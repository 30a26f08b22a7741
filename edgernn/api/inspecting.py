"""`edgernn.inspect`: what a model or an export is, and what it would cost."""

from os import PathLike
from pathlib import Path
from typing import Any

from edgernn.api.describing import describe
from edgernn.device.estimate import estimate, estimate_plan
from edgernn.device.rehearsal import as_if_quantized
from edgernn.errors import UnsupportedModel
from edgernn.importers.reading import read_model
from edgernn.ir.fixed import OPERAND_BITS

ESTIMATED_TARGETS = ("cortex-m0plus", "cortex-m4", "cortex-m55")


def _inspect_export(folder: Path) -> dict[str, Any]:
    from edgernn.runtime.folder import open_export  # a model file need not wait for the runtime

    export = open_export(folder)
    plan, manifest = export.plan, export.manifest
    costs = [
        {"target": target, "precision": precision} | estimate_plan(plan, target, precision)
        for target in ESTIMATED_TARGETS
        if (precision := manifest["precision"]["c"])
    ]
    described = {key: value for key, value in manifest.items() if key not in ("files", "seal")}
    return {"exportable": True, "obstacles": [], **described, "costs": costs}


def inspect(model: str | PathLike[str] | Any, window: int | None = None) -> dict[str, Any]:
    """Describe a model file, a live Keras model or an export folder.

    For a model that cannot be exported, `exportable` is false and `obstacles` lists every reason.
    """
    if isinstance(model, str | PathLike) and Path(model).is_dir() and not Path(model, "saved_model.pb").exists():
        return _inspect_export(Path(model))
    try:
        source = read_model(model, window)
    except UnsupportedModel as refusal:
        return {"exportable": False, "streams": False, "obstacles": refusal.obstacles}
    steps = window or source.window
    shaped = {precision: as_if_quantized(source, bits) for precision, bits in OPERAND_BITS.items()}
    costs = [
        {"target": target, "precision": precision} | estimate(shaped[precision], target, precision, max_steps=steps)
        for target in ESTIMATED_TARGETS
        for precision in shaped
    ]
    return {"exportable": True, "obstacles": [], **describe(source), "costs": costs}
