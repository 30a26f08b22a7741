"""The requests that run one sequence through the harness, and the outputs in their replies."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgernn.backends.plan import Plan
from edgernn.backends.projects.memory import Buffer, Memory
from edgernn.device.protocol import Action, Reply, Request, Status
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.schedule import rows_on

Sample = Mapping[str, Array]  # one sequence's integers, by port


def _bytes(values: Array, buffer: Buffer) -> bytes:
    limits = np.iinfo(buffer.dtype)
    return np.clip(values, limits.min, limits.max).astype(buffer.dtype).tobytes()


class Scripts:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.model, self.memory = plan, plan.model, Memory(plan)

    def _lengths(self, sample: Sample) -> dict[str, int]:
        return {port.timeline.axis: len(sample[port.name]) for port in self.model.inputs if port.timeline}

    def _rows(self, sample: Sample) -> list[int]:
        lengths = self._lengths(sample)
        return [
            rows_on(port.timeline, lengths.get(port.timeline.axis, 0)) if port.timeline else 1
            for port in self.model.outputs
        ]

    def steps(self, sample: Sample, action: int, read: bool = False) -> list[Request]:
        """One request for each step of a model that streams."""
        (x,), (y,), (steps,) = self.memory.inputs, self.memory.outputs, self._lengths(sample).values()
        columns = [np.broadcast_to(sample[port.name], (steps, port.size)) for port in self.model.inputs]
        data = _bytes(np.hstack(columns), x)
        return [
            Request(action, x.offset, data[at : at + x.bytes], y.offset, y.bytes if read else 0)
            for at in range(0, len(data), x.bytes)
        ]

    def load(self, sample: Sample) -> list[Request]:
        """Put a whole sequence in place, for a model that cannot stream."""
        lengths = self._lengths(sample)
        if (longest := max(lengths.values(), default=0)) > (self.plan.max_steps or 1):
            raise EdgernnError(
                f"a sequence has {longest} steps, and the firmware has room for {self.plan.max_steps}.\n"
                f"Export with --window {longest}, or use shorter sequences."
            )
        contents = [*(sample[port.name] for port in self.model.inputs), [*lengths.values()]]
        return [
            Request(Action.IDLE, buffer.offset, _bytes(np.asarray(values), buffer))
            for buffer, values in zip((*self.memory.inputs, self.memory.steps), contents, strict=True)
        ]

    def run(self, sample: Sample) -> list[Request]:
        """From a fresh state to all outputs."""
        if self.model.streams:
            return [Request(Action.RESET), *self.steps(sample, Action.STEP, read=True)]
        reads = [
            Request(Action.IDLE, read_at=buffer.offset, read_count=rows * port.size * buffer.dtype.itemsize)
            for port, buffer, rows in zip(self.model.outputs, self.memory.outputs, self._rows(sample), strict=True)
        ]
        return [*self.load(sample), Request(Action.STEP), *reads]

    def outputs(self, replies: Sequence[Reply]) -> dict[str, Array]:
        """What the replies to `run` hold."""
        ports, dtype = self.model.outputs, self.memory.outputs[0].dtype
        new = [reply.data for reply in replies if reply.status == Status.NEW_OUTPUT]
        if not new:
            raise EdgernnError("the model gave no output for a sequence: its length does not suit the model")
        if self.model.streams:
            rows = np.frombuffer(b"".join(new), dtype).reshape(len(new), -1)
            blocks = np.split(rows, np.cumsum([port.size for port in ports[:-1]], dtype=int), axis=1)
        else:
            blocks = [np.frombuffer(reply.data, dtype) for reply in replies[-len(ports) :]]
        return {
            port.name: block.astype(np.int64).reshape(-1, port.size)[slice(None) if port.timeline else -1]
            for port, block in zip(ports, blocks, strict=True)
        }
