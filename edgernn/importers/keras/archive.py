"""The two containers: a `.keras` zip of JSON and HDF5, and a `.h5` file with the JSON in an attribute."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgernn.card import CARD_MEMBER, Card
from edgernn.errors import EdgernnError
from edgernn.importers.keras.hdf5 import Hdf5
from edgernn.importers.keras.release import Release

MAX_JSON_BYTES = 128 << 20
MAX_JSON_VALUES = 1 << 22
MAX_WEIGHTS_BYTES = 1 << 30  # with the optimizer's two copies
# Trained weights hardly compress. A small file that swells far beyond this is a zip bomb.
_MOST_COMPRESSION = 20
_NEVER_A_BOMB = 16 << 20
_SAVE_IT = 'save the whole model with model.save("model.keras")'


@dataclass(frozen=True)
class Saved:
    release: Release
    config: Any
    weights: Hdf5
    is_archive: bool
    card: Card


@contextmanager
def open_saved(path: Path) -> Iterator[Saved]:
    """The content decides: Keras 2.12 and older write HDF5 whatever the suffix."""
    if not path.is_file():
        raise EdgernnError(f"it is a folder or a device: {_SAVE_IT}" if path.exists() else "there is no such file")
    try:
        with path.open("rb") as stream:
            start = stream.read(4)
        if not start.startswith((b"PK", b"\x89HDF")):
            raise EdgernnError(f"it is {'neither a .keras nor a .h5 file' if start else 'empty'}: {_SAVE_IT}")
        saved = _read_archive(path) if start.startswith(b"PK") else _read_h5(path)
    except OSError as error:
        raise EdgernnError(f"it cannot be read ({error.strerror or error})") from error
    with closing(saved.weights):
        yield saved


def _without_initializers(entries: dict[str, Any]) -> dict[str, Any]:
    """An Embedding's initializer may spell out its whole table."""
    return {key: value for key, value in entries.items() if not key.endswith("_initializer")}


def _parse_json(text: bytes, what: str) -> Any:
    if len(text) > MAX_JSON_BYTES or sum(map(text.count, b",[{")) > MAX_JSON_VALUES:
        raise EdgernnError(f"its {what} is past the limit of {MAX_JSON_BYTES >> 20} MiB and {MAX_JSON_VALUES:,} values")
    try:
        return json.loads(text, object_hook=_without_initializers if what != CARD_MEMBER else None)
    except (ValueError, RecursionError) as error:
        raise EdgernnError(f"its {what} is damaged or nested too deeply ({error})") from error


def _read_h5(path: Path) -> Saved:
    if path.stat().st_size > MAX_WEIGHTS_BYTES:
        raise EdgernnError(f"it is larger than the limit of {MAX_WEIGHTS_BYTES >> 30} GiB")
    file = Hdf5(path.read_bytes())
    config = file.text("model_config")
    if config is None:
        raise EdgernnError(f"it describes no model, as when it holds only weights: {_SAVE_IT}")
    release = Release.parse(file.text("keras_version") or "1")
    return Saved(release, _parse_json(config.encode(), "model_config"), file, False, Card())


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise EdgernnError(f"it is a zip file without {name}, so not a whole Keras model: {_SAVE_IT}")
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise EdgernnError(f"its {name} is compressed in a way that Keras never uses")
    if entry.file_size > min(limit, _NEVER_A_BOMB + entry.compress_size * _MOST_COMPRESSION):
        raise EdgernnError(f"its {name} would unpack to {entry.file_size:,} bytes, which is past the limit")
    with archive.open(entry) as member:
        return member.read(entry.file_size)  # without a size, all would be inflated before any check


def _read_archive(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:

            def json_of(name: str) -> Any:
                return _parse_json(_member(archive, name, MAX_JSON_BYTES), name)

            config, release = json_of("config.json"), Release.parse(json_of("metadata.json")["keras_version"])
            card = Card.from_json(json_of(CARD_MEMBER)) if CARD_MEMBER in archive.namelist() else Card()
            weights = _member(archive, "model.weights.h5", MAX_WEIGHTS_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise EdgernnError(f"the archive is damaged or cut off ({error})") from error
    return Saved(release, config, Hdf5(weights), True, card)
