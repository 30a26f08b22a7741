"""NumPy's operations on tensors, each in the form that streams where there is one."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.tensor import Shape, Tensor, changed, checked
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.layers import activations, pooling, sequences


def aligned(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Tensors of one rank, brought onto one time axis or none. Any other axis that only repeats shrinks to size 1."""

    def broadcasts_over_time(x: Tensor) -> bool:
        return x.time is not None and x.shape[x.time] == 1 and any(other.shape[x.time] != 1 for other in tensors)

    tensors = [x.static() if broadcasts_over_time(x) else x for x in tensors]
    if not (stepping := [x for x in tensors if x.time is not None and not x.is_repeated]):
        return _without_steps(tensors)
    leader = max(stepping, key=lambda x: bool(x.timeline and x.timeline.axis))  # only an input's steps can stream
    axis = leader.time or 0
    lengths = {x.shape[axis] for x in tensors} - {1, None}
    steps = leader.sized().shape[axis] if lengths and leader.shape[axis] is None else leader.shape[axis]
    if lengths - {steps}:
        raise EdgernnError(f"it joins sequences of {steps} and {min(lengths - {steps})} steps")

    def follow(x: Tensor) -> Tensor:
        x = x.one_step() if x.is_repeated else x
        x = x.static() if x.time != axis and x.shape[axis] == 1 else x.along(axis, leader.timeline)
        return Tensor(x.scope, x.value, changed(x.shape, axis, steps), axis)

    return [follow(x) for x in tensors]


def _without_steps(tensors: list[Tensor]) -> list[Tensor]:
    """If they are all the same along an axis, so is whatever is made of them."""
    vectors = [x.one_step() for x in tensors]
    for repeated in tensors:
        if (axis := repeated.time) is not None and all(x.shape[axis] == 1 for x in vectors):
            return [Tensor(x.scope, x.value, changed(x.shape, axis, repeated.shape[axis]), axis) for x in vectors]
    return vectors


def _step_shape(x: Tensor, time: int | None) -> Shape:
    return changed(x.shape if x.time == time else x.sized().shape, time, 1)


def combine(function: Callable[..., Value], *operands: Any) -> Tensor:
    """An elementwise function of tensors and constants, which broadcast as in NumPy."""
    first, *_ = (x for x in operands if isinstance(x, Tensor))

    def as_tensor(x: Any) -> Tensor:
        if isinstance(x, Tensor):
            if x.rank != first.rank:
                raise EdgernnError("its inputs have different ranks, so it would mix the samples of a batch")
            return x
        values = np.array(x, np.float64, ndmin=first.rank + 1)
        if values.ndim > first.rank + 1 or len(values) > 1:
            raise EdgernnError("its constant differs between the samples of a batch")
        return Tensor.constant(first.scope, values[0])

    given = [as_tensor(x) for x in operands]
    tensors = aligned(given)
    time = tensors[0].time
    step = np.broadcast_shapes(*(_step_shape(x, time) for x in given))
    y = function(*(x.value if x.value.size == 1 else x.broadcast_to(step).value for x in tensors))
    y = y if y.size == math.prod(step) else first.scope.g.gather(y, np.zeros(checked(step)))
    return tensors[0].holding(y, step if time is None else changed(step, time, tensors[0].shape[time]))


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    tensors = [x.static() if x.time == axis else x for x in tensors]
    given, tensors = tensors, aligned(tensors)
    time, g = tensors[0].time, tensors[0].scope.g
    tensors = [y.broadcast_to(_step_shape(x, time)) for x, y in zip(given, tensors, strict=True)]
    starts = np.cumsum([0, *(x.value.size for x in tensors)])
    shape = checked(changed(tensors[0].shape, axis, sum(x.shape[axis] for x in tensors)))
    places = [start + np.arange(x.value.size).reshape(x.step_shape) for start, x in zip(starts, tensors, strict=False)]
    joined = g.concat(*(x.value for x in tensors))
    return tensors[0].holding(g.gather(joined, np.concatenate(places, axis)), shape)


def reshape(x: Tensor, target: Sequence[int | None]) -> Tensor:
    """One size may be -1. Time stays time where each new step is made of whole old ones."""
    shape = tuple(-1 if size is None else size for size in target)
    known = math.prod(checked([size for size in shape if size != -1]))
    if (
        x.time is not None
        and (x.time == 0 or x.value.size == 1)
        and shape[:1] in ((-1,), (x.shape[x.time],))
        and math.prod(shape[1:]) == x.value.size
    ):
        return Tensor(x.scope, x.value, (x.shape[x.time], *shape[1:]), 0)
    x, g = x.sized(), x.scope.g
    shape = checked([math.prod(x.shape) // known if size == -1 else size for size in shape])
    if math.prod(shape) != math.prod(x.shape):
        raise EdgernnError(f"it reshapes {x.shape} to {tuple(target)}")
    if x.time == 0 and not x.is_repeated and len(shape) > 1 and x.shape[0] % shape[0] == 0:
        joined = x.shape[0] // shape[0]
        return Tensor(x.scope, sequences.taps(g, x.value, joined, joined), shape, 0)
    return Tensor(x.scope, x.static().value, shape)


def _take_step(x: Tensor, axis: int, index: int) -> Tensor:
    g, steps = x.scope.g, x.shape[axis]
    if steps is not None and not -steps <= index < steps:
        raise EdgernnError(f"it takes step {index} of {steps}")
    if index < 0:
        value = g.last(sequences.crop(g, x.value, 0, -1 - index))
    else:
        value = sequences.first_step(g, g.sample(x.value, index))
    return Tensor(x.scope, value, changed(x.shape, axis))


def _take_steps(x: Tensor, axis: int, index: slice) -> Tensor | None:
    """Slice the time axis without gathering all of it, if that can be done."""
    g, start, stride = x.scope.g, index.start or 0, index.step or 1
    if stride < 0:
        return x.holding(g.reverse(x.value)) if index == slice(None, None, -1) else None
    if start < 0 and index == slice(start, None) and x.shape[axis] is None:
        value = sequences.collect(g, g.sample(x.value, -1 - start), -start)
        return Tensor(x.scope, value, (-start, *changed(x.shape, axis))).moved(0, axis)
    end = -(index.stop or 0)
    if start < 0 or (index.stop is not None and index.stop >= 0):
        x = x.sized()
        start, stop, _ = index.indices(x.shape[axis])
        end = x.shape[axis] - stop
    shape = checked(changed(x.shape, axis, x.shape[axis] and len(range(x.shape[axis])[index])))
    return x.holding(g.sample(sequences.crop(g, x.value, start, end), 0, stride), shape)


def take(x: Tensor, axis: int, index: int | slice | Array) -> Tensor:
    """`x[..., index]` on one axis."""
    if isinstance(index, slice) and index == slice(None):
        return x.holding(x.value)
    if axis == x.time:
        if not x.is_repeated and isinstance(index, int):
            return _take_step(x, axis, index)
        if not x.is_repeated and isinstance(index, slice) and (taken := _take_steps(x, axis, index)):
            return taken
        x = x.static()
    chosen = np.arange(x.shape[axis])[index].reshape(-1)
    checked(changed(x.shape, axis, len(chosen)))
    y = x.rearranged(lambda places: places.take(chosen, axis), x.time)
    return y.squeezed(axis) if isinstance(index, int) else y


def fold(x: Tensor, axes: Sequence[int], kind: str, keepdims: bool = False, mask: Tensor | None = None) -> Tensor:
    """The sum, mean, max or min over some axes. A mean over the first axis can leave out masked steps."""
    g = x.scope.g
    x = x.along(0) if mask else x.static() if x.is_repeated and x.time in axes else x
    if inner := [axis for axis in axes if axis != x.time]:
        x = x.over(inner, lambda value, groups: pooling.within_groups(g, value, groups, kind))
    if x.time in axes:
        keep = mask.along(0, x.timeline).value if mask and kind == "mean" else None
        x = Tensor(x.scope, g.last(pooling.running(g, x.value, kind, keep)), x.step_shape)
    return x if keepdims else reduce(Tensor.squeezed, sorted(axes, reverse=True), x)


def softmax(x: Tensor, axes: Sequence[int], mask: Tensor | None = None) -> Tensor:
    """The mask has the shape of `x`."""
    g = x.scope.g
    if mask:
        x, mask = (x.static(), mask.static()) if x.time in axes else aligned([x, mask])
        flags = mask.transposed([*(axis for axis in range(x.rank) if axis not in axes), *axes]).value
        return x.over(axes, lambda value, groups: g.softmax(value, groups, flags))
    if x.time in axes and None in x.shape:
        powers = combine(lambda value, peak: activations.decay(g, value - peak), x, fold(x, axes, "max", True))
        return combine(Value.__truediv__, powers, fold(powers, axes, "sum", True))
    return x.over(axes, g.softmax)


def project(x: Tensor, kernel: Array, bias: Array | None = None) -> Tensor:
    """`x @ kernel + bias`."""
    g = x.scope.g
    x = x.static() if x.time == x.rank - 1 else x
    if x.time is None and not x.is_one_step and math.prod(x.shape[:-1]) > 1:
        x = x.along(int(np.argmax(x.shape[:-1])))  # so that one product serves every row
    weights = np.ascontiguousarray(kernel.T)
    return x.over(
        [x.rank - 1], lambda rows, count: g.concat(*(g.linear(weights, row, bias) for row in g.split(rows, count)))
    )


def _free_size(x: Tensor, axis: int) -> float:
    return math.prod(size or math.inf for size in changed(x.shape, axis))


def contract(a: Tensor, b: Tensor, a_axis: int, b_axis: int) -> Tensor:
    """The sum of products over one axis of each. The result has the other axes of `a`, then those of `b`."""
    if max(a.rank, b.rank) > 2:
        raise EdgernnError("it multiplies tensors of more than three axes")
    if _free_size(b, b_axis) == 1 < _free_size(a, a_axis):
        swapped = contract(b, a, b_axis, a_axis)
        return swapped.transposed(range(swapped.rank)[::-1])
    g, matrix = a.scope.g, b.static()
    vectors = (a.static() if a.time == a_axis else a).moved(a_axis, a.rank - 1)
    if vectors.shape[-1] != matrix.shape[b_axis]:
        raise EdgernnError(f"it multiplies the shapes {a.shape} and {b.shape}")
    rows = g.split(vectors.value, vectors.value.size // vectors.shape[-1])
    products = g.concat(*(g.matvec(matrix.value, row, transposed=b_axis < b.rank - 1) for row in rows))
    shape: Shape = (*vectors.shape[:-1], *changed(matrix.shape, b_axis))
    return vectors.holding(products, shape)
