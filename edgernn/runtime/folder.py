"""Reading an export folder. Only its manifest and its stored graphs are read, and neither holds code."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.backends.names import check_name
from edgernn.backends.plan import Plan
from edgernn.errors import EdgernnError
from edgernn.ir import storage
from edgernn.ir.graph import Array
from edgernn.runtime.stream import Signature

FORMAT_VERSION = 1
MANIFEST, GRAPHS = "manifest.json", "graphs.npz"
MAX_MANIFEST_BYTES = 64 << 20
_DESCRIPTION = "description"  # the member of graphs.npz that holds JSON
# What reading data of the wrong shape raises.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, EOFError)


def fingerprint(content: bytes) -> str:
    """The same after a version control system has changed the line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def signature_of(plan: Plan) -> Signature:
    model = plan.source
    rows = [read.rows for stage in model.stages for read in stage.reads.values() if read.rows]
    limits = model.step_limits
    most = max(each[1] for each in limits.values()) if limits and limits.keys() == model.fewest_steps.keys() else None
    return Signature(
        plan.model.inputs,
        plan.model.outputs,
        model.stages,
        model.stream_obstacle,
        {axis: max(fewest, limits.get(axis, [1])[0]) for axis, fewest in model.fewest_steps.items()},
        plan.max_steps if rows else most,
        plan.window,
        plan.hop,
        model.card.labels,
        model.card,
    )


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: dict[str, Any]
    plan: Plan
    fingerprint: str  # of graphs.npz, so of everything in the plan

    @property
    def signature(self) -> Signature:
        return signature_of(self.plan)

    def read(self, relative: str) -> bytes:
        """One of the export's files, exactly as it was written."""
        return _checked_bytes(self.folder, self.manifest, relative)


def pack_plan(plan: Plan) -> bytes:
    """An `.npz` archive with no dates in it, so that equal plans give equal bytes."""
    arrays: dict[str, Array] = {}
    models = {"source": storage.encode(plan.source, arrays), "model": storage.encode(plan.model, arrays)}
    arrays[_DESCRIPTION] = np.frombuffer(json.dumps({**vars(plan), **models}).encode(), np.uint8)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for key, array in arrays.items():
            member = zipfile.ZipInfo(f"{key}.npy")
            member.create_system = 3  # it would otherwise depend on the operating system
            with archive.open(member, "w") as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    return packed.getvalue()


def _unpack_plan(packed: bytes) -> Plan:
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > len(packed):
            raise ValueError("it is compressed")
        arrays = dict(archive)
    data = json.loads(arrays[_DESCRIPTION].tobytes())
    plan = Plan(**{**data, **{form: storage.decode(data[form], arrays) for form in ("source", "model")}})
    check_name(plan.name)
    counts = (plan.window, plan.hop, plan.max_steps)
    if not all(count is None or (type(count) is int and 0 < count < 2**24) for count in counts):
        raise ValueError("its window or length is not a count of steps")
    if not all(graph.is_integer for graph in plan.model.graphs) or plan.source.stages != plan.model.stages:
        raise ValueError("its two graphs do not match")
    return plan


def _damaged(path: Path, cause: object) -> EdgernnError:
    return EdgernnError(f"{path} is damaged: {cause}.\nExport the model again.")


def _checked_bytes(folder: Path, manifest: dict[str, Any], relative: str) -> bytes:
    path = folder / relative
    if relative not in manifest["files"]:
        raise EdgernnError(f"{folder} was exported without {relative}.\nExport it again, with that format in --format.")
    if not path.is_file():
        raise _damaged(folder, f"{relative} is missing")
    content = path.read_bytes()
    if fingerprint(content) != manifest["files"][relative]:
        raise _damaged(path, "it is cut off, changed, or from another export than the manifest")
    return content


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        found = "is a file" if folder.is_file() else f"has no {MANIFEST}" if folder.exists() else "does not exist"
        raise EdgernnError(f"{folder} is not an export folder: it {found}.\nMake one with `edgernn export`.")
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"it is over {MAX_MANIFEST_BYTES >> 20} MB")
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version = int(manifest["format_version"])
        if version <= FORMAT_VERSION and not all(isinstance(each, str) for each in manifest["files"].values()):
            raise ValueError("its list of files is not one")
    except KeyError as error:
        raise EdgernnError(f"{path} is not a manifest that edgernn wrote: it has no {error}.") from None
    except _MALFORMED as error:
        raise _damaged(path, error) from None
    if version > FORMAT_VERSION:
        raise EdgernnError(f"{path} has format version {version}, from a newer edgernn.\nUpgrade edgernn to read it.")
    return manifest


def seal(manifest: dict[str, Any]) -> str:
    """A fingerprint of the rest of the manifest. Back ends trust its scales, so a changed one must not load."""
    return fingerprint(
        json.dumps({key: value for key, value in manifest.items() if key != "seal"}, sort_keys=True).encode()
    )


def open_export(folder: str | PathLike[str]) -> Export:
    folder = Path(folder)
    manifest = read_manifest(folder)
    if manifest.get("seal") != seal(manifest):
        raise _damaged(folder / MANIFEST, "it was changed after the export")
    packed = _checked_bytes(folder, manifest, GRAPHS)
    try:
        plan = _unpack_plan(packed)
    except (*_MALFORMED, zipfile.BadZipFile) as error:
        raise _damaged(folder / GRAPHS, error) from None
    return Export(folder, manifest, plan, manifest["files"][GRAPHS])
