"""Moving values through time, and between a sequence and one long vector."""

from edgernn.errors import EdgernnError
from edgernn.ir.builder import Builder, Value
from edgernn.ir.schedule import Timeline


def ones_along(g: Builder, x: Value) -> Value:
    """1 at each step of `x`. Shifted or collected as `x` is, it tells real steps from padding."""
    if x.timeline is None:
        raise EdgernnError("its input is not a sequence")
    return g.repeat(g.const(1), x.timeline)


def delay(g: Builder, x: Value, steps: int) -> Value:
    """`x[t - steps]`, with zeros before the start."""
    return g.slice(g.window(x, steps + 1), 0, x.size)


def crop(g: Builder, x: Value, start: int, end: int = 0) -> Value:
    """Without its first `start` and last `end` steps. It streams: each step comes out `end` steps late."""
    return g.sample(delay(g, x, end), start + end)


def first_step(g: Builder, x: Value) -> Value:
    """`x[0]`."""
    held = g.state("held", x.size, x.timeline, initial=x)
    return g.last(g.update(held, held))


def collect(g: Builder, x: Value, steps: int) -> Value:
    """The last `steps` steps as one vector, oldest first. Unlike `Builder.whole`, it streams."""
    return g.last(g.window(x, steps))


def unroll(g: Builder, x: Value, rows: int, timeline: Timeline | None = None) -> Value:
    """One vector as a sequence of `rows` steps, on a timeline of that length or else on one of its own."""
    timeline = timeline or Timeline("", count=rows)
    if rows == 1:
        return g.repeat(x, timeline)
    size = x.size // rows
    queue = g.state("queue", x.size, timeline, initial=x)
    head = g.slice(queue, 0, size)
    g.update(queue, g.concat(g.slice(queue, size, x.size - size), head))
    return head


def taps(
    g: Builder, x: Value, size: int, stride: int = 1, dilation: int = 1, padding: tuple[int, int] = (0, 0)
) -> Value:
    """What a sliding filter sees: `size` steps side by side, oldest first, of a sequence padded with zeros.

    It streams unless there is padding after the end.
    """
    span, (before, after) = (size - 1) * dilation + 1, padding
    if before + after >= span:
        raise EdgernnError("its padding makes the sequence longer")
    first = span - 1 - before - after
    offsets = range(0, span, dilation)
    if after:
        return g.sample(g.concat(*(g.ahead(x, offset + after - span + 1) for offset in offsets)), first, stride)
    line = g.sample(g.window(x, span), first, stride)
    return line if dilation == 1 else g.concat(*(g.slice(line, offset * x.size, x.size) for offset in offsets))


def same_padding(size: int, stride: int, dilation: int, steps: int) -> tuple[int, int]:
    """The padding that leaves `ceil(steps / stride)` steps, with the odd one at the end. At stride 1, any `steps`."""
    total = max((size - 1) * dilation - (steps - 1) % stride, 0)
    return total // 2, total - total // 2
