"""What a back end is asked to write, and the files that it answers with."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edgernn.ir.model import Model

Files = dict[str, str | bytes]  # by path within the export folder, with forward slashes


@dataclass(frozen=True)
class Plan:
    name: str  # a C identifier and a Python module name, checked by `export`
    source: Model  # float, as imported
    model: Model  # integer: what the C computes
    window: int | None = None  # steps between resets, for a model that was trained on windows
    hop: int | None = None  # steps between the ends of windows; set whenever `window` is
    max_steps: int | None = None  # the longest sequence that a model which cannot stream has room for


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_files(files: Mapping[str, str | bytes], folder: Path) -> None:
    """Into a scratch folder, for a compiler."""
    for relative, content in files.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(as_bytes(content))
