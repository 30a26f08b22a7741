"""Whatever the user names as sensor data: arrays, one table, a folder of tables, or a folder for each class."""

from pathlib import Path
from typing import Any, Literal

from edgernn.data import layout
from edgernn.data.arrays import Arrays, holds_arrays, read_dataset
from edgernn.data.recordings import Dataset
from edgernn.data.roles import Roles
from edgernn.data.tables import read_tables, roles_of
from edgernn.errors import EdgernnError

Side = Literal["train", "test"]


def has_own_test(source: Any) -> bool:
    if holds_arrays(source):
        return Arrays(source).keys() >= {"x_train", "x_test"}
    return all(Path(source, side).is_dir() for side in ("train", "test"))


def array_name(arrays: Arrays, side: Side) -> str:
    return arrays.first_of(f"x_{side}", "x", "x_train", "x_test")


def table_files(source: Path, side: Side) -> dict[Path, str | None]:
    """Each table, with the name of the folder that it is in if that is below the source."""
    if not source.is_dir():
        return {source: None}
    root = source / side if (source / side).is_dir() else source
    found = [
        path.relative_to(root)
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in layout.SUFFIXES and path.is_file()
    ]
    found = [path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]
    # Beside CSV files, a text file is a README or a licence.
    found = [path for path in found if path.suffix.lower() in (".csv", ".tsv")] or found
    if not found:
        raise EdgernnError(f"the folder {root} holds no tables ({', '.join(layout.SUFFIXES)}).")
    return {root / path: path.parts[0] if len(path.parts) > 1 else None for path in found}


def read_source(source: Any, side: Side, task: str, wish: Roles, settled: bool = False) -> Dataset:
    """Data with its targets. If `settled`, the wish holds the roles of an earlier table, and nothing is inferred."""
    if holds_arrays(source):
        arrays = Arrays(source)
        if not settled and wish != Roles():
            raise EdgernnError(f"{arrays.source} has no named columns for --label, --features, --time or --group.")
        return read_dataset(arrays, array_name(arrays, side), task)
    path = Path(source)
    files = table_files(path, side)
    roles = wish if settled else roles_of(next(iter(files)), wish, task)
    by_folder = task != "forecast" and not roles.targets
    if by_folder and not all(files.values()):
        raise EdgernnError(
            f"{path} has no column that is plainly the label ({roles.describe()}). "
            "Name it with --label, or put the files in one folder for each class."
        )
    return read_tables(path, files if by_folder else dict.fromkeys(files), roles, task)
