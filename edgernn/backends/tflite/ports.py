"""The scales of the tensors that users fill and read.

A tensor has one scale and, at 16 bits, no zero point, where a port has both for each channel. So the flatbuffer either
converts from and to the source model's units itself, or leaves that to the wrappers and says "normalized" in the name.
"""

import numpy as np

from edgernn.backends.tflite.arithmetic import FULL_SCALE, Arithmetic
from edgernn.backends.tflite.subgraph import Tensor
from edgernn.ir.interpret import Sequences, run
from edgernn.ir.model import Model, Port
from edgernn.passes.held_out import HeldOut
from edgernn.passes.ports import with_scales
from edgernn.passes.search import MARGIN


def has_one_scale(port: Port) -> bool:
    return port.kind == "token" or (len(set(port.scale or ())) == 1 and not any(port.offset or ()))


def with_one_scale(port: Port) -> Port:
    """It covers the range of every channel."""
    if has_one_scale(port):
        return port
    return with_scales(port, (np.abs(np.array(port.offset)) / FULL_SCALE + np.array(port.scale)).max(), np.zeros(1))


def tensor_scales(port: Port) -> dict[str, list[float]]:
    """One scale and offset for each channel, or a single one if they share it."""
    kept = slice(1 if has_one_scale(port) else None)
    return {"scale": list(port.scale or ())[kept], "offset": list(port.offset or ())[kept]}


def ports_to_normalize(model: Model, held_out: HeldOut, max_error: float) -> set[str]:
    """The ports whose rounding to one scale would by itself take nearly all of the error that is allowed."""
    probe = held_out.probe

    def rounded(sequences: Sequences, port: Port) -> Sequences:
        plain = with_one_scale(port)
        return {**sequences, port.name: [plain.to_real(plain.to_integers(each)) for each in sequences[port.name]]}

    results: dict[str, Sequences] = {
        x.name: run(probe.source, rounded(probe.inputs, x)) for x in model.inputs if not has_one_scale(x)
    }
    results |= {y.name: rounded(probe.expected, y) for y in model.outputs if not has_one_scale(y)}
    # Padding is told by its exact integer, which a change of scale would blur.
    padded = {x.name for x in model.inputs if x.padding is not None and not has_one_scale(x)}
    return padded | {
        name for name, got in results.items() if not probe.judge(model, got).by_channel <= MARGIN * max_error
    }


def from_source_units(g: Arithmetic, x: Tensor, port: Port, scale: float) -> Tensor:
    """The port's integers, at the scale that they have in the graph. `x` may hold several steps."""
    offsets, scales = (np.resize(np.array(part), x.size) for part in (port.offset, port.scale))
    if offsets.any():
        x = g.subtract(x, g.counts(np.rint(offsets / x.scale), x), x.scale)
    return g.times(x, scale / scales, scale)


def to_source_units(g: Arithmetic, y: Tensor, port: Port) -> Tensor:
    offsets, scale = np.array(port.offset), np.max(with_one_scale(port).scale or 0)
    y = g.times(y, np.array(port.scale) / y.scale, scale)
    return g.add(y, g.counts(np.rint(offsets / scale), y), scale) if offsets.any() else y
