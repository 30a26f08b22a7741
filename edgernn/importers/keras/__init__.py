"""Keras 2 and Keras 3 models, read as data: neither Keras nor TensorFlow is imported, and no model code runs."""

import os
import tempfile
from pathlib import Path
from typing import Any

from edgernn.errors import EdgernnError, UnsupportedModel
from edgernn.importers.keras.archive import open_saved
from edgernn.importers.keras.call import MALFORMED
from edgernn.importers.keras.config import HOLDS_CODE, parse_model
from edgernn.importers.keras.lowering import lower
from edgernn.importers.keras.weights import attach_weights
from edgernn.ir.model import Model


def read_keras(source: str | os.PathLike[str] | Any, steps: int | None = None) -> Model:
    """Import a `.keras` file, a `.h5` file or a live model.

    `steps` is the length for layers that need one, such as Flatten, where the model was built for any length.
    """
    if isinstance(source, str | os.PathLike):
        return _read(Path(source), str(source), steps)
    with tempfile.TemporaryDirectory() as folder:
        return _read(_save(source, Path(folder) / "model.keras"), f'model "{source.name}"', steps)


def _save(model: Any, path: Path) -> Path:
    if not all(hasattr(model, attribute) for attribute in ("layers", "save", "name", "built")):
        raise EdgernnError(f"expected a path or a Keras model, but found a {type(model).__name__}")
    if not model.built:
        raise EdgernnError(f'model "{model.name}" has no weights yet: give it an Input layer, or train it')
    try:
        model.save(str(path))
    except (NotImplementedError, TypeError) as error:  # how Keras says that it cannot describe a class or a value
        raise UnsupportedModel([f'model "{model.name}" {HOLDS_CODE}']) from error
    return path


def _read(path: Path, label: str, steps: int | None) -> Model:
    try:
        try:
            with open_saved(path) as saved:
                root = parse_model(saved.config)
                attach_weights(root, saved)
            return lower(root, saved.release, saved.card, steps)
        except EdgernnError:
            raise
        except MALFORMED as error:
            raise EdgernnError(f"its description of the model is damaged ({error!r:.200})") from error
    except EdgernnError as error:
        error.args = (f"{label}: {error}",)
        raise
