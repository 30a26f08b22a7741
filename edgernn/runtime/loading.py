"""`edgernn.load`."""

from importlib import import_module
from os import PathLike

from edgernn.errors import EdgernnError
from edgernn.runtime.folder import Export, open_export
from edgernn.runtime.stream import Stream

# Each is a module of this package with an `open_stream`, beside the format whose error was measured for it.
BACKENDS = {"native": "c", "tflite": "tflite", "onnx": "onnx", "reference": "c"}


def open_stream(export: Export, backend: str = "native") -> Stream:
    if backend not in BACKENDS:
        raise EdgernnError(f"there is no back end {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if BACKENDS[backend] not in export.manifest["formats"]:
        usable = [name for name, needed in BACKENDS.items() if needed in export.manifest["formats"]]
        raise EdgernnError(
            f"{export.folder} was exported without the {BACKENDS[backend]} format, which the {backend} back end runs.\n"
            f"Use the back end {' or '.join(usable)}, or export again with that format in --format."
        )
    stream: Stream = import_module(f"edgernn.runtime.{backend}").open_stream(export)
    return stream


def load(folder: str | PathLike[str], backend: str = "native") -> Stream:
    """Open an export as a stream with `step`, `reset`, `run` and `windows`.

    `backend` is "native" (the export's C, built once and cached), "tflite", "onnx" or "reference".
    """
    return open_stream(open_export(folder), backend)
