"""The `native` back end: C generated from the stored graph, built for this computer and cached."""

import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from edgernn.backends.plan import Files, Plan
from edgernn.files import FIRMWARE
from edgernn.runtime.folder import Export, signature_of
from edgernn.runtime.native_build import Host, cached_library, compile_library
from edgernn.runtime.native_library import NativeStream, open_library

_PACKAGE = Path(__file__).parents[1]
_ROOM_GROWTH = 8  # unused room is never touched, so it costs far less than another build


@cache
def _generator_digest() -> str:
    """Of every file that has a say in what a plan compiles to."""
    digest = hashlib.sha256()
    folders = (_PACKAGE / "backends", _PACKAGE / "ir", FIRMWARE)
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if "__pycache__" not in path.parts]
    for path in (*files, Path(__file__), Path(__file__).with_name("native_build.py")):
        if path.is_file():
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def build_library(plan: Plan, host: Host, output: Path) -> None:
    from edgernn.backends.c.sources import render
    from edgernn.backends.native import binding_source

    files: Files = render(plan, instruction_sets=[host.instruction_set])
    compile_library(files | {"binding.c": binding_source(plan)}, "binding.c", host, output)


def open_plan(plan: Plan, fingerprint: str) -> NativeStream:
    """`fingerprint` must differ between plans that differ."""
    host = Host.this()

    def library_for(steps: int) -> Path:
        room = plan.max_steps
        while room and room < steps:
            room *= _ROOM_GROWTH
        # Python cuts windows itself, and the C's would only lengthen the build.
        built = replace(plan, max_steps=room, window=None, hop=None)
        identity = f"{fingerprint} {room} {_generator_digest()}"
        return cached_library(identity, host, lambda output: build_library(built, host, output))

    return open_library(signature_of(plan), library_for)


def open_stream(export: Export) -> NativeStream:
    return open_plan(export.plan, export.fingerprint)
