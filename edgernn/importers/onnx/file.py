"""An `.onnx` file as plain data. Whatever is wrong with the file itself is found here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_NODES, MAX_PORTS
from edgernn.importers.onnx.schema import dtype_of, proto, stored_dtype, values_of
from edgernn.ir.graph import Array

OLDEST_OPSET = 7  # before it, broadcasting had other rules
_STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class Declared:
    """A graph's input or output. A dimension that is left open is its name, which may be empty."""

    name: str
    dtype: np.dtype | None
    dims: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Reference:
    """An attribute that a function takes from the node that calls it."""

    name: str


@dataclass(frozen=True, eq=False)
class OnnxNode:
    name: str
    op: str  # with its domain, unless that is the standard one
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    inputs: list[Declared]
    outputs: list[Declared]
    nodes: list[OnnxNode]
    constants: dict[str, Array] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # of a function's attributes

    def every_node(self) -> Iterator[OnnxNode]:
        for node in self.nodes:
            yield node
            for attr in node.attrs.values():
                if isinstance(attr, OnnxGraph):
                    yield from attr.every_node()

    @cached_property
    def producers(self) -> dict[str, OnnxNode]:
        return {name: node for node in self.nodes for name in node.outputs}

    def constant(self, name: str) -> Array | None:
        """A tensor that the file spells out, as far as can be told without tracing."""
        node = self.producers.get(name)
        if node and node.op in ("Identity", "Cast") and node.inputs:
            node = self.producers.get(name := node.inputs[0])
        found = node.attrs.get("value", node.attrs.get("value_int")) if node and node.op == "Constant" else None
        return self.constants.get(name, np.asarray(found) if isinstance(found, np.ndarray | int) else None)


@dataclass(frozen=True)
class OnnxFile:
    graph: OnnxGraph
    functions: dict[str, OnnxGraph]
    opset: int
    origin: str
    nodes: int
    weights: int


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


def _qualified(domain: str, name: str) -> str:
    return _text(name) if domain in _STANDARD_DOMAINS else f"{_text(domain)}.{_text(name)}"


def _declared(value: Any) -> Declared:
    tensor = value.type.tensor_type
    dims = tuple(dim.dim_value if dim.dim_value > 0 else _text(dim.dim_param) for dim in tensor.shape.dim)
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Declared(_text(value.name), dtype, dims if tensor.HasField("shape") else None)


class _Decoder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nodes = self.weights = self.external_bytes = 0

    def _external(self, tensor: Any) -> bytes:
        place = {entry.key: _text(entry.value) for entry in tensor.external_data}
        location = place.get("location", "")
        path = (self.folder / location).resolve()
        if not path.is_relative_to(self.folder):
            raise EdgernnError(f'its weights are in "{location}", which is outside the model\'s folder')
        if not path.is_file():
            raise EdgernnError(f'its weights are in "{location}", which is missing. Copy that file beside it')
        offset, length = int(place.get("offset", 0)), math.prod(tensor.dims) * stored_dtype(tensor.data_type).itemsize
        if offset < 0 or offset + length > path.stat().st_size or int(place.get("length", length)) != length:
            raise EdgernnError(f'"{location}", which holds its weights, is cut off or belongs to another model')
        self.external_bytes += length
        if self.external_bytes > MAX_FILE_BYTES:
            raise EdgernnError(f"its weights take more than {MAX_FILE_BYTES:,} bytes")
        with path.open("rb") as data:
            data.seek(offset)
            return data.read(length)

    def array(self, tensor: Any) -> Array:
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a negative size")
            inside = tensor.raw_data if tensor.HasField("raw_data") else None
            values = values_of(tensor, self._external(tensor) if tensor.data_location == tensor.EXTERNAL else inside)
        except EdgernnError:
            raise
        except (ValueError, TypeError) as error:
            what = f'tensor "{_text(tensor.name)}" does not hold the {list(tensor.dims)} values that it declares'
            raise EdgernnError(f"it is damaged: {what}") from error
        self.weights += values.size
        return values

    def attribute(self, attr: Any, depth: int) -> Any:
        if attr.ref_attr_name:
            return Reference(_text(attr.ref_attr_name))
        match attr.type:
            case attr.INT | attr.FLOAT:
                return attr.i if attr.type == attr.INT else attr.f
            case attr.INTS | attr.FLOATS:
                return list(attr.ints if attr.type == attr.INTS else attr.floats)
            case attr.STRING:
                return _text(attr.s)
            case attr.STRINGS:
                return [_text(each) for each in attr.strings]
            case attr.TENSOR:
                return self.array(attr.t)
            case attr.GRAPH:
                return self.graph(attr.g, depth + 1)
        raise EdgernnError(f'its attribute "{_text(attr.name)}" is not a number, text, a dense tensor or a graph')

    def node(self, node: Any, depth: int) -> OnnxNode:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise EdgernnError(f"it has more than {MAX_NODES:,} nodes. Export it for a shorter sequence")
        op, outputs = _qualified(node.domain, node.op_type), tuple(map(_text, node.output))
        attrs = {_text(attr.name): self.attribute(attr, depth) for attr in node.attribute}
        return OnnxNode(_text(node.name) or f"{op}_{self.nodes}", op, tuple(map(_text, node.input)), outputs, attrs)

    def graph(self, graph: Any, depth: int = 0) -> OnnxGraph:
        if depth > MAX_NESTING:
            raise EdgernnError(f"its graphs are nested more than {MAX_NESTING} deep")
        if graph.sparse_initializer:
            raise EdgernnError("its weights are stored as sparse tensors. Save them as dense ones")
        constants = {_text(tensor.name): self.array(tensor) for tensor in graph.initializer}
        inputs = [_declared(value) for value in graph.input if _text(value.name) not in constants]
        nodes = [self.node(node, depth) for node in graph.node]
        return OnnxGraph(inputs, [_declared(value) for value in graph.output], nodes, constants)

    def function(self, function: Any) -> OnnxGraph:
        inputs, outputs = ([Declared(_text(x), None, None) for x in side] for side in (function.input, function.output))
        defaults = {_text(attr.name): self.attribute(attr, 1) for attr in function.attribute_proto}
        return OnnxGraph(inputs, outputs, [self.node(node, 1) for node in function.node], defaults=defaults)


def _parse(path: Path) -> Any:
    if not path.is_file():
        raise EdgernnError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EdgernnError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    content = path.read_bytes()
    if not content:
        raise EdgernnError("it is empty")
    if content.startswith(b"version https://git-lfs"):
        raise EdgernnError("it is a Git LFS pointer, not the model. Run `git lfs pull`")
    try:
        return proto.ModelProto.FromString(content)
    except DecodeError as error:
        raise EdgernnError("it is cut off, damaged, nested too deeply, or not an ONNX model") from error


def _check_ports(graph: OnnxGraph) -> None:
    for kind, ports in (("inputs", graph.inputs), ("outputs", graph.outputs)):
        if not 1 <= len(ports) <= MAX_PORTS:
            raise EdgernnError(f"it has {len(ports):,} {kind}, and needs 1 to {MAX_PORTS}")
        if len({port.name for port in ports} - {""}) < len(ports):
            raise EdgernnError(f"it is damaged: its {kind} do not each have a name of their own")
    for port in graph.inputs:
        if port.dtype is None or port.dims is None or len(port.dims) > 8:
            raise EdgernnError(f'its input "{port.name}" is not declared as a tensor of up to 8 axes')


def load(path: Path) -> OnnxFile:
    """Messages leave the file's name to the caller."""
    model = _parse(path)
    opset = max((entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS), default=0)
    if not model.HasField("graph") or not opset:
        raise EdgernnError("it is cut off, or not an ONNX model: it lacks a graph or an operator set")
    if opset < OLDEST_OPSET:
        raise EdgernnError(f"it uses ONNX opset {opset}. Export it again with opset {OLDEST_OPSET} or later")
    decoder = _Decoder(path.parent.resolve())
    graph = decoder.graph(model.graph)
    _check_ports(graph)
    functions = {_qualified(each.domain, each.name): decoder.function(each) for each in model.functions}
    maker = f"{_text(model.producer_name)} {_text(model.producer_version)}".strip()
    origin = f"ONNX opset {opset}" + (f" from {maker}" if maker else "")
    return OnnxFile(graph, functions, opset, origin, decoder.nodes, decoder.weights)
