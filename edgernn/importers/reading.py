"""Choosing the reader for a model."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.ir.model import Model

_PYTORCH = "PyTorch files hold code. Write the model with torch.onnx.export, and give the .onnx file"
_WAYS_OUT = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _PYTORCH),
    ".tflite": "Give the Keras or ONNX model that it was converted from",
    ".pb": "Load it in TensorFlow and save it as .keras, or convert it to .onnx",
}


def read_model(
    source: str | PathLike[str] | Any,
    steps: int | None = None,
    width: int | None = None,
    scalars: Mapping[str, float] | None = None,
) -> Model:
    """A `.keras`, `.h5` or `.onnx` file, or a live Keras model. `steps` and `width` fill in sizes it leaves open."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        if not path.exists():
            raise EdgernnError(f"{path} does not exist.")
        if way_out := _WAYS_OUT.get(".pb" if (path / "saved_model.pb").exists() else path.suffix.lower()):
            raise EdgernnError(f"{path} is not a .keras, .h5 or .onnx file.\n{way_out}.")
        if path.suffix.lower() == ".onnx":
            from edgernn.importers.onnx import read_onnx

            return read_onnx(path, steps, width, scalars)
    if scalars:
        raise EdgernnError("--set is for the scalar inputs of an .onnx model.")
    from edgernn.importers.keras import read_keras

    return read_keras(source, steps)
