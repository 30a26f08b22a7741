"""The ways to read a graph's inputs. ONNX does not say which axis is the batch and which is time, so each is tried."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.file import Declared, OnnxFile, OnnxNode
from edgernn.importers.onnx.limits import MAX_BATCH
from edgernn.ir.builder import TIME
from edgernn.ir.graph import Array

_PASS_ALONG = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_MOST_LAYOUTS = 24
_MOST_COMBINATIONS = 4096


@dataclass(frozen=True)
class Role:
    """One input's shape, with 1 for its batch and time axes."""

    shape: tuple[int, ...]
    batch: int | None = None
    time: int | None = None
    axis: str = TIME.axis  # inputs that step together have the same


@dataclass(frozen=True)
class Layout:
    """Without `lengths`, no axis is time, and a step is one call of the model."""

    roles: dict[str, Role]
    lengths: dict[str, int | None] = field(default_factory=dict)  # by axis; None where the file leaves it open
    batch: int = 1
    open_batch: bool = False
    one_step: bool = False  # each call is a whole sequence, of length one


def _users(file: OnnxFile, name: str) -> Iterator[OnnxNode]:
    """The nodes that take this tensor's value, however it was reshaped or cast."""
    names = {name}
    for node in file.graph.every_node():
        if node.op in _PASS_ALONG and node.inputs[:1] and node.inputs[0] in names:
            names.update(node.outputs)
        elif not names.isdisjoint(node.inputs):
            yield node


def fixed_inputs(file: OnnxFile, chosen: Mapping[str, float]) -> dict[str, Array]:
    """The scalars that the user has set, and those such as a sample rate that only pick a branch.

    The latter default to the number that they are first compared with.
    """
    scalars = {port.name: port for port in file.graph.inputs if port.dims in ((), (1,))}
    if unknown := chosen.keys() - scalars.keys():
        raise EdgernnError(f'--set names "{min(unknown)}", but its scalar inputs are {list(scalars) or "none"}')
    values: dict[str, Any] = dict(chosen)
    for name, port in scalars.items():
        users = list(_users(file, name)) if port.dtype and port.dtype.kind in "iu" else []
        numbers = [value for node in users for x in node.inputs if (value := file.graph.constant(x)) is not None]
        if numbers and numbers[0].size == 1 and all(node.op == "Equal" for node in users):
            values.setdefault(name, numbers[0].item())
    with np.errstate(all="ignore"):
        return {
            name: np.array(value, ndmin=len(scalars[name].dims or ())).astype(scalars[name].dtype)
            for name, value in values.items()
        }


def with_width(dims: tuple[int | str, ...], width: int) -> tuple[int, ...]:
    """Open sizes are 1, but for the last, which makes up `width` values if it can."""
    sizes = [size if isinstance(size, int) else 1 for size in dims]
    open_axes = [axis for axis, size in enumerate(dims) if isinstance(size, str)]
    if open_axes and width % math.prod(sizes) == 0:
        sizes[open_axes[-1]] = width // math.prod(sizes)
    return tuple(sizes)


def _roles(port: Declared, width: int | None) -> list[Role]:
    """The likeliest first."""
    dims = port.dims or ()
    rank, roles = len(dims), []
    choices = [(0, 1), (1, 0), (0, rank - 1), (0, 2), (None, 0), (0, None), (1, None), (None, None)]
    for batch, time in dict.fromkeys(choices):
        named = [axis for axis in (batch, time) if axis is not None]
        if len(set(named)) < len(named) or not all(0 <= axis < rank for axis in named):
            continue
        if (time is not None and dims[time] == 1) or ((batch, time) == (None, 0) and rank > 2):
            continue
        rest = tuple(1 if axis in named else size for axis, size in enumerate(dims))
        open_sizes = sum(isinstance(size, str) for size in rest)
        if not open_sizes or (open_sizes == 1 and width and time is not None and batch is not None):
            roles.append(Role(with_width(rest, width or 1), batch, time))
    return roles


def _layout(ports: list[Declared], roles: tuple[Role, ...], steps: int | None, together: bool) -> Layout | None:
    batches = {
        port.dims[role.batch] for port, role in zip(ports, roles, strict=True) if port.dims and role.batch is not None
    }
    fixed = {size for size in batches if isinstance(size, int)}
    if len(fixed) > 1 or max(fixed, default=1) > MAX_BATCH:
        return None
    axes: dict[int | str, str] = {}
    named = {}
    for port, role in zip(ports, roles, strict=True):
        if port.dims and role.time is not None:
            length = port.dims[role.time]
            length = length if isinstance(length, int) else steps or ("" if together else length or port.name)
            role = replace(role, axis=axes.setdefault(length, f"{port.name} steps" if axes else TIME.axis))
        named[port.name] = role
    lengths = {axis: length if isinstance(length, int) else None for length, axis in axes.items()}
    return Layout(named, lengths, max(fixed, default=1), open_batch=bool(batches) and not fixed)


def layouts(ports: list[Declared], steps: int | None, width: int | None) -> list[Layout]:
    """The likeliest first. `steps` stands for every length that the file leaves open."""
    most = max(len(port.dims or ()) for port in ports)

    def ranked(port: Declared) -> list[tuple[int, Role]]:
        roles = _roles(port, width)
        if len(port.dims or ()) < most and port.dtype and (port.dtype.kind == "f" or len(port.dims or ()) < 2):
            roles.sort(key=lambda role: role.time is not None)  # it is likelier to describe the whole sequence
        return list(enumerate(roles))[: max(int(_MOST_COMBINATIONS ** (1 / len(ports))), 1)]

    combinations = sorted(itertools.product(*map(ranked, ports)), key=lambda each: sum(rank for rank, _ in each))
    found: list[Layout] = []
    for combination, together in itertools.product(combinations, (False, True)):
        layout = _layout(ports, tuple(role for _, role in combination), steps, together)
        if layout and layout not in found and len(found) < _MOST_LAYOUTS:
            found.append(layout)
    return found
