"""The folder `tflm/`: the flatbuffers as C arrays, and the C++ that runs them in TensorFlow Lite Micro."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from edgernn.backends.c.text import real, remark
from edgernn.backends.plan import Files, Plan
from edgernn.backends.templates import fill
from edgernn.backends.tflite.flatbuffer import BUILTINS
from edgernn.backends.tflite.ports import tensor_scales
from edgernn.files import FIRMWARE
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Timeline, rows_on

Description = Mapping[str, Any]

_BYTES_A_ROW = 20
_SPELLED_BYTES = np.array([b"0x%02x," % byte for byte in range(256)])


def _byte_rows(content: bytes) -> str:
    text, width = _SPELLED_BYTES[np.frombuffer(content, np.uint8)].tobytes().decode(), 5 * _BYTES_A_ROW
    return "\n".join("    " + text[at : at + width] for at in range(0, len(text), width))


def _initializer(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return "{" + ", ".join(map(_initializer, value)) + "}"
    return real(value) if isinstance(value, float) else str(value)


def _numbers(values: Any) -> str:
    text = _initializer(values)
    indent = " " * 8
    return (
        text
        if len(text) < 70
        else "{\n" + textwrap.fill(text[1:], 120, initial_indent=indent, subsequent_indent=indent)
    )


def _port(place: int, port: Port) -> dict[str, Any]:
    scale, offset = map(np.array, tensor_scales(port).values())
    arrays = {"Scale": scale, "Gain": 1 / scale, "Offset": offset} if port.scale else {}
    return {"place": place, "name": port.name, "size": port.size, "stride": int(len(scale) > 1), "arrays": arrays}


def _schedule(model: Model, stages: Sequence[Description], max_steps: int) -> dict[str, Any]:
    """The tables of `edgernn_sequence.h`."""
    axes = list(model.fewest_steps)

    def timeline(time: Timeline | None) -> tuple[int, ...]:
        time = time or Timeline(count=1)
        return (0 if time.count else axes.index(time.axis), time.count or 0, time.first, time.period)

    ports = (*model.inputs, *model.outputs)
    rows = {port.name: (timeline(port.timeline), port.size * (4 if port.kind == "token" else 2), 0) for port in ports}
    passes, work_bytes = [], 0
    for stage, tensors in zip(model.stages, stages, strict=True):
        for y in tensors["outputs"]:
            if y["writes"] not in rows:
                time, row_bytes = stage.writes[y["writes"]], y["size"] * np.dtype(y["type"]).itemsize
                rows[y["writes"]] = (timeline(time), row_bytes, work_bytes)
                work_bytes += row_bytes * rows_on(time, max_steps)
        places = {name: place for place, name in enumerate(rows)}
        reads = [stage.reads[x["reads"]] for x in tensors["inputs"]]
        passes.append(
            {
                "timeline": timeline(stage.timeline),
                "reads": [(places[x.tensor], f"edgernn::Mode::k{x.mode.capitalize()}", x.offset) for x in reads],
                "writes": [(places[y["writes"]], y["first"], y["period"]) for y in tensors["outputs"]],
            }
        )
    limits = {"min_steps": list(model.fewest_steps.values()), "max_steps": max_steps, "work_bytes": max(work_bytes, 1)}
    return {"rows": list(rows.values()), "passes": passes, **limits}


def _stream(model: Model, stage: Description) -> dict[str, Any]:
    """What `edgernn_stream.h` needs. An input that the network never reads has its place in `x`, but no tensor."""
    starts = dict(
        zip((x.name for x in model.inputs), accumulate((x.size for x in model.inputs), initial=0), strict=False)
    )
    read = [x["reads"] for x in stage["inputs"]]
    return {
        "inputs": [_port(place, port) for place, port in enumerate(model.inputs) if port.name in read],
        "input_starts": [starts[name] for name in read],
        "has_ready_flag": any((y["first"], y["period"]) != (0, 1) for y in stage["outputs"]),
    }


def _state_size(stage: Description) -> int:
    """In 16-bit values, with the samples that an audio front end keeps."""
    history = stage["front_end"]["log_mel"]["frame"] if stage["front_end"] else 0
    return int(history + sum(state["size"] for state in stage["states"]))


def render(plan: Plan, model: Model, section: Description, flatbuffers: Mapping[str, bytes]) -> Files:
    """`model` has the flatbuffers' ports, and `section` is what the manifest says of them."""
    stages = section["stages"]
    mel = next((LogMel(**stage["front_end"]["log_mel"]) for stage in stages if stage["front_end"]), None)
    values = {
        "name": plan.name,
        "NAME": plan.name.upper(),
        "streams": model.streams,
        "window": plan.window,
        "hop": plan.hop,
        "mel": mel,
        "arena": section["arena_bytes"],
        "operators": [BUILTINS[code].resolver for code in section["operators"]],
        "stages": [
            {**stage, "array": stage["file"].replace(".", "_"), "flatbuffer": flatbuffers[stage["file"]]}
            for stage in stages
        ],
        "inputs": [_port(*each) for each in enumerate(model.inputs)],
        "outputs": [_port(*each) for each in enumerate(model.outputs)],
        "input_type": "int32_t" if any(port.kind == "token" for port in model.inputs) else "int16_t",
        "input_size": sum(port.size for port in model.inputs),
        "state_size": max(1, *map(_state_size, stages)),
    }
    values |= (
        _stream(model, stages[0]) if model.streams else {"schedule": _schedule(model, stages, plan.max_steps or 1)}
    )
    files: Files = {
        f"tflm/{plan.name}_model.h": fill("tflm/model.h.j2", **values, byte_rows=_byte_rows),
        f"tflm/{plan.name}_tflm.h": fill("tflm/wrapper.h.j2", **values, numbers=_numbers, remark=remark),
    }
    headers = [FIRMWARE / "tflm" / f"edgernn_{part}.h" for part in ("stage", "stream" if model.streams else "sequence")]
    headers += [FIRMWARE / "kernels" / f"{part}.h" for part in ("common", "ports", *["log_mel"] * bool(mel))]
    return files | {f"tflm/edgernn/{path.name}": path.read_text("utf-8") for path in headers}
