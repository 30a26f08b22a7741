"""Convolution and pooling along the first axis: over time, or inside TimeDistributed over one step's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import fold, project
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import rule, weights_named
from edgernn.importers.keras.rules.activations import activate
from edgernn.importers.keras.tensor import Tensor, checked
from edgernn.importers.keras.wiring import leaves
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.layers import convolution, pooling, sequences

_LAST = "channels_last"


@dataclass(frozen=True)
class _Filter:
    """A filter that slides along the steps of a tensor, whose channels it has put last."""

    x: Tensor
    size: int
    stride: int
    dilation: int
    padding: tuple[int, int]
    channels_first: bool

    @classmethod
    def over(cls, x: Tensor, size: Any, stride: Any, dilation: Any, padding: str, data_format: str) -> "_Filter":
        if x.rank != 2 or padding not in ("valid", "causal", "same") or data_format not in (_LAST, "channels_first"):
            raise EdgernnError(f"it has {padding!r} padding and {data_format!r} data of the shape {x.shape}")
        x = x if data_format == _LAST else x.transposed([1, 0])
        (size,), (stride,), (dilation,) = (checked(leaves(number)) for number in (size, stride, dilation))
        checked([size, dilation, x.shape[1]])
        x = x if x.is_one_step else x.along(0)
        amounts = ((size - 1) * dilation if padding == "causal" else 0, 0)
        if padding == "same":
            x = x.sized() if stride > 1 and size > 1 else x
            amounts = sequences.same_padding(size, stride, dilation, x.shape[0] or 1)
        return cls(x, size, stride, dilation, amounts, data_format != _LAST)

    def slide(self, over_time: Callable[[Value], Value], at: Callable[[list[Value | None]], Value]) -> Tensor:
        """`over_time` filters a sequence. `at` takes the rows under one position, with None for padding."""
        g, rows, span = self.x.scope.g, self.x.shape[0], (self.size - 1) * self.dilation + 1
        starts = range(-self.padding[0], (rows or 0) + self.padding[1] - span + 1, self.stride)
        if rows and not starts:
            raise EdgernnError(f"its filter spans {span} steps, but its input has {rows}")
        if self.x.is_one_step:
            found = dict(enumerate(g.split(self.x.value, rows)))
            value = g.concat(*(at([*map(found.get, range(start, start + span, self.dilation))]) for start in starts))
            return self.x.holding(value, (len(starts), value.size // len(starts)))
        value = over_time(self.x.value)
        return self.x.holding(value, (rows and len(starts), value.size))

    def convolve(self, kernel: Array, bias: Array | None) -> Tensor:
        """`kernel` is `[taps, channels / groups, outputs]`."""
        g, weights = self.x.scope.g, np.ascontiguousarray(kernel.transpose(2, 0, 1))
        zeros = g.const(np.zeros(self.x.shape[1]))
        return self.slide(
            lambda x: convolution.conv1d(g, x, weights, bias, self.stride, self.dilation, self.padding),
            lambda rows: convolution.apply_kernel(g, g.concat(*(row or zeros for row in rows)), weights, bias),
        )

    def restore(self, y: Tensor) -> Tensor:
        return y.transposed([1, 0]) if self.channels_first else y


@rule("Conv1D", weights=weights_named("kernel", bias="use_bias"))
def conv1d(
    call: Call,
    x: Tensor,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = _LAST,
    dilation_rate: Any = 1,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    sliding = _Filter.over(x, kernel_size, strides, dilation_rate, padding, data_format)
    kernel = call.weight("kernel", sliding.size, sliding.x.shape[1] // groups, filters)
    return activate(call, sliding.restore(sliding.convolve(kernel, call.optional_weight("bias", filters))), activation)


@rule("DepthwiseConv1D", weights=weights_named("depthwise", bias="use_bias"), only={"groups": 1})
@rule("SeparableConv1D", weights=weights_named("depthwise", "pointwise", bias="use_bias"), only={"groups": 1})
def separable_conv1d(
    call: Call,
    x: Tensor,
    kernel_size: Any,
    filters: int | None = None,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = _LAST,
    dilation_rate: Any = 1,
    depth_multiplier: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    sliding = _Filter.over(x, kernel_size, strides, dilation_rate, padding, data_format)
    kernel = call.weight("depthwise", sliding.size, sliding.x.shape[1], depth_multiplier).reshape(sliding.size, 1, -1)
    if "pointwise" in call.layer.weights:
        pointwise = call.weight("pointwise", 1, kernel.shape[2], filters or 0)[0]
        y = project(sliding.convolve(kernel, None), pointwise, call.optional_weight("bias", pointwise.shape[1]))
    else:
        y = sliding.convolve(kernel, call.optional_weight("bias", kernel.shape[2]))
    return activate(call, sliding.restore(y), activation)


@rule("MaxPooling1D", "AveragePooling1D")
def pool(
    call: Call, x: Tensor, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: str = _LAST
) -> Tensor:
    g, is_max = call.g, call.layer.kind == "MaxPooling1D"
    sliding = _Filter.over(x, pool_size, strides or pool_size, 1, padding, data_format)

    def at(rows: list[Value | None]) -> Value:
        present = [row for row in rows if row]
        return (
            reduce(partial(g.elementwise, "max"), present) if is_max else reduce(Value.__add__, present) / len(present)
        )

    over_time = pooling.max_pool if is_max else pooling.average_pool
    return sliding.restore(sliding.slide(lambda x: over_time(g, x, sliding.size, sliding.stride, sliding.padding), at))


@rule("GlobalMaxPooling1D", "GlobalAveragePooling1D")
def global_pool(call: Call, x: Tensor, data_format: str = _LAST, keepdims: bool = False) -> Tensor:
    axis = {_LAST: 0, "channels_first": 1}[data_format]
    if call.layer.kind == "GlobalMaxPooling1D":
        return fold(x, [axis], "max", keepdims)
    if x.mask and axis:
        raise EdgernnError("it has a mask and its channels come first")
    return fold(x, [axis], "mean", keepdims, x.mask)
