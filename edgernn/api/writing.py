"""Putting an export into a folder that may hold an earlier one, and the user's own files.

The new files are written aside first, so a full disk changes nothing. Then every old file goes before any new one
comes, and a journal lists both. Whenever this is cut short, the folder holds part of one export, never parts of
two, and the next export knows which files are its own.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock

from edgernn.console import say
from edgernn.errors import EdgernnError
from edgernn.runtime.folder import MANIFEST, fingerprint, read_manifest

STAGING, JOURNAL = ".edgernn-staging", ".edgernn-journal"
Owned = dict[str, list[str | None]]  # the fingerprints that edgernn has written at each path; None stands for any


def _is_inside(folder: Path, relative: str) -> bool:
    parent, name = (folder / relative).parent.resolve(), PurePosixPath(relative).name
    return parent.is_relative_to(folder.resolve()) and name != ".."


def owned_files(folder: Path) -> Owned:
    owned: Owned = {}
    if (folder / JOURNAL).exists():
        try:
            owned = {path: list(known) for path, known in json.loads((folder / JOURNAL).read_bytes()).items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise EdgernnError(f"{folder / JOURNAL} is damaged: {error}.\nExport into another folder.") from None
    elif (folder / MANIFEST).exists():
        try:
            owned = {MANIFEST: [None], **{path: [known] for path, known in read_manifest(folder)["files"].items()}}
        except EdgernnError as error:
            raise EdgernnError(
                f"{str(error).splitlines()[0]}\nWithout it, edgernn cannot tell its files from yours, and has "
                "changed nothing. Export into another folder, or empty this one."
            ) from None
    return {path: known for path, known in owned.items() if _is_inside(folder, path)}


def check_folder(folder: Path) -> None:
    """Fail before the work, where it is already plain that the result cannot be written."""
    if folder.exists() and not folder.is_dir():
        raise EdgernnError(f"{folder} is a file, and an export is a folder.\nChoose another -o.")
    owned_files(folder)


def _check_room(folder: Path, files: Mapping[str, bytes], owned: Owned) -> None:
    for relative in files:
        path = folder / relative
        blocked = [parent for parent in path.parents if parent.is_file()]
        if (
            blocked
            or path.is_dir()
            or not _is_inside(folder, relative)
            or (os.path.lexists(path) and relative not in owned)
        ):
            raise EdgernnError(
                f"{blocked[0] if blocked else path} is in the way, and edgernn did not make it. Nothing was changed.\n"
                "Move it, or export into a folder of its own."
            )


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _retire(path: Path, known: list[str | None]) -> None:
    """Remove a file of an earlier export. If the user has changed it, their version stays under another name."""
    if not path.is_file():
        return
    found = fingerprint(path.read_bytes())
    if None in known or found in known:
        path.unlink()
    else:
        kept = path.replace(path.with_name(f"{path.name}.{found[:6]}.edited"))
        say(f"{path} had been changed. That version is now {kept.name}.")


def _needed_first(relative: str) -> tuple[bool, bool, str]:
    """Headers come after the sources, so that a program cannot compile against a part; the manifest comes last."""
    return relative == MANIFEST, relative.endswith(".h"), relative


def _replace(folder: Path, files: Mapping[str, bytes]) -> None:
    owned, staging = owned_files(folder), folder / STAGING
    _check_room(folder, files, owned)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        order = sorted(files, key=_needed_first)
        for index, relative in enumerate(order):
            _write_durably(staging / str(index), files[relative])
        journal = owned | {path: [*owned.get(path, []), fingerprint(content)] for path, content in files.items()}
        _write_durably(staging / JOURNAL, json.dumps(journal).encode())
        (staging / JOURNAL).replace(folder / JOURNAL)
        for relative in sorted(owned, key=_needed_first, reverse=True):
            _retire(folder / relative, owned[relative])
            for parent in PurePosixPath(relative).parents[:-1]:
                with suppress(OSError):  # it stays while it holds anything
                    (folder / parent).rmdir()
        for index, relative in enumerate(order):
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (staging / str(index)).replace(folder / relative)
        (folder / JOURNAL).unlink()
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    # The lock is kept elsewhere, so that the folder holds the export alone.
    lock = Path(tempfile.gettempdir(), f"edgernn-{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:24]}.lock")
    with FileLock(lock):
        try:
            _replace(folder, files)
        except OSError as error:
            raise EdgernnError(
                f"cannot write the export to {folder}: {error}.\nPut that right, and export again."
            ) from None
