"""What an ONNX tensor is while its graph is traced: a constant, a `Varying` integer, or a `Tensor` of element ids.

An id says where an element comes from: a node of the draft and a place in its vector, or else a constant's own
bits. It also says which sample of the batch the element belongs to. So every reshape, transpose, slice and
concatenation is the same NumPy call on ids as on constants, and costs nothing on the device.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgernn.errors import EdgernnError
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.ir.schedule import Timeline

# An open length is traced as each of these at once. Whatever differs between the cases depends on the length.
PROBE_LENGTHS = np.array([1_009, 30_011, 250_007, 4_000_037])
CASES = len(PROBE_LENGTHS)
NEEDS_LENGTH = "it needs the length of the sequence, which the file leaves open. Give it with --window"

FLOAT, BOOL, INT = np.dtype(np.float32), np.dtype(bool), np.dtype(np.int64)
ZERO = 0  # the id of the constant 0.0
_SOURCE_SHIFT, _SAMPLE_SHIFT = 32, 50


def ids_of(value: Value) -> Array:
    return ((value.index + 1) << _SOURCE_SHIFT) + np.arange(value.size)


def constant_ids(values: ArrayLike) -> Array:
    return (np.asarray(values, np.float32) + np.float32(0)).view(np.uint32).astype(np.int64)  # the sum clears -0.0


def constants_in(ids: Array) -> Array:
    return np.asarray(ids).astype(np.uint32).view(np.float32)


def sources_in(ids: Any) -> Any:
    """The draft node of each element, or -1 for a constant."""
    return (without_sample(ids) >> _SOURCE_SHIFT) - 1


def places_in(ids: Array) -> Array:
    return ids & (1 << _SOURCE_SHIFT) - 1


def samples_in(ids: Array) -> Array:
    """Samples count from 1. An element that all of them share has 0."""
    return ids >> _SAMPLE_SHIFT


def without_sample(ids: Any) -> Any:
    return ids & (1 << _SAMPLE_SHIFT) - 1


def in_sample(ids: Array, samples: Array) -> Array:
    return ids | samples << _SAMPLE_SHIFT


def is_uniform(array: Array, axis: int) -> bool:
    return bool((array == array.take([0], axis)).all())


@dataclass(frozen=True)
class Time:
    """Where a tensor has its steps. Its ids describe one step."""

    axis: int
    timeline: Timeline
    lengths: tuple[int, ...]  # in each case
    # A reshape can merge time with other axes. The ids then have `outer * inner` entries along this axis,
    # and the tensor itself has `outer * steps * inner`.
    outer: int = 1
    padding: tuple[int, int] = (0, 0)  # steps of zeros, left for a convolution to take as its own

    @property
    def steps(self) -> int:
        if len(set(self.lengths)) > 1:
            raise EdgernnError(NEEDS_LENGTH)
        return self.lengths[0]

    @property
    def is_open(self) -> bool:
        return len(set(self.lengths)) > 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor that depends on the model's inputs."""

    ids: Array
    time: Time | None = None
    dtype: np.dtype = FLOAT

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    def time_on(self, axis: int) -> Time | None:
        """Its time, if that axis is time and nothing else."""
        time = self.time
        return time if time and time.axis == axis and self.ids.shape[axis] == 1 and not any(time.padding) else None


@dataclass(frozen=True, eq=False)
class Varying:
    """Shape arithmetic on an open length, or a loop's counter, with its value in each case."""

    cases: Array
    counts: bool = False  # it comes from a loop's counter, so equal cases do not make it a constant

    @property
    def ndim(self) -> int:
        return self.cases.ndim - 1

    @property
    def dtype(self) -> np.dtype:
        return self.cases.dtype


Traced = Array | Varying | Tensor


def varying(cases: Array, counts: bool = False) -> Array | Varying:
    return Varying(cases, counts) if counts or not is_uniform(cases, 0) else np.asarray(cases[0])


def constant(x: Any, what: str) -> Array:
    """An input or an attribute that must be known at export."""
    if isinstance(x, Varying):
        raise EdgernnError(f"its {what} changes from step to step" if x.counts else NEEDS_LENGTH)
    if isinstance(x, Tensor):
        raise EdgernnError(f"its {what} must be constant, but depends on the model's input")
    if x is None:
        raise EdgernnError(f"it has no {what}")
    return np.asarray(x)


def integers(x: Any, what: str) -> list[int]:
    return [int(each) for each in constant(x, what).reshape(-1)]


def cases_of(x: Any, what: str) -> Array:
    if isinstance(x, Varying):
        return x.cases
    return np.broadcast_to(known := constant(x, what), (CASES, *known.shape))


def in_every_case(cases: ArrayLike) -> Any:
    """The one value that does not depend on the length."""
    return constant(varying(np.asarray(cases)), "").tolist()


def tensor_of(x: Traced) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(constant_ids(constant(x, "input")), dtype=x.dtype)


def elements_of(x: Traced) -> Array:
    return x.ids if isinstance(x, Tensor) else constant(x, "input")


def time_of(x: Traced) -> Time | None:
    return x.time if isinstance(x, Tensor) else None


def shapes_of(x: Traced) -> Array:
    """`[case, axis]`."""
    shapes = np.tile(np.array(elements_of(x).shape, np.int64), (CASES, 1))
    if time := time_of(x):
        shapes[:, time.axis] *= np.array(time.lengths) + sum(time.padding)
    return shapes


def spans_all(lengths: Traced, x: Traced, axis: int) -> bool:
    """Whether each sample's length is known to be that of the whole axis."""
    return not isinstance(lengths, Tensor) and bool(
        np.equal(cases_of(lengths, "length").T, shapes_of(x)[:, axis]).all()
    )


def moved(x: Any, move: Callable[[Array], Array], **time_changes: Any) -> Any:
    """Rearrange a constant, or one step of a tensor."""
    if not isinstance(x, Tensor):
        return np.asarray(move(constant(x, "input")))
    return Tensor(np.asarray(move(x.ids)), x.time and replace(x.time, **time_changes), x.dtype)


def transposed(x: Any, order: list[int]) -> Any:
    time = time_of(x)
    return moved(x, lambda array: array.transpose(order), axis=time and order.index(time.axis))


def axis_in(x: Traced, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise EdgernnError(f"it names axis {axis} of a tensor that has {x.ndim}")
    return int(axis % x.ndim)
