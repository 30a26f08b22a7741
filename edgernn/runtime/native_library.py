"""Streams over a model's C, once it is built into a library from `backends/native.py`.

The Raspberry Pi wrapper carries this module, so it needs only NumPy and plain descriptions of the ports.
"""

import ctypes
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.stream import Signature, Stream, as_sample

# Returns the path of a library with room for a sequence of so many steps, if it can make one.
LibraryFor = Callable[[int], Path]

# In the order of `native_python` in stepping.c.
_PYTHON_FUNCTIONS = ("PyObject_CallFunctionObjArgs", "PyTuple_GetItem", "PyLong_AsVoidPtr", "Py_IncRef", "Py_DecRef")


def _open_library(path: Path) -> ctypes.CDLL:
    """Its functions release the GIL while they run."""
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise EdgernnError(
            f"the model's compiled code cannot be loaded: {error}.\n"
            f"Delete {path}, or set EDGERNN_CACHE to a folder from which programs may run."
        ) from None


def _constant(library: ctypes.CDLL, name: str) -> int:
    return ctypes.c_size_t.in_dll(library, name).value


def _for_c(values: Array, dtype: Any) -> Array:
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.aligned else array.copy()


def _introduce_python(library: ctypes.CDLL) -> None:
    """Fill in `native_python`, once an array is seen to have its data and its dtype where stepping.c looks for them."""
    array, header = np.empty(1, np.float32), object.__basicsize__
    fields = (ctypes.c_void_p * 6).from_address(id(array) + header)
    if (fields[0], fields[5]) != (array.ctypes.data, id(array.dtype)):
        raise EdgernnError(f'the native back end cannot use NumPy {np.__version__}. Use the back end "tflite".')
    functions = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _PYTHON_FUNCTIONS]
    values: list[Any] = [header, id(np.ndarray), id(array.dtype), *functions]
    (ctypes.c_void_p * len(values)).in_dll(library, "native_python")[:] = values


class NativeStream(Stream):
    @abstractmethod
    def run_raw(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """`run_flat` on the integers that the C takes and gives, such as a sensor's own counts."""


class SteppingStream(NativeStream):
    def __init__(self, signature: Signature, path: Path) -> None:
        super().__init__(signature)
        self._library = library = _open_library(path)
        pointer, size, flag = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool
        library.native_reset.argtypes, library.native_reset.restype = [pointer], None
        for run in (library.native_run, library.native_run_raw):
            run.argtypes, run.restype = [pointer, pointer, size, pointer, flag], size
        self._input_size = sum(port.size for port in signature.inputs)
        self._period = next((port.timeline.period for port in signature.outputs if port.timeline), None)
        tokens = [port.kind == "token" for port in signature.inputs]
        self._real_type = np.int32 if all(tokens) else np.float32
        self._raw_type = np.int32 if any(tokens) else np.int16
        self._columns, self._output_size = {}, 0
        for port in signature.outputs:
            self._columns[port.name] = slice(self._output_size, self._output_size + port.size)
            self._output_size += port.size
        self._new_state = ctypes.c_char * _constant(library, "native_memory")
        self._state = self._new_state()
        self.reset()
        _introduce_python(library)
        self._step_packed = self._built_in_step(lambda inputs: self._side_by_side(inputs, self._real_type), None)
        if len(signature.outputs) == 1:
            self.step = self._built_in_step(self._convert, signature.outputs[0].shape)  # type: ignore[assignment, method-assign]

    def _built_in_step(self, convert: Callable[[Any], Array], shape: Any) -> Callable[[Any], Any]:
        """`convert` must raise, or return one whole sample: the C trusts it. It is not called for float32 arrays."""
        new_output = np.empty(self._output_size if shape is None else shape, np.float32).copy
        bound_to = (ctypes.addressof(self._state), convert, new_output, None, self._state)
        new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        definition = ctypes.addressof(ctypes.c_char.in_dll(self._library, "native_step"))
        step: Callable[[Any], Any] = new_function(("PyCFunction_NewEx", ctypes.pythonapi))(definition, bound_to, None)
        return step

    def _convert(self, x: Any) -> Array:
        ports = self.signature.inputs
        if len(ports) > 1 or isinstance(x, Mapping):
            samples = {port.name: as_sample(port, values) for port, values in self._by_port(x)}
            return self._side_by_side(samples, self._real_type)
        if type(x) is int and ports[0].size == 1 and 0 <= x < (ports[0].vocabulary or 0):
            return np.array(x, np.int32)
        return _for_c(as_sample(ports[0], x), self._real_type)

    def _side_by_side(self, inputs: Mapping[str, Array], dtype: Any) -> Array:
        """The ports in one row a step. A port that has no time is repeated in each."""
        parts = [np.atleast_2d(inputs[port.name]) for port in self.signature.inputs]
        if len(parts) > 1:
            steps = max(map(len, parts))
            parts = [np.hstack([np.broadcast_to(part, (steps, part.shape[1])) for part in parts])]
        return _for_c(parts[0], dtype)

    def reset(self) -> None:
        self._library.native_reset(self._state)

    def _step(self, inputs: dict[str, Array]) -> Mapping[str, Array] | None:
        y = self._step_packed(inputs)
        return None if y is None else {name: y[columns] for name, columns in self._columns.items()}

    def _steps(self, run: Callable[..., int], x: Array, dtype: Any) -> dict[str, Array]:
        if x.ndim != 2 or x.shape[1] != self._input_size:
            raise EdgernnError(f"the model takes {self._input_size} values a step, and got shape {x.shape}.")
        y = np.empty((len(x) // self._period + 1 if self._period else 1, self._output_size), dtype)
        y = y[: run(self._new_state(), x.ctypes.data, len(x), y.ctypes.data, bool(self._period))]
        return {
            port.name: np.ascontiguousarray(y[slice(None) if port.timeline else -1, self._columns[port.name]])
            for port in self.signature.outputs
        }

    def _run(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        return self._steps(self._library.native_run, self._side_by_side(inputs, self._real_type), np.float32)

    def run_raw(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._steps(self._library.native_run_raw, self._side_by_side(inputs, self._raw_type), np.int16)


class SequenceStream(NativeStream):
    """A model that cannot step. Its C has room for a fixed number of steps, so a longer sequence needs a new build."""

    def __init__(self, signature: Signature, library_for: LibraryFor) -> None:
        super().__init__(signature)
        self._library_for = library_for
        self._library = _open_library(library_for(0))

    def reset(self) -> None:
        """Nothing is kept between calls."""

    def _step(self, inputs: dict[str, Array]) -> None:
        raise EdgernnError(str(self.signature.stream_obstacle))

    def _run(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        outputs = self.run_raw({port.name: port.to_integers(inputs[port.name]) for port in self.signature.inputs})
        return {port.name: port.to_real(outputs[port.name]) for port in self.signature.outputs}

    def run_raw(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        axes = {port.timeline.axis: len(inputs[port.name]) for port in self.signature.inputs if port.timeline}
        library, longest = self._library, max(axes.values(), default=0)
        if longest > _constant(library, "native_most_steps"):
            self._library = library = _open_library(self._library_for(longest))
        arrays = []
        for port in self.signature.inputs:
            values = _for_c(inputs[port.name], np.int32 if port.kind == "token" else np.int16)
            arrays.append(values.reshape(axes[port.timeline.axis] if port.timeline else 1, port.size))
        outputs = {}
        for port in self.signature.outputs:
            rows = [int(port.timeline.length(axes.get(port.timeline.axis)))] if port.timeline else []
            outputs[port.name] = np.empty((*rows, port.size), np.int16)
        arrays += outputs.values()
        work = np.empty(_constant(library, "native_memory"), np.uint8)
        library.native_run.restype = ctypes.c_bool
        pointers = (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])
        steps = (ctypes.c_size_t * len(axes))(*axes.values())
        if not library.native_run(ctypes.c_void_p(work.ctypes.data), pointers, steps):
            raise EdgernnError(f"the model's C was not exported for sequences of {longest} steps.")
        return outputs


def open_library(signature: Signature, library_for: LibraryFor) -> NativeStream:
    if signature.stream_obstacle:
        return SequenceStream(signature, library_for)
    return SteppingStream(signature, library_for(0))
