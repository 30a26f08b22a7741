"""Reading arrays from an HDF5 file that may not be trusted."""

import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import h5py
import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array

MAX_WEIGHTS = 1 << 26
MAX_OBJECTS = 20_000
_MOST_STRINGS = 1_000_000
_HEAP_HEADER = struct.Struct("<H6xQ")
# Any other filter would make HDF5 look for a plug-in to load.
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}


@contextmanager
def _reading() -> Iterator[None]:
    """h5py reports damage through nearly every built-in exception."""
    try:
        yield
    except EdgernnError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError, MemoryError) as error:
        raise EdgernnError(f"its HDF5 data is damaged or cut off ({error})") from error


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_heaps(data: bytes) -> None:
    """HDF5 keeps strings in global heaps, and its library loops for ever on an entry that takes no room."""
    entries = count()
    for heap in re.finditer(rb"GCOL\x01", data):
        place = heap.start() + _HEAP_HEADER.size
        end = min(heap.start() + int.from_bytes(data[place - 8 : place], "little"), len(data))
        while place + _HEAP_HEADER.size <= end:
            number, size = _HEAP_HEADER.unpack_from(data, place)
            room = (_HEAP_HEADER.size + -(-size // 8) * 8 if number else size) % 2**64  # entry 0 is the free space
            if not room or next(entries) > _MOST_STRINGS:
                raise ValueError("a heap of strings has no end")
            place += room


def _strings(attributes: h5py.AttributeManager, name: str) -> list[str]:
    """The library crashes if it reads a string whose type is damaged. Keras writes an empty list as floats."""
    attribute = attributes.get_id(name)
    if not math.prod(attribute.shape):
        return []
    if attribute.get_type().get_class() != h5py.h5t.STRING or math.prod(attribute.shape) > MAX_OBJECTS:
        raise ValueError(f"{name} is not text")
    return [_text(entry) for entry in np.ravel(np.array(attributes[name], object))]


class Hdf5:
    """Nothing outside the file is opened, and no more than `MAX_WEIGHTS` numbers are read in all."""

    def __init__(self, data: bytes) -> None:
        self.paths: set[str] = set()
        self.numbers_read = 0
        with _reading():
            _check_heaps(data)
            self.file = h5py.File(io.BytesIO(data), "r")
            if self.file.id.get_create_plist().get_sizes() != (8, 8):
                raise ValueError("its addresses do not have 64 bits")
            links: list[tuple[bytes, int]] = []

            def note(name: bytes, link: Any) -> bool | None:
                links.append((name, link.type))
                return len(links) > MAX_OBJECTS or None

            if self.file.id.links.visit(note, info=True):
                raise EdgernnError(f"it holds more than {MAX_OBJECTS:,} groups and arrays")
            for name, kind in links:
                if kind != h5py.h5l.TYPE_HARD:
                    raise EdgernnError(f"{_text(name)!r} is an HDF5 link to somewhere else, which Keras never writes")
                self.paths.add(_text(name))

    def close(self) -> None:
        self.file.close()

    def text(self, name: str) -> str | None:
        with _reading():
            return "".join(_strings(self.file.attrs, name)) if name in self.file.attrs else None

    def names(self, group: str, name: str) -> list[str]:
        """Keras splits a list that is too long for one attribute into `name0`, `name1` and so on."""
        with _reading():
            attributes = self.file[group].attrs
            pieces = [name] if name in attributes else [f"{name}{index}" for index in range(len(attributes))]
            return [entry for piece in pieces if piece in attributes for entry in _strings(attributes, piece)]

    def array(self, path: str) -> Array:
        with _reading():
            data = self.file[path] if path in self.paths else None
            if not isinstance(data, h5py.Dataset):
                raise EdgernnError(f"its weights {path!r} are missing")
            layout = data.id.get_create_plist()
            if data.is_virtual or layout.get_external_count():
                raise EdgernnError(f"its weights {path!r} are stored outside the file, which Keras never does")
            if {layout.get_filter(index)[0] for index in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
                raise EdgernnError(f"its weights {path!r} are compressed by an HDF5 plug-in")
            if data.dtype.kind not in "fiu" or data.shape is None:
                raise EdgernnError(f"its weights {path!r} are not plain numbers: save the model in float32")
            self.numbers_read += max(math.prod(data.shape), math.prod(data.chunks or ()))
            if self.numbers_read > MAX_WEIGHTS:
                raise EdgernnError(f"its weights {path!r} {data.shape} take it past the limit of {MAX_WEIGHTS:,}")
            if data.size and not data.id.get_storage_size():
                raise EdgernnError(f"its weights {path!r} are declared, but were never written")
            with np.errstate(all="ignore"):
                return np.asarray(data[()], np.float32)
