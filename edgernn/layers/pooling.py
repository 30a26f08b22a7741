"""Pooling and reductions. A running value has, at each step, the result so far: `Builder.last` makes it global."""

from functools import partial, reduce

from edgernn.errors import EdgernnError
from edgernn.ir.builder import Builder, Value
from edgernn.layers.sequences import ones_along, taps


def max_pool(g: Builder, x: Value, size: int, stride: int, padding: tuple[int, int] = (0, 0)) -> Value:
    seen = g.split(taps(g, x, size, stride, padding=padding), size)
    if any(padding):
        # This tap never leaves the sequence, so it can stand in for those that do.
        inside = seen[size - 1 - padding[1]]
        present = g.split(taps(g, ones_along(g, x), size, stride, padding=padding), size)
        seen = [tap if tap is inside else g.select(flag, tap, inside) for flag, tap in zip(present, seen, strict=True)]
    return reduce(partial(g.elementwise, "max"), seen)


def average_pool(
    g: Builder, x: Value, size: int, stride: int, padding: tuple[int, int] = (0, 0), count_padding: bool = False
) -> Value:
    total = reduce(Value.__add__, g.split(taps(g, x, size, stride, padding=padding), size))
    if count_padding or not any(padding):
        return total / size
    return total * (g.const(1) / g.reduce_sum(taps(g, ones_along(g, x), size, stride, padding=padding)))


def running_extreme(g: Builder, x: Value, op: str = "max") -> Value:
    """`op` is max or min."""
    best = g.state(op, x.size, x.timeline, initial=x)
    return g.update(best, g.elementwise(op, best, x))


def running_sum(g: Builder, x: Value) -> Value:
    total = g.state("sum", x.size, x.timeline)
    return g.update(total, total + x)


def running_mean(g: Builder, x: Value, mask: Value | None = None) -> Value:
    """Of the steps whose mask is 1. The state is the mean itself, which stays in range however long it runs."""
    if mask is not None and mask.size != 1:
        raise EdgernnError("its mask has more than one value for each step")
    counted = g.const(1) if mask is None else mask
    count = g.state("count", 1, x.timeline, bounds=(0, 32767))
    share = counted / (count + 1)
    g.update(count, count + counted)
    mean = g.state("mean", x.size, x.timeline)
    return g.update(mean, g.mix(g.clip(share, 0, 1), x, mean))


def running(g: Builder, x: Value, kind: str, mask: Value | None = None) -> Value:
    """`kind` is sum, mean, max or min. Only a mean heeds the mask."""
    if kind == "mean":
        return running_mean(g, x, mask)
    return running_sum(g, x) if kind == "sum" else running_extreme(g, x, kind)


def within_groups(g: Builder, x: Value, groups: int, kind: str) -> Value:
    """The sum, mean, max or min of each of `groups` equal runs of one step."""
    if x.size == groups:
        return x
    if kind in ("sum", "mean"):
        return g.reduce_sum(x, groups, groups / x.size if kind == "mean" else 1)
    return g.reduce_max(x, groups) if kind == "max" else -g.reduce_max(-x, groups)
