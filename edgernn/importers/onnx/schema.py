"""ONNX's protobuf messages, and the numbers in a tensor."""

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array


def _messages() -> Any:
    """Only this module of the onnx package: importing all of it takes longer than `inspect` may."""
    package = importlib.util.find_spec("onnx")
    assert package and package.origin
    spec = importlib.util.spec_from_file_location("onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


proto = _messages()

# By element type: how `raw_data` holds it, and the field that holds it otherwise.
_STORAGE = {
    "FLOAT": ("<f4", "float_data"),
    "DOUBLE": ("<f8", "double_data"),
    "FLOAT16": ("<u2", "int32_data"),  # these two as their bits
    "BFLOAT16": ("<u2", "int32_data"),
    "BOOL": ("?", "int32_data"),
    "INT8": ("i1", "int32_data"),
    "INT16": ("<i2", "int32_data"),
    "INT32": ("<i4", "int32_data"),
    "INT64": ("<i8", "int64_data"),
    "UINT8": ("u1", "int32_data"),
    "UINT16": ("<u2", "int32_data"),
    "UINT32": ("<u4", "uint64_data"),
    "UINT64": ("<u8", "uint64_data"),
}
_TYPE_NAMES = {number: name for name, number in proto.TensorProto.DataType.items()}


def _type_name(element_type: int) -> str:
    if (name := _TYPE_NAMES.get(element_type, str(element_type))) not in _STORAGE:
        raise EdgernnError(f"it has values of type {name}, which are not plain numbers")
    return str(name)


def stored_dtype(element_type: int) -> np.dtype:
    return np.dtype(_STORAGE[_type_name(element_type)][0])


def dtype_of(element_type: int) -> np.dtype:
    """Every kind of float is computed in 32 bits."""
    is_float = _type_name(element_type) in ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16")
    return np.dtype(np.float32) if is_float else stored_dtype(element_type)


def values_of(tensor: Any, raw: bytes | None) -> Array:
    """Raises `ValueError` if they do not fill its shape."""
    name = _type_name(tensor.data_type)
    dtype, field = _STORAGE[name]
    values = np.array(getattr(tensor, field)).astype(dtype) if raw is None else np.frombuffer(raw, dtype)
    if name == "FLOAT16":
        values = values.view("<f2")
    elif name == "BFLOAT16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    with np.errstate(all="ignore"):
        return values.astype(dtype_of(tensor.data_type), copy=False).reshape(tuple(tensor.dims))
