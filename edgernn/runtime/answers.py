"""One answer for each sample of an endless input. The Raspberry Pi wrapper carries this module."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.stream import Stream

Sample = dict[str, Array]  # one step, by input name
MAX_WHOLE_STEPS = 1_000_000  # that a model which cannot stream, and has no window, takes as one sequence


def _flat(outputs: Any) -> Array | None:
    if isinstance(outputs, Mapping):
        return np.concatenate([np.ravel(each) for each in outputs.values()])
    return None if outputs is None else np.ravel(outputs)


def _stepping(stream: Stream, samples: Iterable[Sample]) -> Iterator[Array | None]:
    """Each step's own output, from a state that is reset as each window begins."""
    for count, sample in enumerate(samples):
        if not count or (stream.window and not count % stream.window):
            stream.reset()
        yield _flat(stream.step(sample))


def _windowed(stream: Stream, samples: Iterable[Sample], ends_only: bool) -> Iterator[Array | None]:
    """The latest finished window's output. Until there is one, that of the window so far."""
    windows, latest = stream.windows(), None
    stream.reset()
    for sample in samples:
        if (ended := _flat(windows.step(sample))) is not None:
            yield (latest := ended)
        elif not ends_only:
            waiting = latest is None and not stream.signature.stream_obstacle
            yield _flat(stream.step(sample)) if waiting else latest


def _whole(stream: Stream, samples: Iterable[Sample]) -> Iterator[Array | None]:
    """A model that cannot step answers when a window, or else the input, has ended: on its last lines."""
    ports, remaining = stream.signature.inputs, iter(samples)
    while rows := list(islice(remaining, stream.window or MAX_WHOLE_STEPS + 1)):
        if len(rows) > MAX_WHOLE_STEPS:
            raise EdgernnError(f"this model takes its input whole, and that is over {MAX_WHOLE_STEPS:,} lines.")
        lines: list[Any] = []
        if len(rows) >= max(stream.signature.fewest_steps.values(), default=1):
            inputs = {
                p.name: np.array([row[p.name] for row in rows]) if p.timeline else rows[-1][p.name] for p in ports
            }
            outputs = [np.atleast_2d(each) for each in stream.run_flat(inputs).values()]
            alike = len({len(each) for each in outputs}) == 1 and len(outputs[0]) <= len(rows)
            lines = list(np.hstack(outputs)) if alike else [np.concatenate([each.ravel() for each in outputs])]
        yield from [None] * (len(rows) - len(lines)) + lines


def answers(stream: Stream, samples: Iterable[Sample], ends_only: bool = False) -> Iterator[Array | None]:
    """One output, or None, for each sample. With `ends_only`, just the output of each window."""
    each_step = any(port.timeline for port in stream.signature.outputs)
    if ends_only or (stream.window and not each_step):
        return _windowed(stream, samples, ends_only)
    return (_whole if stream.signature.stream_obstacle else _stepping)(stream, samples)


def as_line(y: Array) -> str:
    return ",".join(["%.7g"] * len(y)) % tuple(y.tolist()) + "\n"
