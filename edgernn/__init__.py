"""edgernn: recurrent networks as integer C and TFLite that stream one step at a time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgernn.errors import EdgernnError

__version__ = "0.1.0"
__all__ = ["EdgernnError", "bench", "export", "inspect", "load", "train", "tune", "verify"]

# Each verb is imported on first use: `import edgernn` must not pay for TensorFlow, pandas or even NumPy.
_HOMES = {
    "bench": "edgernn.api.benching",
    "export": "edgernn.api.exporting",
    "inspect": "edgernn.api.inspecting",
    "load": "edgernn.runtime.loading",
    "train": "edgernn.training.train",
    "tune": "edgernn.tuning.search",
    "verify": "edgernn.api.verifying",
}

if TYPE_CHECKING:
    from edgernn.api.benching import bench
    from edgernn.api.exporting import export
    from edgernn.api.inspecting import inspect
    from edgernn.api.verifying import verify
    from edgernn.runtime.loading import load
    from edgernn.training.train import train
    from edgernn.tuning.search import tune


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgernn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
