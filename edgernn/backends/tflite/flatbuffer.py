"""A subgraph as the bytes of a `.tflite` file."""

from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgernn.backends.tflite.subgraph import Operator, Subgraph, Tensor

ALIGNMENT = 16  # LiteRT copies a constant that is less aligned, and TensorFlow Lite Micro reads it where it lies
_SCHEMA_VERSION = 3


class Builtin(NamedTuple):
    options: str | None  # the stem of its table of options in the schema
    version: int  # the first that takes 16-bit or 32-bit integers
    resolver: str  # the stem of its method in tflite::MicroMutableOpResolver


# Every operator that an export may hold.
BUILTINS = {
    "ADD": Builtin("Add", 3, "Add"),
    "BATCH_MATMUL": Builtin("BatchMatMul", 3, "BatchMatMul"),
    "CAST": Builtin(None, 4, "Cast"),
    "CONCATENATION": Builtin("Concatenation", 3, "Concatenation"),
    "DIV": Builtin("Div", 1, "Div"),
    "FULLY_CONNECTED": Builtin("FullyConnected", 7, "FullyConnected"),
    "GATHER": Builtin("Gather", 2, "Gather"),
    "LOGISTIC": Builtin(None, 3, "Logistic"),
    "MAXIMUM": Builtin(None, 4, "Maximum"),
    "MAX_POOL_2D": Builtin("Pool2D", 3, "MaxPool2D"),
    "MINIMUM": Builtin(None, 4, "Minimum"),
    "MUL": Builtin("Mul", 4, "Mul"),
    "QUANTIZE": Builtin(None, 2, "Quantize"),
    "RESHAPE": Builtin(None, 1, "Reshape"),
    "SLICE": Builtin(None, 4, "Slice"),
    "SOFTMAX": Builtin("Softmax", 3, "Softmax"),
    "SPLIT_V": Builtin("SplitV", 2, "SplitV"),
    "SUB": Builtin("Sub", 5, "Sub"),
    "TANH": Builtin(None, 3, "Tanh"),
}


def _table(kind: str, /, **fields: Any) -> Any:
    table = getattr(schema, kind + "T")()
    vars(table).update(fields)
    return table


class _AlignedBuffer(schema.BufferT):
    """The schema asks for this alignment, but its Python classes leave it out."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.data: Any = np.frombuffer(content, np.uint8)

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(ALIGNMENT, len(self.data))
        return int(super().Pack(builder))


def _tensor(tensor: Tensor, name: str, buffers: list[Any]) -> Any:
    table = _table("Tensor", name=name.encode(errors="replace"), shape=list(tensor.shape), hasRank=True)
    table.type = getattr(schema.TensorType, tensor.dtype.name.upper())
    if tensor.data is not None:
        table.buffer = len(buffers)
        buffers.append(_AlignedBuffer(tensor.data.astype(tensor.dtype.newbyteorder("<")).tobytes()))
    if tensor.scale or tensor.row_scales is not None:
        scales = np.array([tensor.scale] if tensor.row_scales is None else tensor.row_scales, np.float32)
        table.quantization = _table("QuantizationParameters", scale=scales, zeroPoint=np.zeros(len(scales), np.int64))
    return table


def _operator(operator: Operator, codes: list[str], places: dict[Tensor, int]) -> Any:
    table = _table("Operator", opcodeIndex=codes.index(operator.code))
    table.inputs, table.outputs = ([places[tensor] for tensor in each] for each in (operator.inputs, operator.outputs))
    if stem := BUILTINS[operator.code].options:
        table.builtinOptionsType = getattr(schema.BuiltinOptions, stem + "Options")
        table.builtinOptions = _table(stem + "Options", **operator.options)
    return table


def _operator_code(code: str) -> Any:
    number = getattr(schema.BuiltinOperator, code)
    return _table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number, version=BUILTINS[code].version)


def serialize(subgraph: Subgraph) -> bytes:
    codes, buffers = subgraph.operator_codes, [_table("Buffer")]
    places = {tensor: place for place, tensor in enumerate(subgraph.tensors)}
    main = _table(
        "SubGraph",
        name="step",
        # Vela tells tensors apart by name.
        tensors=[_tensor(tensor, tensor.name or f"%{place}", buffers) for tensor, place in places.items()],
        inputs=[places[tensor] for tensor in subgraph.inputs],
        outputs=[places[tensor] for tensor in subgraph.outputs],
        operators=[_operator(operator, codes, places) for operator in subgraph.operators],
    )
    model = _table("Model", version=_SCHEMA_VERSION, description="edgernn", subgraphs=[main], buffers=buffers)
    model.operatorCodes = [_operator_code(code) for code in codes]
    builder = flatbuffers.Builder(sum(tensor.bytes + 256 for tensor in places if tensor.data is not None) + 1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
