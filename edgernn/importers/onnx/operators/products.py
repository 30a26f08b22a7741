"""Matrix products: by weights, or of two computed tensors as in attention."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.draft import is_interleaved
from edgernn.importers.onnx.operators.arithmetic import add, mul
from edgernn.importers.onnx.operators.reductions import reduced
from edgernn.importers.onnx.operators.shapes import squeeze, unsqueeze
from edgernn.importers.onnx.tensors import (
    CASES,
    Tensor,
    Traced,
    constant,
    constants_in,
    ids_of,
    shapes_of,
    sources_in,
    time_of,
    transposed,
)
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import operator
from edgernn.ir.graph import Array


def _swap_last_axes(x: Traced) -> Any:
    return transposed(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _time_from_end(x: Traced) -> int | None:
    time = time_of(x)
    return time.axis - x.ndim if time else None


def _of_two_tensors(t: Trace, a: Tensor, b: Traced) -> Tensor:
    """Each row of `a` against a whole matrix of `b`."""
    b = t.time.within_step(b, [b.ndim - 2, b.ndim - 1])
    (vectors, matrices), time = t.time.align(
        [unsqueeze(t, t.time.within_step(a, [a.ndim - 1]), [-1]), unsqueeze(t, b, [-3])]
    )
    inner, outputs = matrices.shape[-2:]
    lead = t.budget.allow([*np.broadcast_shapes(vectors.shape[:-2], matrices.shape[:-2]), inner * outputs])[:-1]
    parts = [np.broadcast_to(part, lead + part.shape[-2:]).reshape(*lead, -1) for part in (vectors, matrices)]

    def times(row: Array) -> Array:
        vector, matrix = t.g.vector(row[:inner]), row[inner:].reshape(inner, outputs)
        if (sources_in(matrix) < 0).all():
            return ids_of(t.g.linear(constants_in(matrix).T, vector))
        by_rows = not is_interleaved(matrix.ravel()) and bool((np.diff(matrix) == 1).all())
        return ids_of(t.g.matvec(t.g.vector(matrix if by_rows else matrix.T), vector, transposed=by_rows))

    return Tensor(t.rowwise(np.concatenate(parts, axis=-1), lambda rows: np.stack([*map(times, rows)])), time)


@operator("MatMul")
def matmul(t: Trace, a: Traced, b: Traced) -> Any:
    if b.ndim == 1:
        return squeeze(t, matmul(t, a, unsqueeze(t, b, [1])), [-1])
    if a.ndim == 1:
        return squeeze(t, matmul(t, unsqueeze(t, a, [0]), b), [-2])
    a_shapes, b_shapes = shapes_of(a), shapes_of(b)
    summed = [time for x, axis in ((a, -1), (b, -2)) if _time_from_end(x) == axis and (time := time_of(x))]
    if len(summed) == 2 or any(time.is_open for time in summed):  # a running sum over time
        terms = mul(t, unsqueeze(t, a, [-1]), unsqueeze(t, b, [-3]))
        return squeeze(t, reduced(t, terms, [terms.ndim - 2], "sum"), [-2])
    if (a_shapes[:, -1] != b_shapes[:, -2]).any():
        raise EdgernnError(f"it multiplies {a_shapes[0].tolist()} by {b_shapes[0].tolist()}")
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        lead = np.broadcast_shapes(tuple(a_shapes[0, :-2]), tuple(b_shapes[0, :-2]))
        t.budget.spend(int(np.prod(t.budget.allow([*lead, a_shapes[0, -2], b_shapes[0, -1]]))) * a_shapes[0, -1] // 64)
        return constant(a, "input") @ constant(b, "input")
    one_column = isinstance(b, Tensor) and b_shapes[0, -1] == 1 < a_shapes[0, -2]
    if not isinstance(a, Tensor) or (_time_from_end(a) != -2 and (one_column or _time_from_end(b) == -1)):
        if isinstance(a, Tensor):
            return _swap_last_axes(_of_two_tensors(t, _swap_last_axes(b), _swap_last_axes(a)))
        return _swap_last_axes(matmul(t, _swap_last_axes(b), _swap_last_axes(a)))
    if isinstance(b, Tensor) or b.ndim > 2:
        return _of_two_tensors(t, a, b)
    return replace(t.along(a, [a.ndim - 1], t.product(constant(b, "weights").T)), dtype=b.dtype)


@operator("Gemm")
def gemm(
    t: Trace,
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    def scaled(x: Traced, factor: float) -> Any:
        return x if factor == 1 else mul(t, x, np.array(factor, np.float32))

    product = scaled(matmul(t, _swap_last_axes(a) if transA else a, _swap_last_axes(b) if transB else b), alpha)
    return product if c is None else add(t, product, scaled(c, beta))


@operator("Einsum")
def einsum(t: Trace, *operands: Traced, equation: str) -> Any:
    """Of two operands, as one MatMul: `[*shared, own, summed] @ [*shared, summed, own]`."""
    given, _, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    letters = "".join([*terms, result])
    plain = letters.isalpha() and all(len(set(term)) == len(term) for term in (*terms, result))
    if len(operands) != 2 or "->" not in equation or not plain or min(map(letters.count, letters)) < 2:
        raise EdgernnError(f'its equation "{equation}" is not a product of two tensors with every axis named')
    shared = [letter for letter in result if letters.count(letter) == 3]
    summed = [letter for letter in terms[0] if letter not in result]
    own = [[letter for letter in term if letter in result and letter not in shared] for term in terms]
    sizes = {
        letter: size
        for x, term in zip(operands, terms, strict=True)
        for letter, size in zip(term, shapes_of(x).T, strict=True)
    }

    def shaped(x: Traced, groups: list[Any]) -> Any:
        shapes = [
            [math.prod(int(sizes[letter][case]) for letter in group) for group in groups] for case in range(CASES)
        ]
        return t.time.reshape(x, shapes)

    def as_matrices(place: int, rows: list[str], columns: list[str]) -> Any:
        order = [terms[place].index(letter) for letter in shared + rows + columns]
        return shaped(transposed(operands[place], order), [*shared, rows, columns])

    order = shared + own[0] + own[1]
    product = matmul(t, as_matrices(0, own[0], summed), as_matrices(1, summed, own[1]))
    return transposed(shaped(product, order), [order.index(letter) for letter in result])
