"""Elementwise arithmetic and logic. A few patterns become one operator, which is more precise on integers."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import SharingBuilder
from edgernn.importers.onnx.tensors import (
    BOOL,
    NEEDS_LENGTH,
    ZERO,
    Tensor,
    Traced,
    Varying,
    cases_of,
    constant,
    time_of,
    varying,
)
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import operator
from edgernn.ir.builder import Operand, Value
from edgernn.ir.graph import Array

MASKED = -1e4  # a score at or below this is a way to say "leave it out of the softmax"


def combine(t: Trace, fold: Callable[..., Any], lower: Callable[..., Any], *inputs: Traced, **options: Any) -> Any:
    """`fold` works on constants, and `lower` on the builder's values."""
    if any(isinstance(x, Tensor) for x in inputs):
        return t.elementwise(partial(lower, t.g), *inputs, **options)
    arrays = [constant(x, "input") for x in inputs]
    t.budget.allow(np.broadcast_shapes(*(array.shape for array in arrays)))
    return np.asarray(fold(*arrays)).astype(options.get("dtype") or arrays[0].dtype)


def _is(operand: Operand, number: float) -> bool:
    return not isinstance(operand, Value) and bool(np.all(np.equal(operand, number)))


def _as_mix(g: SharingBuilder, kept: Operand, rest: Operand) -> Value | None:
    """`share * a + (1 - share) * b`."""
    first, second = g.operands_of(kept, "mul"), g.operands_of(rest, "mul")
    for share, a in (first, first[::-1]) if first and second else ():
        for complement, b in (second, second[::-1]):
            terms = g.operands_of(complement, "sub")
            if terms and g.number_in(terms[0]) == 1 and terms[1].index == share.index:
                return g.mix(share, a, b)
    return None


def _as_step_towards(g: SharingBuilder, b: Operand, step: Operand) -> Value | None:
    """`b + share * (a - b)`."""
    factors = g.operands_of(step, "mul")
    for share, difference in (factors, factors[::-1]) if factors else ():
        terms = g.operands_of(difference, "sub")
        if terms and isinstance(b, Value) and terms[1].index == b.index and g.node(share).op == "sigmoid":
            return g.mix(share, *terms)
    return None


def _add(g: SharingBuilder, a: Any, b: Any) -> Any:
    if not isinstance(a, Value):
        a, b = b, a
    if _is(b, 0):
        return a
    return _as_mix(g, a, b) or _as_mix(g, b, a) or _as_step_towards(g, a, b) or _as_step_towards(g, b, a) or a + b


def _squared(g: SharingBuilder, x: Value) -> Value | None:
    factors = g.operands_of(x, "mul")
    return factors[0] if factors and factors[0].index == factors[1].index else None


def _less_epsilon(g: SharingBuilder, x: Value) -> tuple[Value, float]:
    terms = g.operands_of(x, "add")
    return (terms[0], epsilon) if terms and (epsilon := g.number_in(terms[1])) and epsilon > 0 else (x, 0)


def _over_root_mean_square(g: SharingBuilder, x: Operand, root: Operand) -> Value | None:
    """`x / sqrt(mean(x * x) + epsilon)`, the heart of a layer normalization that was written out."""
    if isinstance(root, Value) and (inside := g.operands_of(root, "function")) and g.node(root)["name"] == "sqrt":
        mean, epsilon = _less_epsilon(g, inside[0])
        squares = g.operands_of(mean, "reduce_sum")
        base = _squared(g, squares[0]) if squares and mean.size == 1 else None
        if base and isinstance(x, Value) and base.index == x.index and math.isclose(g.node(mean)["factor"] * x.size, 1):
            return g.rms_normalize(x, epsilon)
    return None


def _mul(g: SharingBuilder, a: Any, b: Any) -> Any:
    if not isinstance(a, Value):
        a, b = b, a
    for x, factor in ((a, b), (b, a)):
        inverse, *gain = g.operands_of(factor, "mul") or [factor]  # Keras multiplies by its gain first
        quotient = g.operands_of(inverse, "div")
        if quotient and g.number_in(quotient[0]) == 1 and (normal := _over_root_mean_square(g, x, quotient[1])):
            return normal * gain[0] if gain else normal
    return a if _is(b, 1) else a * b


def _div(g: SharingBuilder, a: Any, b: Any) -> Any:
    return _over_root_mean_square(g, a, b) or (a if _is(b, 1) else g.as_value(a) / b)


def square_root(g: SharingBuilder, x: Value) -> Value:
    """A sum of two squares overflows 16 bits long before its root does."""
    total, epsilon = _less_epsilon(g, x)
    sides = [side for term in g.operands_of(total, "add") if (side := _squared(g, term))]
    if len(sides) < 2:
        return g.function("sqrt", x)
    length = g.elementwise("hypot", *sides)
    return g.elementwise("hypot", length, math.sqrt(epsilon)) if epsilon else length


def _pow(g: SharingBuilder, x: Value, exponent: Any) -> Value:
    power = None if isinstance(exponent, Value) or exponent.size > 1 else exponent.item()
    if power is None or not (abs(power) == 0.5 or abs(power) in range(1, 9)):
        raise EdgernnError("its exponent must be one constant: a half, or a whole number up to 8")
    result = square_root(g, x) if abs(power) == 0.5 else reduce(Value.__mul__, [x] * int(abs(power)))
    return result if power > 0 else g.const(1) / result


@operator("Add", "Sum")
def add(t: Trace, *terms: Traced) -> Any:
    return reduce(lambda a, b: combine(t, np.add, _add, a, b), terms)


@operator("Mean")
def mean(t: Trace, *terms: Traced) -> Any:
    return div(t, add(t, *terms), np.array(len(terms), np.float32))


@operator("Sub")
def sub(t: Trace, a: Traced, b: Traced) -> Any:
    return combine(t, np.subtract, lambda g, a, b: a if _is(b, 0) else g.elementwise("sub", a, b), a, b)


@operator("Mul")
def mul(t: Trace, a: Traced, b: Traced) -> Any:
    for x, factor in ((a, b), (b, a)):  # exporters multiply an unused input by zero, to keep it in the graph
        if isinstance(x, Tensor) and not time_of(x) and isinstance(factor, np.ndarray) and not factor.any():
            return mul(t, np.zeros(x.ids.shape, x.dtype), factor)
    return combine(t, np.multiply, _mul, a, b)


@operator("Div")
def div(t: Trace, a: Traced, b: Traced) -> Any:
    if a.dtype.kind != "f" and (isinstance(a, Tensor) or isinstance(b, Tensor)):
        raise EdgernnError("it divides whole numbers that depend on the model's input")
    return combine(t, np.divide, _div, a, b)  # the cast back to integers truncates, as ONNX does


@operator("Mod", takes_lengths=True)
def remainder(t: Trace, a: Traced, b: Traced, *, fmod: int = 0) -> Any:
    return combine(t, np.fmod if fmod else np.mod, np.mod, constant(a, "input"), constant(b, "divisor"))


@operator("Pow")
def power(t: Trace, x: Traced, exponent: Traced) -> Any:
    return combine(t, np.float_power, _pow, x, exponent)


@operator("Max")
def maximum(t: Trace, *terms: Traced) -> Any:
    return reduce(lambda a, b: combine(t, np.maximum, partial(_extreme, op="max"), a, b), terms)


@operator("Min")
def minimum(t: Trace, *terms: Traced) -> Any:
    return reduce(lambda a, b: combine(t, np.minimum, partial(_extreme, op="min"), a, b), terms)


def _extreme(g: SharingBuilder, a: Any, b: Any, op: str) -> Value:
    if not isinstance(a, Value):
        a, b = b, a
    if isinstance(b, Value) or b.size > 1:
        return g.elementwise(op, a, b)
    return g.clip(a, low=b.item()) if op == "max" else g.clip(a, high=b.item())


@operator("Clip")
def clip(t: Trace, x: Traced, min: Any = None, max: Any = None) -> Any:
    def bound(given: Any, default: float) -> float:
        value = default if given is None else constant(given, "bound").item()
        return value if abs(value) < 1e38 else math.copysign(math.inf, value)

    low, high = bound(min, -math.inf), bound(max, math.inf)
    return combine(t, lambda array: np.clip(array, low, high), lambda g, value: g.clip(value, low, high), x)


@operator("Where")
def where(t: Trace, flag: Traced, a: Traced, b: Traced) -> Any:
    if isinstance(flag, np.ndarray) and not (isinstance(a, Tensor) or isinstance(b, Tensor)):
        return combine(t, np.where, np.where, flag, a, b, dtype=a.dtype)
    if isinstance(flag, np.ndarray):
        (chosen, *options), time = t.time.align([flag, a, b])
        if not time or flag.size == 1:
            t.budget.allow(np.broadcast_shapes(chosen.shape, *(option.shape for option in options)))
            return Tensor(np.where(chosen != 0, *options), time, a.dtype)

    def select(flag: Operand, *options: Operand) -> Value:
        if not isinstance(flag, Value) and np.size(flag) == 1 and isinstance(chosen := options[not flag], Value):
            return chosen
        finite = [x if isinstance(x, Value) else np.maximum(x, -1e30) for x in options]
        return t.g.select(t.g.as_value(flag), *finite)

    return t.elementwise(select, flag, a, b, dtype=a.dtype)


def _comparison(name: str, fold: Callable[[Array, Array], Array], lower: Callable[..., Value]) -> None:
    @operator(name, takes_lengths=True)
    def compare(t: Trace, a: Traced, b: Traced) -> Any:
        if not (varied := [x for x in (a, b) if isinstance(x, Varying)]):
            return combine(t, fold, lower, a, b, dtype=BOOL)
        counts = any(x.counts for x in varied)
        # The cases cannot speak for every length, except against the 1, 0 and -1 of shape arithmetic.
        if not counts and any((constant(x, "input") > 1).any() for x in (a, b) if not isinstance(x, Varying)):
            raise EdgernnError(NEEDS_LENGTH)
        pairs = zip(cases_of(a, "input"), cases_of(b, "input"), strict=True)
        return varying(np.stack([combine(t, fold, lower, *pair, dtype=BOOL) for pair in pairs]), counts)


_comparison("Equal", np.equal, lambda g, a, b: 1 - g.differs(a, b))
_comparison("Greater", np.greater, lambda g, a, b: g.elementwise("greater", a, b))
_comparison("Less", np.less, lambda g, a, b: g.elementwise("greater", b, a))
_comparison("GreaterOrEqual", np.greater_equal, lambda g, a, b: 1 - g.elementwise("greater", b, a))
_comparison("LessOrEqual", np.less_equal, lambda g, a, b: 1 - g.elementwise("greater", a, b))


@operator("IsNaN")
def is_nan(t: Trace, x: Traced) -> Any:
    """Integers have no NaN, and calibration refuses a model that yields one."""
    return Tensor(np.full_like(x.ids, ZERO), x.time, BOOL) if isinstance(x, Tensor) else np.isnan(constant(x, "input"))


@operator("Not")
def negation(t: Trace, x: Traced) -> Any:
    return combine(t, np.logical_not, lambda g, value: 1 - value, x)


operator("And")(lambda t, a, b: minimum(t, a, b))
operator("Or")(lambda t, a, b: maximum(t, a, b))
