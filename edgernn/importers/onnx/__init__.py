"""ONNX models, read as data and traced into the graph language.

`file` decodes, `reader` tries the `layouts` of the inputs, `walk` visits the nodes, and `operators` says what each
does to the `tensors` of a `trace`. `rolling` finds the recurrence in steps that were written out one by one.
"""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from edgernn.errors import EdgernnError
from edgernn.importers.onnx import operators
from edgernn.importers.onnx.file import load
from edgernn.importers.onnx.reader import read
from edgernn.importers.onnx.walk import OPERATORS
from edgernn.ir.model import Model

__all__ = ["OPERATORS", "operators", "read_onnx"]


def read_onnx(
    path: str | PathLike[str],
    steps: int | None = None,
    width: int | None = None,
    scalars: Mapping[str, float] | None = None,
) -> Model:
    """Import an `.onnx` file.

    `steps` is the length for operators that need one, where the file leaves it open. `width` is the number of values
    in one step of the data, for a file that leaves that open. `scalars` fixes inputs such as a sample rate.
    """
    try:
        return read(load(Path(path)), steps, width, scalars or {})
    except EdgernnError as error:
        error.args = (f"{path}: {error}",)
        raise
