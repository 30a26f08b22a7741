"""The stream that `<name>.py` offers: the folder's C where it can be built, and otherwise its flatbuffers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.runtime.folder import fingerprint
from edgernn.runtime.native_library import open_library
from edgernn.runtime.pi.compiling import built_library
from edgernn.runtime.stream import Signature, Stream
from edgernn.runtime.tflite import open_flatbuffers

WRAPPER_BACKENDS = ("auto", "native", "tflite")


class NoRoom(EdgernnError):
    """The sequence is longer than the C was exported for."""


@dataclass(frozen=True)
class Contents:
    """What the wrapper knows of the folder that it lies in."""

    folder: Path
    signature: Signature
    files: dict[str, str]  # the fingerprint of each file that it may run
    max_steps: int | None
    tflite: dict[str, Any] | None  # as in the manifest
    binding: str | None  # the C that makes `src/` a library

    def read(self, relative: str) -> bytes:
        path = self.folder / relative
        if not path.is_file():
            raise EdgernnError(f"{path} is missing. Copy the whole export folder.")
        if fingerprint(content := path.read_bytes()) != self.files[relative]:
            raise EdgernnError(f"{path} is cut off, changed, or from another export. Copy the whole folder again.")
        return content

    def open_native(self) -> Stream:
        if (binding := self.binding) is None:
            raise EdgernnError("the model was exported without its C. Export it again, with c in --format.")

        def library_for(steps: int) -> Path:
            if steps > (self.max_steps or 0):
                raise NoRoom(
                    f"the sequence has {steps} steps, and the C has room for {self.max_steps}.\n"
                    'Use the back end "tflite", or export with a larger --window.'
                )
            sources = {relative: self.read(relative) for relative in self.files if relative.startswith("src/")}
            return built_library({**sources, "binding.c": binding.encode()}, "binding.c")

        return open_library(self.signature, library_for)

    def open_tflite(self) -> Stream:
        if self.tflite is None:
            raise EdgernnError("the model was exported without its .tflite. Export it again, with tflite in --format.")
        return open_flatbuffers(self.signature, self.tflite, self.read)


class Wrapper(Stream):
    """`backend` names the one in use. If "auto" passed the C over, `why_not_native` says why."""

    def __init__(self, contents: Contents, backend: str) -> None:
        if backend not in WRAPPER_BACKENDS:
            raise EdgernnError(f"there is no back end {backend!r}. Choose from {', '.join(WRAPPER_BACKENDS)}.")
        self._contents, self._may_fall_back = contents, backend == "auto"
        self.backend, self.why_not_native = "tflite" if backend == "tflite" else "native", ""
        try:
            self._inner = contents.open_tflite() if backend == "tflite" else contents.open_native()
        except EdgernnError as error:
            self._inner, self.backend, self.why_not_native = self._instead(error), "tflite", str(error)
        super().__init__(self._inner.signature)
        self.step = self._inner.step  # type: ignore[method-assign]  # a call in between would double a small step

    @cached_property
    def _flatbuffers(self) -> Stream:
        return self._contents.open_tflite()

    def _instead(self, failure: EdgernnError) -> Stream:
        if not self._may_fall_back:
            raise failure
        try:
            return self._flatbuffers
        except EdgernnError as error:
            raise EdgernnError(f"neither back end can run the model.\n- native: {failure}\n- tflite: {error}") from None

    def reset(self) -> None:
        self._inner.reset()

    def _step(self, inputs: dict[str, Array]) -> Mapping[str, Array] | None:
        return self._inner._step(inputs)

    def _run(self, inputs: dict[str, Array]) -> Mapping[str, Array]:
        try:
            return self._inner._run(inputs)
        except NoRoom as error:
            return self._instead(error)._run(inputs)
