"""Where a model's inputs and outputs lie in the harness's memory. The C struct and the computer both follow this."""

from dataclasses import dataclass

import numpy as np

from edgernn.backends.c.listing import layer_names
from edgernn.backends.plan import Plan
from edgernn.ir.model import Port
from edgernn.ir.schedule import rows_on


@dataclass(frozen=True)
class Buffer:
    name: str
    dtype: np.dtype
    count: int
    offset: int

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def padded_count(self) -> int:
        """Whole 32-bit words, so that no compiler adds padding of its own."""
        return self.count + self.bytes % 4 // self.dtype.itemsize


class Memory:
    """A model that streams has one buffer each way, with its ports end to end. Any other has one for each port."""

    def __init__(self, plan: Plan) -> None:
        self.buffers: list[Buffer] = []
        model, steps = plan.model, plan.max_steps or 1
        if model.streams:
            self.inputs = [self._add("x", model.inputs, sum(port.size for port in model.inputs))]
            self.outputs = [self._add("y", model.outputs, sum(port.size for port in model.outputs))]
        else:
            self.inputs, self.outputs = (
                [
                    self._add(f"{name}{i}", [port], port.size * rows_on(port.timeline, steps))
                    for i, port in enumerate(ports)
                ]
                for name, ports in (("input", model.inputs), ("output", model.outputs))  # math.h has y0 and y1
            )
        self.steps = self._place("steps", "<u4", len(model.fewest_steps))
        self.layer_ticks = self._place("layer_ticks", "<u4", 2 * len(layer_names(model)))

    def _add(self, name: str, ports: list[Port], count: int) -> Buffer:
        return self._place(name, "<i4" if any(port.kind == "token" for port in ports) else "<i2", count)

    def _place(self, name: str, dtype: str, count: int) -> Buffer:
        offset = sum(buffer.padded_count * buffer.dtype.itemsize for buffer in self.buffers)
        self.buffers.append(Buffer(name, np.dtype(dtype), count, offset))
        return self.buffers[-1]
