"""Convolution over time."""

from functools import reduce

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.builder import Builder, Value
from edgernn.ir.graph import Array
from edgernn.layers.sequences import taps


def conv1d(
    g: Builder,
    x: Value,
    kernel: Array,
    bias: Array | None = None,
    stride: int = 1,
    dilation: int = 1,
    padding: tuple[int, int] = (0, 0),
) -> Value:
    """`kernel` is `[outputs, taps, channels / groups]`. It streams unless there is padding after the end."""
    return apply_kernel(g, taps(g, x, kernel.shape[1], stride, dilation, padding), kernel, bias)


def apply_kernel(g: Builder, seen: Value, kernel: Array, bias: Array | None = None) -> Value:
    """One position of a convolution, given its taps side by side. The kernel's width gives the number of groups."""
    outputs, size, width = kernel.shape
    groups, spare = divmod(seen.size, size * width)
    if spare or outputs % groups:
        raise EdgernnError(f"its kernel {kernel.shape} does not fit {seen.size // size} channels")
    if groups == 1:
        return g.linear(kernel.reshape(outputs, -1), seen, bias)
    if width == 1:
        channel_of = np.arange(outputs) // (outputs // groups)
        products = (g.gather(tap, channel_of) * kernel[:, index, 0] for index, tap in enumerate(g.split(seen, size)))
        y = reduce(Value.__add__, products)
    else:
        places = np.arange(seen.size).reshape(size, groups, width)
        parts = enumerate(kernel.reshape(groups, outputs // groups, -1))
        y = g.concat(*(g.linear(part, g.gather(seen, places[:, group])) for group, part in parts))
    return y if bias is None else y + bias
