"""The `tflite` back end: an export's flatbuffers in LiteRT. The Raspberry Pi wrapper carries `open_flatbuffers`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from edgernn.backends.tflite.runner import Invoker, open_interpreter, steps_of
from edgernn.ir.model import Port
from edgernn.runtime.folder import Export
from edgernn.runtime.stream import Signature, StagedStream


def _with_tensor_scales(port: Port, section: Mapping[str, Any]) -> Port:
    if port.kind == "token":
        return port
    scale, offset = (tuple(np.resize(section["ports"][port.name][part], port.size)) for part in ("scale", "offset"))
    return replace(port, scale=scale, offset=offset)


def open_flatbuffers(signature: Signature, section: Mapping[str, Any], read: Callable[[str], bytes]) -> StagedStream:
    """`section` is the manifest's "tflite", and `read` gives a file of the export."""
    inputs, outputs = (
        [_with_tensor_scales(x, section) for x in ports] for ports in (signature.inputs, signature.outputs)
    )
    invokers = [Invoker(open_interpreter(read(stage["file"]))) for stage in section["stages"]]
    fresh_steps = steps_of(invokers, section["stages"])
    return StagedStream(replace(signature, inputs=inputs, outputs=outputs), fresh_steps, integers=True)


def open_stream(export: Export) -> StagedStream:
    return open_flatbuffers(export.signature, export.manifest["tflite"], export.read)
