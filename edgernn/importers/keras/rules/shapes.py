"""Layers and operations that only move elements."""

from functools import reduce
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import concatenate, reshape, take
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import rule
from edgernn.importers.keras.tensor import Tensor, changed, checked
from edgernn.ir.schedule import Timeline


@rule("Flatten")
def flatten(call: Call, x: Tensor, data_format: str | None = None) -> Tensor:
    return reshape(x.moved(0, x.rank - 1) if data_format == "channels_first" else x, [-1])


@rule("Reshape")
def reshape_layer(call: Call, x: Tensor, target_shape: list[int]) -> Tensor:
    return reshape(x, target_shape)


@rule("ops.Reshape", "tf.reshape")
def reshape_operation(call: Call, x: Tensor, newshape: Any = None, shape: Any = None) -> Tensor:
    batch, *target = newshape or shape
    if batch not in (-1, None) or not all(isinstance(size, int) and size > 0 for size in target):
        raise EdgernnError("its first size must be -1, for the batch, and the others constants")
    return reshape(x, target)


@rule("Permute")
def permute(call: Call, x: Tensor, dims: list[int]) -> Tensor:
    return x.transposed([x.axis(axis) for axis in dims])


@rule("ops.Transpose", "tf.compat.v1.transpose", "tf.transpose", only={"conjugate": False})
def transpose(call: Call, x: Tensor, axes: Any = None, perm: Any = None) -> Tensor:
    order = axes or perm or [-1]
    if order[0] != 0:
        raise EdgernnError("it moves the batch axis")
    return permute(call, x, order[1:])


@rule("ops.Swapaxes")
def swap_axes(call: Call, x: Tensor, axis1: int, axis2: int) -> Tensor:
    swaps = {x.axis(axis1): x.axis(axis2), x.axis(axis2): x.axis(axis1)}
    return x.transposed([swaps.get(axis, axis) for axis in range(x.rank)])


@rule("ops.ExpandDims", "tf.expand_dims")
def expand_dims(call: Call, x: Tensor, axis: int) -> Tensor:
    return x.expanded(x.axis(axis, added=1))


@rule("ops.Squeeze", "tf.compat.v1.squeeze", "tf.squeeze")
def squeeze(call: Call, x: Tensor, axis: Any = None) -> Tensor:
    return reduce(Tensor.squeezed, x.axes(axis)[::-1], x)


@rule("ops.BroadcastTo")
def broadcast_to(call: Call, x: Tensor, shape: list[int | None]) -> Tensor:
    x = x.static() if x.time is not None and x.shape[x.time] == 1 != shape[1:][x.time] else x
    return x.broadcast_to(tuple(shape[1:]))


@rule("RepeatVector")
def repeat_vector(call: Call, x: Tensor, n: int) -> Tensor:
    row = x.static().expanded(0)
    return (
        row.broadcast_to((n, *row.shape[1:])) if row.is_one_step else Tensor(x.scope, row.value, (n, *row.shape[1:]), 0)
    )


@rule("ops.Repeat", "tf.repeat")
def repeat(call: Call, x: Tensor, repeats: int, axis: int | None = None) -> Tensor:
    (along,) = x.axes(axis)
    x = x.sized() if along == x.time else x
    shape = checked(changed(x.shape, along, x.shape[along] * repeats))
    if x.shape[along] == 1 and x.time in (None, along) and not x.is_one_step:
        return Tensor(x.scope, x.static().value, shape, along)
    return take(x, along, np.arange(shape[along]) // repeats)


@rule("UpSampling1D")
def up_sample(call: Call, x: Tensor, size: int) -> Tensor:
    return repeat(call, x, size, 1)


def _both_ends(amounts: int | list[int]) -> tuple[int, int]:
    start, end = amounts if isinstance(amounts, list) else (amounts, amounts)
    checked([start + 1, 1]), checked([end + 1, 1])
    return start, end


@rule("Cropping1D")
def crop(call: Call, x: Tensor, cropping: int | list[int]) -> Tensor:
    start, end = _both_ends(cropping)
    return take(x, 0, slice(start, -end or None))


@rule("ZeroPadding1D", only={"data_format": "channels_last"})
def pad(call: Call, x: Tensor, padding: int | list[int]) -> Tensor:
    before, after = _both_ends(padding)
    x = x.along(0).sized()
    shape = checked((before + x.shape[0] + after, *x.shape[1:]))
    return x.holding(call.g.ahead(x.value, -before, Timeline("", count=shape[0])), shape)


@rule("ops.GetItem", "tf.__operators__.getitem", only={"var": None})
def get_item(call: Call, x: Tensor, key: Any = None, slice_spec: Any = None) -> Tensor:
    keys = slice_spec if key is None else key
    keys = list(keys) if isinstance(keys, list) else [keys]
    if ... in keys:
        at, named = keys.index(...), sum(entry not in (None, ...) for entry in keys)
        keys[at : at + 1] = [slice(None)] * (x.rank + 1 - named)
    if keys[0] != slice(None):
        raise EdgernnError("it picks among the samples of a batch")
    axis, x = 0, x.masked(None)
    for entry in keys[1:]:
        parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry,)
        if not all(part is None or type(part) is int for part in parts):
            raise EdgernnError("only constant whole numbers and slices can index a tensor")
        x = x.expanded(axis) if entry is None else take(x, axis, entry)
        axis += not isinstance(entry, int)
    return x


@rule("ops.Flip", "tf.reverse")
def flip(call: Call, x: Tensor, axis: Any = None) -> Tensor:
    return reduce(lambda y, along: take(y, along, slice(None, None, -1)), x.axes(axis), x)


@rule("ops.Split", "tf.split", only={"num": None})
def split(
    call: Call, x: Tensor, indices_or_sections: Any = None, num_or_size_splits: Any = None, axis: int = 0
) -> list[Tensor]:
    along = x.axis(axis)
    x = x.sized() if along == x.time else x
    size, parts = x.shape[along], indices_or_sections or num_or_size_splits
    if isinstance(parts, int):
        cuts = list(range(size // parts, size, size // parts))
    elif indices_or_sections:
        cuts = parts
    else:
        cuts = np.cumsum([size - sum(parts) - 1 if part == -1 else part for part in parts[:-1]]).tolist()
    return [take(x, along, slice(start, stop)) for start, stop in zip([0, *cuts], [*cuts, size], strict=True)]


@rule("ops.Concatenate", "tf.concat")
def concatenate_operation(call: Call, xs: list[Tensor], axis: int = 0) -> Tensor:
    return concatenate(xs, xs[0].axis(axis))


@rule("ops.Stack", "tf.stack")
def stack(call: Call, xs: list[Tensor], axis: int = 0) -> Tensor:
    along = xs[0].axis(axis, added=1)
    return concatenate([x.expanded(along) for x in xs], along)
