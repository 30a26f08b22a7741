"""Arithmetic between layers: `keras.ops` in Keras 3, and TensorFlow's functions in Keras 2."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, contract, fold, project
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import rule
from edgernn.importers.keras.rules.core import differs, note_tokens
from edgernn.importers.keras.tensor import Tensor
from edgernn.ir.builder import Builder, Value
from edgernn.ir.verify import INT32_MAX
from edgernn.layers.activations import absolute


def _unary(function: Callable[[Builder, Value], Value], *kinds: str) -> None:
    rule(*kinds)(lambda call, x: x.holding(function(call.g, x.value)))


def _binary(op: str, *kinds: str) -> None:
    rule(*kinds)(lambda call, x, y: combine(partial(call.g.elementwise, op), x, y))


def _reduction(kind: str, *kinds: str) -> None:
    rule(*kinds, only={"initial": None})(
        lambda call, x, axis=None, keepdims=False: fold(x, x.axes(axis), kind, keepdims)
    )


_unary(lambda g, x: -x, "ops.Negative", "tf.math.negative")
_unary(absolute, "ops.Absolute", "ops.Abs", "tf.math.abs")
_unary(lambda g, x: x * x, "ops.Square", "tf.math.square")
_unary(lambda g, x: g.function("sqrt", x), "ops.Sqrt", "tf.math.sqrt")
_unary(lambda g, x: g.function("log", x), "ops.Log", "tf.math.log")
_unary(lambda g, x: g.function("log", x + 1), "ops.Log1p", "tf.math.log1p")
_binary("add", "ops.Add", "tf.__operators__.add", "tf.math.add")
_binary("sub", "ops.Subtract", "tf.math.subtract")
_binary("mul", "ops.Multiply", "tf.math.multiply")
_binary("max", "ops.Maximum", "tf.math.maximum")
_binary("min", "ops.Minimum", "tf.math.minimum")
_reduction("sum", "ops.Sum", "tf.math.reduce_sum")
_reduction("mean", "ops.Mean", "tf.math.reduce_mean")
_reduction("max", "ops.Max", "ops.Amax", "tf.math.reduce_max")
_reduction("min", "ops.Min", "ops.Amin", "tf.math.reduce_min")


@rule("ops.TrueDivide", "ops.Divide", "tf.math.truediv", "tf.math.divide")
def divide(call: Call, x: Any, y: Any) -> Tensor:
    return combine(Value.__truediv__, x, y) if isinstance(y, Tensor) else combine(Value.__mul__, x, 1 / np.array(y))


@rule("ops.Power", "tf.math.pow")
def square(call: Call, x: Tensor, y: Any = 2) -> Tensor:
    if y != 2:
        raise EdgernnError("the only power that is supported is 2")
    return x.holding(x.value * x.value)


@rule("ops.Clip", "tf.clip_by_value")
def clip(
    call: Call,
    x: Tensor,
    x_min: Any = None,
    x_max: Any = None,
    clip_value_min: Any = -np.inf,
    clip_value_max: Any = np.inf,
) -> Tensor:
    low, high = clip_value_min if x_min is None else x_min, clip_value_max if x_max is None else x_max
    return x.holding(call.g.clip(x.value, low, high))


@rule(
    "ops.Matmul",
    "tf.linalg.matmul",
    only=dict.fromkeys(("adjoint_a", "adjoint_b", "a_is_sparse", "b_is_sparse"), False),
)
def matmul(call: Call, x: Tensor, y: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    if not isinstance(y, Tensor) and np.ndim(y) == 2 and not transpose_a:
        return project(x, np.transpose(y) if transpose_b else np.array(y))
    if (x.rank, y.rank) != (2, 2):
        raise EdgernnError("it multiplies something other than one matrix by another for each sample")
    return contract(x, y, 1 - transpose_a, int(transpose_b))


def _filled(call: Call, x: Tensor, number: float) -> Tensor:
    value = call.g.const(np.full(x.value.size, number))
    return x.holding(call.g.repeat(value, x.timeline) if x.timeline else value)


rule("ops.ZerosLike", "tf.zeros_like")(lambda call, x: _filled(call, x, 0))
rule("ops.OnesLike", "tf.ones_like")(lambda call, x: _filled(call, x, 1))

# Truth values are 0 and 1. Up to 3.15, Keras 3 saves the arithmetic of masks as these operations.


def _truth(call: Call, x: Any) -> Any:
    return differs(call, x, 0) if isinstance(x, Tensor) else np.not_equal(x, 0)


@rule("ops.NotEqual", "tf.math.not_equal", "tf.__operators__.ne")
def not_equal(call: Call, x: Tensor, y: Any = None, other: Any = None) -> Tensor:
    return differs(call, x, other if y is None else y)


@rule("ops.Greater", "tf.math.greater")
def greater(call: Call, x: Any, y: Any) -> Tensor:
    return combine(partial(call.g.elementwise, "greater"), x, y)


@rule("ops.Less", "tf.math.less")
def less(call: Call, x: Any, y: Any) -> Tensor:
    return greater(call, y, x)


@rule("ops.LogicalOr", "ops.LogicalAnd")
def logical(call: Call, x: Any, y: Any) -> Tensor:
    op = "max" if call.layer.kind == "ops.LogicalOr" else "min"
    return combine(partial(call.g.elementwise, op), _truth(call, x), _truth(call, y))


@rule("ops.Any", "ops.All")
def quantifier(call: Call, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return fold(_truth(call, x), x.axes(axis), "max" if call.layer.kind == "ops.Any" else "min", keepdims)


@rule("ops.Where", "tf.where")
def where(call: Call, condition: Tensor, x: Any, y: Any) -> Tensor:
    return combine(call.g.select, condition, x, y)


@rule("ops.Cast", "tf.cast")
def cast(call: Call, x: Tensor, dtype: str) -> Tensor:
    if dtype == "bool":
        return _truth(call, x)
    if "float" not in dtype:
        note_tokens(call, x, INT32_MAX)  # whole numbers can only be looked up
        return x.masked(None)
    call.scope.other_floats |= dtype != "float32"
    # A cast to the type that a tensor has already returns that very tensor, mask and all.
    return x.masked(None) if call.scope.other_floats else x
