"""NumPy files and arrays in memory. Nothing is ever unpickled, and what is large stays on disk."""

import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.data.recordings import UNLABELLED, Dataset, Recording, class_key, in_blocks, listing, name_classes
from edgernn.errors import EdgernnError

SUFFIXES = (".npz", ".npy")
IN_MEMORY_BYTES = 256 << 20
MAX_COMPRESSION = 200  # sensor data packs some ten times; a member that is large and packs like this is a bomb
LARGE_INPUT_BYTES = 16 << 20  # inputs count as large sooner than labels, which may well pack like a bomb
LENGTHS = "_lengths"  # `x` holds sequences end to end if there is an `x_lengths`
_BAD_HEADER = (OverflowError, SyntaxError, TypeError, tokenize.TokenError)
_DAMAGE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, *_BAD_HEADER)


def holds_arrays(source: Any) -> bool:
    return not isinstance(source, str | Path) or Path(source).suffix.lower() in SUFFIXES


class Arrays(Mapping[str, Any]):
    """The arrays of a file or a dict by name, each read when it is asked for. A lone one is `x`."""

    def __init__(self, source: Any) -> None:
        self.source = str(source) if isinstance(source, str | Path) else "the data"
        self.inputs: Collection[str] = ()  # a model's own, such as `text_lengths`, which then says nothing of `text`
        self._loaded: dict[str, Any] = {}
        if not isinstance(source, str | Path):
            given = source if isinstance(source, Mapping) else {"x": source}
            self._loaded = {str(name): value for name, value in given.items()}
            self._names = list(self._loaded)
        elif not Path(source).is_file():
            raise EdgernnError(f"there is no file {source}.")
        elif Path(source).suffix.lower() == ".npy":
            with self._reading("it"):
                self._loaded["x"] = np.asarray(np.lib.format.open_memmap(source, "r"))
            self._names = ["x"]
        else:
            with self._reading("it"), zipfile.ZipFile(source) as archive:
                self._names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        # `X_train` is the usual spelling elsewhere.
        self._saved_as = {name.lower(): name for name in self._names} | {name: name for name in self._names}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._saved_as

    def __getitem__(self, name: str) -> Any:
        return self._load(name, IN_MEMORY_BYTES)

    def _load(self, name: str, large: int) -> Any:
        name = self._saved_as[name]
        if name not in self._loaded:
            with self._reading(name):
                self._loaded[name] = self._read_member(name + ".npy", large)
        return self._loaded[name]

    def first_of(self, *names: str) -> str:
        for name in names:
            if name in self:
                return name
        raise EdgernnError(f"{self.source} has no array called {names[0]}. It has {listing(self._names) or 'none'}.")

    def numbers(self, name: str) -> np.ndarray | list[np.ndarray]:
        """One array of finite numbers, or a list of them where their lengths differ."""
        value = self._load(name, LARGE_INPUT_BYTES)
        if isinstance(value, list | tuple) and len({len(one) for one in value if hasattr(one, "__len__")}) > 1:
            return [self._checked(one, f"{name}[{index}]") for index, one in enumerate(value)]
        array = self._checked(value, name)
        if name + LENGTHS not in self or name + LENGTHS in self.inputs:
            return array
        lengths = self._checked(self[name + LENGTHS], name + LENGTHS)
        whole = lengths.dtype.kind != "f" and lengths.ndim == 1
        if not whole or lengths.min() < 1 or lengths.sum(dtype=float) != len(array):
            raise EdgernnError(f"{self.source}: {name}{LENGTHS} must add up to the {len(array):,} rows of {name}.")
        return np.split(array, np.cumsum(lengths)[:-1])

    def _checked(self, value: Any, name: str) -> np.ndarray:
        where = f"{self.source}: {name}"
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise EdgernnError(f"{where} has rows of different widths.") from error
        if array.dtype.kind not in "biuf" or array.ndim == 0:
            raise EdgernnError(f"{where} must be an array of real numbers, not {array.dtype} of shape {array.shape}.")
        if array.size == 0:
            raise EdgernnError(f"{where} is empty: its shape is {array.shape}.")
        done = 0
        for block in in_blocks(array) if array.dtype.kind == "f" else ():
            with np.errstate(over="ignore"):
                finite = np.isfinite(block.astype(np.float32, copy=False))
            if not finite.all():
                first, *rest = np.argwhere(~finite)[0].tolist()
                place = [done + first, *rest]
                raise EdgernnError(f"{where}{place} is {array[*place]}, which is not finite. Remove or replace it.")
            done += len(block)
        return array

    def _read_member(self, member: str, large: int) -> np.ndarray:
        with zipfile.ZipFile(self.source) as archive, archive.open(member) as stream:
            info = archive.getinfo(member)
            version = np.lib.format.read_magic(stream)
            read_header = (
                np.lib.format.read_array_header_1_0 if version[0] == 1 else np.lib.format.read_array_header_2_0
            )
            shape, fortran, dtype = read_header(stream)
            if dtype.hasobject:
                raise ValueError("it holds pickled Python objects, which could run code")
            if info.file_size > max(large, MAX_COMPRESSION * info.compress_size):
                raise ValueError(f"it would unpack to {info.file_size:,} bytes, over {MAX_COMPRESSION} times its size")
            if info.file_size <= IN_MEMORY_BYTES:
                return np.frombuffer(stream.read(), dtype).reshape(shape, order="F" if fortran else "C")
            with tempfile.TemporaryFile() as unpacked:
                shutil.copyfileobj(stream, unpacked)
                unpacked.flush()
                return np.asarray(np.memmap(unpacked, dtype, "r", shape=shape, order="F" if fortran else "C"))

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise EdgernnError(
                f"{self.source}: {what} cannot be read as NumPy data ({error}). "
                "Save plain arrays of numbers or strings with numpy.savez or numpy.save."
            ) from error


def read_dataset(arrays: Arrays, name: str, task: str) -> Dataset:
    """The array `name` (such as `x_train`) with its targets (`y_train`) and groups (`groups_train`)."""
    x, suffix = arrays.numbers(name), name.removeprefix("x")
    if task == "forecast" and "y" + suffix not in arrays:
        series = _sequences([x] if isinstance(x, np.ndarray) and x.ndim < 3 else x, arrays, name)
        return Dataset(arrays.source, [Recording(one, one) for one in series])
    target = arrays.first_of("y" + suffix)
    y = arrays[target]
    if task == "tag" and isinstance(x, np.ndarray) and x.ndim < 3 and np.shape(y) == (len(x),):
        x, y = x[None], np.asarray(y)[None]
    sequences = _sequences(x, arrays, name)
    groups = np.ravel(arrays["groups" + suffix]).astype(str) if "groups" + suffix in arrays else [None] * len(x)
    for other, values in ((target, y), ("groups" + suffix, groups)):
        if (count := len(values) if isinstance(values, list | tuple) else len(np.atleast_1d(values))) != len(x):
            raise EdgernnError(f"{arrays.source}: {name} has {len(x):,} sequences, but {other} has {count:,}.")
    classes: list[str]
    if task == "forecast":
        classes, targets = [], list(_values(y, f"{arrays.source}: {target}"))
    else:
        classes, targets = read_labels(arrays, target, y, [len(one) for one in sequences] if task == "tag" else None)
    recordings = [Recording(*fields) for fields in zip(sequences, targets, groups, strict=True)]
    return Dataset(arrays.source, recordings, classes, precut=True)


def read_labels(arrays: Arrays, name: str, y: Any, steps: list[int] | None) -> tuple[list[str], list[np.ndarray]]:
    """Class names, and a class number for each sequence, or for each of its `steps`."""
    where = f"{arrays.source}: {name}"
    if steps is not None and [np.shape(one)[:1] for one in y] != [(count,) for count in steps]:
        raise EdgernnError(f"{where} must have a label for each step. For one label a sequence, use --task classify.")
    flat = np.asarray(y) if steps is None else np.concatenate(list(y))
    if flat.ndim == 2 and flat.shape[1] == 1:
        flat = flat[:, 0]
    elif flat.ndim == 2 and flat.dtype.kind in "biuf" and np.isin(flat, (0, 1)).all() and (flat.sum(axis=1) == 1).all():
        flat = flat.argmax(axis=1)
    if flat.ndim != 1:
        raise EdgernnError(
            f"{where} has the shape {np.shape(y)}, which is neither labels nor one-hot rows. "
            "For a label at each step use --task tag, and for measurements --task forecast."
        )
    classes, numbers = _number_labels(flat, arrays, where)
    return classes, [
        np.asarray(one) for one in (numbers if steps is None else np.split(numbers, np.cumsum(steps)[:-1]))
    ]


def _number_labels(flat: np.ndarray, arrays: Arrays, where: str) -> tuple[list[str], np.ndarray]:
    numeric = flat.dtype.kind in "biuf"
    values, inverse = np.unique(flat.astype(float if numeric else str), return_inverse=True)
    present = ~np.isnan(values) if numeric else np.char.strip(values) != ""
    if numeric and (odd := values[present & (np.isinf(values) | (values != np.round(values)))]).size:
        raise EdgernnError(f"{where} holds {odd[0]}, which is not a class. For measurements use --task forecast.")
    lookup = np.full(len(values), UNLABELLED, np.int32)
    if numeric and "classes" in arrays:
        classes = np.ravel(arrays["classes"]).astype(str).tolist()
        if len(name_classes(classes, where)) != len(classes):
            raise EdgernnError(f"{arrays.source}: classes names a class twice: {listing(classes)}.")
        if (highest := values[present].max(initial=0)) >= len(classes):
            raise EdgernnError(f"{where} holds {highest:.0f}, but classes has {len(classes)} names, counted from 0.")
        lookup[present] = np.maximum(values[present], UNLABELLED)
    else:
        spellings = [f"{value:.0f}" if numeric else str(value) for value in values[present]]
        classes = name_classes(spellings, where)
        numbers = {class_key(name): number for number, name in enumerate(classes)}
        lookup[present] = [numbers[class_key(spelling)] for spelling in spellings]
    return classes, lookup[inverse]


def _values(y: Any, where: str) -> np.ndarray:
    try:
        values = np.asarray(y, np.float32)
    except ValueError as error:
        raise EdgernnError(f"{where} must be numbers, of one shape for every sequence.") from error
    if np.isinf(values).any() or values.ndim > 3 or values.size == 0:
        raise EdgernnError(f"{where} must be [sequences, horizon, targets] of finite numbers, or NaN where missing.")
    return values.reshape(len(values), values.shape[1] if values.ndim > 1 else 1, -1)


def _sequences(x: np.ndarray | list[np.ndarray], arrays: Arrays, name: str) -> list[np.ndarray]:
    sequences = [one[:, None] if one.ndim == 1 else one for one in x]
    if len({one.shape[1:] for one in sequences}) > 1 or sequences[0].ndim != 2:
        shape = x.shape if isinstance(x, np.ndarray) else "of several widths"
        raise EdgernnError(f"{arrays.source}: {name} must be [sequences, steps, features], but is {shape}.")
    return sequences
