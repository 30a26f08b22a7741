"""Constants, shapes, and the operators that rearrange a whole tensor."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.schema import dtype_of
from edgernn.importers.onnx.tensors import (
    CASES,
    FLOAT,
    INT,
    NEEDS_LENGTH,
    Tensor,
    Traced,
    Varying,
    axis_in,
    cases_of,
    constant,
    constant_ids,
    elements_of,
    ids_of,
    in_every_case,
    integers,
    is_uniform,
    moved,
    shapes_of,
    tensor_of,
    time_of,
    transposed,
    varying,
)
from edgernn.importers.onnx.trace import Trace
from edgernn.importers.onnx.walk import operator


@operator("Constant")
def constant_node(
    t: Trace,
    *,
    value: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Traced:
    forms = ((value, None), (value_int, INT), (value_ints, INT), (value_float, FLOAT), (value_floats, FLOAT))
    (known,) = (np.asarray(given, dtype) for given, dtype in forms if given is not None)
    if known.dtype.kind not in "fiub":
        raise EdgernnError("its value is not numeric")
    return known


@operator("Identity")
def identity(t: Trace, x: Traced) -> Traced:
    return x


@operator("Dropout")
def dropout(t: Trace, x: Traced, ratio: Any = None, training: Any = None, *, seed: int = 0) -> Any:
    if training is not None and constant(training, "mode"):
        raise EdgernnError("it drops values at random. Export the model in evaluation mode")
    return [x, expand(t, np.array(True), varying(shapes_of(x)))]


def _converted(t: Trace, x: Traced, dtype: np.dtype) -> Traced:
    if not isinstance(x, Tensor):
        return constant(x, "input").astype(dtype, copy=False)
    if dtype.kind == "b" and x.dtype.kind != "b":
        return t.elementwise(lambda value: t.g.differs(value, 0), x, dtype=dtype)
    if dtype.kind in "iu" and x.dtype.kind == "f":
        if not t.tokens.cover(x.ids):
            raise EdgernnError("it cuts the fraction off computed values")
        return t.elementwise(lambda table: t.g.const(np.trunc(t.g.node(table)["value"])), x, dtype=dtype)
    return replace(x, dtype=dtype)


@operator("Cast")
def cast(t: Trace, x: Traced, *, to: int, saturate: int = 1, round_mode: str = "up") -> Traced:
    """The last two attributes concern only 8-bit floats, which are refused."""
    return _converted(t, x, dtype_of(to))


@operator("CastLike")
def cast_like(t: Trace, x: Traced, like: Traced, *, saturate: int = 1, round_mode: str = "up") -> Traced:
    return Varying(x.cases.astype(like.dtype), x.counts) if isinstance(x, Varying) else _converted(t, x, like.dtype)


@operator("Shape")
def shape_of(t: Trace, x: Traced, *, start: int = 0, end: int | None = None) -> Traced:
    return varying(shapes_of(x)[:, start:end])


@operator("Size")
def size_of(t: Trace, x: Traced) -> Traced:
    return varying(shapes_of(x).prod(axis=1))


@operator("Range", takes_lengths=True)
def count_up(t: Trace, start: Traced, limit: Traced, delta: Traced) -> Traced:
    first, step = constant(start, "start").item(), constant(delta, "step").item()
    if isinstance(limit, Varying) and not limit.counts and (first, step) == (0, 1):
        time = t.time.of_length(0, limit.cases.reshape(CASES))
        return Tensor(ids_of(t.g.step_number(time.timeline)), time, start.dtype)
    (count,) = t.budget.allow([max(math.ceil((constant(limit, "limit").item() - first) / step), 0)])
    return (first + step * np.arange(count)).astype(start.dtype)


@operator("Reshape")
def reshape(t: Trace, x: Traced, shape: Traced, *, allowzero: int = 0) -> Any:
    def resolved(asked: list[int], own: list[int]) -> list[int]:
        sizes = [own[axis] if size == 0 and not allowzero else size for axis, size in enumerate(asked)]
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = math.prod(own) // -math.prod(sizes)
        if min(sizes, default=0) < 0 or math.prod(sizes) != math.prod(own):
            is_open = not is_uniform(shapes_of(x), 0)
            raise EdgernnError(NEEDS_LENGTH if is_open else f"it reshapes {own} to {asked}")
        return sizes

    return t.time.reshape(x, list(map(resolved, cases_of(shape, "shape").tolist(), shapes_of(x).tolist())))


@operator("Flatten")
def flatten(t: Trace, x: Traced, *, axis: int = 1) -> Any:
    return t.time.reshape(x, [[math.prod(own[:axis]), math.prod(own[axis:])] for own in shapes_of(x).tolist()])


@operator("Squeeze")
def squeeze(t: Trace, x: Traced, axes: Any = None) -> Any:
    shapes = shapes_of(x)
    ones = np.flatnonzero((shapes == 1).all(axis=0)).tolist()
    chosen = ones if axes is None else [axis_in(x, axis) for axis in integers(axes, "axes")]
    if not set(chosen) <= set(ones):
        raise EdgernnError("it removes an axis whose size is not 1")
    return t.time.reshape(x, np.delete(shapes, chosen, axis=1).tolist())


@operator("Unsqueeze")
def unsqueeze(t: Trace, x: Traced, axes: Any) -> Any:
    chosen = integers(axes, "axes")
    rank = x.ndim + len(chosen)
    kept = np.delete(np.arange(rank), chosen)
    time = time_of(x)
    return moved(x, lambda array: np.expand_dims(array, tuple(chosen)), axis=time and int(kept[time.axis]))


@operator("Transpose")
def transpose(t: Trace, x: Traced, *, perm: list[int] | None = None) -> Any:
    return transposed(x, [axis_in(x, axis) for axis in (range(x.ndim)[::-1] if perm is None else perm)])


@operator("Expand", takes_lengths=True)
def expand(t: Trace, x: Traced, shape: Traced) -> Any:
    if isinstance(x, Varying):
        sizes = t.budget.allow(np.broadcast_shapes(x.cases.shape[1:], tuple(integers(shape, "shape"))))
        return Varying(np.stack([np.broadcast_to(case, sizes) for case in x.cases]), x.counts)
    asked = cases_of(shape, "shape").reshape(CASES, -1)
    x = unsqueeze(t, x, range(asked.shape[1] - x.ndim))
    own = shapes_of(x)
    asked = np.pad(asked, [(0, 0), (x.ndim - asked.shape[1], 0)], constant_values=1)
    if ((own != asked) & (own != 1) & (asked != 1)).any():
        raise EdgernnError(f"it cannot expand {own[0].tolist()} to {asked[0].tolist()}")
    wanted = np.where(own == 1, asked, own)
    open_axes = np.flatnonzero((wanted != wanted[0]).any(axis=0))
    if not time_of(x) and len(open_axes):
        x = replace(tensor_of(x), time=t.time.of_length(int(open_axes[0]), wanted[:, open_axes[0]]))
    if time := time_of(x):
        wanted[:, time.axis] = elements_of(x).shape[time.axis]
    return moved(x, lambda array: np.broadcast_to(array, t.budget.allow(in_every_case(wanted))))


@operator("ConstantOfShape", takes_lengths=True)
def constant_of_shape(t: Trace, shape: Traced, *, value: Any = None) -> Any:
    return expand(t, np.zeros((), FLOAT) if value is None else constant(value, "value").reshape(()), shape)


@operator("Tile", takes_lengths=True)
def tile(t: Trace, x: Traced, repeats: Traced) -> Any:
    counts = cases_of(repeats, "repeats")
    if counts.shape != (CASES, x.ndim):
        raise EdgernnError("it needs one count for each axis")
    single = (shapes_of(x) == 1).all(axis=0)
    x, counts = expand(t, x, varying(np.where(single, counts, 1))), in_every_case(np.where(single, 1, counts))
    x = t.time.within_step(x, [axis for axis, count in enumerate(counts) if count != 1])
    t.budget.allow(size * count for size, count in zip(elements_of(x).shape, counts, strict=True))
    return moved(x, lambda array: np.tile(array, counts))


@operator("Concat")
def concat(t: Trace, *parts: Traced, axis: int) -> Traced:
    axis, time = axis_in(parts[0], axis), None
    if len(parts) == 1:
        return parts[0]
    if len({part.ndim for part in parts}) > 1:
        raise EdgernnError("its inputs differ in rank")
    if traced := any(isinstance(part, Tensor) for part in parts):
        arrays, time = t.time.align([t.time.within_step(part, [axis]) for part in parts])
    else:
        arrays = [constant(part, "input") for part in parts]
    t.budget.allow([sum(array.size for array in arrays)])
    if time:
        width = max(array.shape[time.axis] for array in arrays)
        arrays = [array.repeat(width // array.shape[time.axis], time.axis) for array in arrays]
    joined = np.concatenate(arrays, axis)
    return t.roller.as_sequence(Tensor(joined, time, parts[0].dtype), axis) if traced else joined


@operator("Pad")
def pad(t: Trace, x: Traced, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise EdgernnError(f'its mode "{mode}" is not supported')
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else integers(axes, "axes")] = np.reshape(integers(pads, "pads"), (2, -1)).T
    if (widths < 0).any():
        raise EdgernnError("its padding is negative")
    fill = np.zeros((), x.dtype) if value is None else constant(value, "value").reshape(())
    x = t.time.within_step(x)
    if isinstance(x, Tensor) and x.time and x.time_on(x.time.axis) and mode == "constant" and not fill:
        before, after = widths[x.time.axis].tolist()
        widths[x.time.axis] = 0
        x = replace(x, time=replace(x.time, padding=(before, after)))
    else:
        x = t.time.within_step(x, np.flatnonzero(widths.any(axis=1)).tolist())
    sizes = t.budget.allow(size + sum(ends) for size, ends in zip(elements_of(x).shape, widths.tolist(), strict=True))
    if mode == "reflect" and (widths.max(axis=1) >= elements_of(x).shape).any():
        raise EdgernnError(f"it reflects {list(elements_of(x).shape)} values out to {list(sizes)}")
    options: dict[str, Any] = {"mode": mode}
    if mode == "constant":
        options["constant_values"] = constant_ids(fill) if isinstance(x, Tensor) else fill
    return moved(x, lambda array: np.pad(array, widths, **options))
