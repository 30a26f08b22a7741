"""Layers that merge tensors, and what becomes of their masks."""

from collections.abc import Callable
from functools import partial, reduce

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, concatenate, contract, fold
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import rule
from edgernn.importers.keras.tensor import Tensor
from edgernn.ir.builder import Value
from edgernn.layers.normalization import unit_normalize


def _same_rank(inputs: list[Tensor]) -> list[Tensor]:
    """Unlike NumPy, Keras adds the missing axes after the batch."""
    rank = max(x.rank for x in inputs)
    return [reduce(Tensor.expanded, [0] * (rank - x.rank), x) for x in inputs]


def _fold_all(call: Call, op: str, inputs: list[Tensor]) -> Tensor:
    return combine(lambda *values: reduce(partial(call.g.elementwise, op), values), *_same_rank(inputs))


def _merged_mask(call: Call, inputs: list[Tensor]) -> Tensor | None:
    masks = [x.mask for x in inputs if x.mask]
    if call.release.merges_unite_masks:
        return _fold_all(call, "max", masks) if len(masks) == len(inputs) else None
    return _fold_all(call, "min", masks) if masks else None


def _unless_masked(call: Call, x: Tensor, mask: Tensor | None, otherwise: Tensor | float) -> Tensor:
    if mask is None or not call.release.merges_unite_masks:
        return x
    others = [otherwise] if isinstance(otherwise, Tensor) else []
    flags, x, *others = _same_rank([mask.expanded(mask.rank), x, *others])
    return combine(call.g.select, flags, x, others[0] if others else otherwise)


def _merge_layer(kind: str, op: str, finish: Callable[[Value, int], Value] = lambda y, count: y) -> None:
    @rule(kind)
    def merge(call: Call, inputs: list[Tensor]) -> Tensor:
        y = _fold_all(call, op, inputs)
        return y.holding(finish(y.value, len(inputs))).masked(_merged_mask(call, inputs))


_merge_layer("Add", "add")
_merge_layer("Subtract", "sub")
_merge_layer("Average", "add", Value.__truediv__)


def _visible(inputs: list[Tensor]) -> list[Tensor]:
    """An input that Keras has to give more axes reaches the arithmetic without its mask."""
    return [wide if wide.rank > x.rank else x for x, wide in zip(inputs, _same_rank(inputs), strict=True)]


@rule("Multiply")
def multiply(call: Call, inputs: list[Tensor]) -> Tensor:
    y = _fold_all(call, "mul", [_unless_masked(call, x, x.mask, 1) for x in _visible(inputs)])
    mask = _merged_mask(call, inputs)
    return _unless_masked(call, y, mask, 0).masked(mask)


@rule("Maximum", "Minimum")
def extreme(call: Call, inputs: list[Tensor]) -> Tensor:
    def pair(a: Tensor, b: Tensor) -> Tensor:
        second = _unless_masked(call, b, b.mask, a)
        y = _fold_all(call, call.layer.kind[:3].lower(), [_unless_masked(call, a, a.mask, second), second])
        return y.masked(_merged_mask(call, [a, b]))

    return reduce(pair, _visible(inputs))


@rule("Concatenate")
def concatenate_layer(call: Call, inputs: list[Tensor], axis: int = -1) -> Tensor:
    y, along = concatenate(inputs, inputs[0].axis(axis)), inputs[0].axis(axis)
    if not any(x.mask for x in inputs):
        return y
    last, kind = y.rank - 1, "max" if call.release.merges_unite_masks else "min"
    flags = [
        x.mask.expanded(last) if x.mask else fold(x.holding(call.g.const([1] * x.value.size)), [last], "max", True)
        for x in inputs
    ]
    return y.masked(fold(concatenate(flags, along), [last], kind))


@rule("Dot")
def dot(call: Call, inputs: list[Tensor], axes: int | list[int], normalize: bool = False) -> Tensor:
    if len(inputs) != 2:
        raise EdgernnError(f"it takes two inputs, but is given {len(inputs)}")
    pairs = [(x, x.axis(axis)) for x, axis in zip(inputs, axes if isinstance(axes, list) else [axes] * 2, strict=True)]
    a, b = (x.over([axis], partial(unit_normalize, call.g)) if normalize else x for x, axis in pairs)
    y = contract(a, b, pairs[0][1], pairs[1][1])
    return y if y.rank else y.expanded(0)
