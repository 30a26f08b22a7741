"""The one call that `export` makes for TFLite."""

from typing import Any, NamedTuple

from edgernn.backends.plan import Files, Plan
from edgernn.backends.tflite import micro
from edgernn.backends.tflite.arena import arena_bytes
from edgernn.backends.tflite.convert import convert
from edgernn.backends.tflite.ports import tensor_scales
from edgernn.passes.calibrate import Calibration
from edgernn.passes.held_out import HeldOut
from edgernn.passes.search import Choice


class Built(NamedTuple):
    files: Files
    precision: str
    error: float  # of the flatbuffers themselves, in LiteRT
    section: dict[str, Any]  # of the manifest


def build(
    plan: Plan, calibration: Calibration, held_out: HeldOut, precision: str, max_error: float, for_c: Choice | None
) -> Built:
    """`<name>.tflite` and `tflm/`. A model that cannot stream has a further flatbuffer for each later stage."""
    converted = convert(calibration, held_out, precision, max_error, for_c)
    model, stages = converted.model, converted.stages
    names = [f"{plan.name}{f'_stage{stage}' * bool(stage)}.tflite" for stage in range(len(stages))]
    flatbuffers = {name: stage.flatbuffer for name, stage in zip(names, stages, strict=True)}
    arenas = [arena_bytes(stage.subgraph) for stage in stages]
    section = {
        "stages": [{"file": name, **stage.description} for name, stage in zip(names, stages, strict=True)],
        "ports": {port.name: tensor_scales(port) for port in (*model.inputs, *model.outputs) if port.scale},
        "operators": sorted({code for stage in stages for code in stage.subgraph.operator_codes}),
        "bytes": sum(map(len, flatbuffers.values())),
        "arena_bytes": {f"{bits}_bit": max(arena[bits] for arena in arenas) for bits in arenas[0]},
        "refined_layers": converted.choice.refined_layers(calibration),
    }
    files: Files = {**flatbuffers, **micro.render(plan, model, section, flatbuffers)}
    return Built(files, converted.choice.precision, converted.choice.error, section)
