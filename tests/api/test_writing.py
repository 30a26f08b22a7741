"""An export replaces the one before it, and nothing else, wherever it is cut short."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from edgernn.api.writing import write_folder
from edgernn.errors import EdgernnError
from edgernn.runtime.folder import fingerprint
from tests.exports import contents


def export_of(version, *paths):
    files = {path: f"{version} {path}\n".encode() for path in ("graphs.npz", "src/net.c", "src/net.h", *paths)}
    manifest = {"format_version": 1, "files": {path: fingerprint(content) for path, content in files.items()}}
    return {**files, "manifest.json": json.dumps(manifest).encode()}


OLD, NEW = export_of("old", "gone/old.h"), export_of("new", "src/more.h")
USERS = {"notes.txt": b"mine", "src/mine.c": b"mine too"}


def populated(folder):
    write_folder(folder, OLD)
    for path, content in USERS.items():
        (folder / path).write_bytes(content)
    return folder


def test_the_users_files_survive_and_stale_ones_go(tmp_path):
    write_folder(populated(tmp_path), NEW)
    assert contents(tmp_path) == NEW | USERS
    assert not (tmp_path / "gone").exists()


def test_an_edited_file_is_kept_aside(tmp_path):
    (populated(tmp_path) / "src/net.c").write_bytes(b"my fix")
    write_folder(tmp_path, NEW)
    assert [path.read_bytes() for path in tmp_path.glob("src/net.c.*.edited")] == [b"my fix"]
    assert contents(tmp_path).items() >= NEW.items()


@pytest.mark.parametrize("path", ["src/more.h", "manifest.json", "src"])
def test_a_file_that_edgernn_did_not_make_is_never_replaced(tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_bytes(b'{"mine": 1}')
    with pytest.raises(EdgernnError, match=path):
        write_folder(tmp_path, NEW)
    assert contents(tmp_path) == {path: b'{"mine": 1}'}


def test_a_manifest_cannot_point_outside_its_folder(tmp_path):
    (tmp_path / "victim").write_bytes(b"precious")
    (tmp_path / "out").mkdir()
    listed = dict.fromkeys(("../victim", str(tmp_path / "victim")), fingerprint(b"precious"))
    (tmp_path / "out/manifest.json").write_text(json.dumps({"format_version": 1, "files": listed}))
    write_folder(tmp_path / "out", NEW)
    assert (tmp_path / "victim").read_bytes() == b"precious"


def test_a_full_disk_leaves_the_old_export_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    populated(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(EdgernnError, match="No space left"):
        write_folder(tmp_path, NEW)
    assert contents(tmp_path) == OLD | USERS


class Killed(BaseException):
    pass


def test_a_kill_at_any_moment_leaves_no_mixture_and_the_next_export_repairs_it(tmp_path, monkeypatch):
    def dying(action, calls, moment):
        def act(*arguments, **options):
            if next(calls) >= moment:
                raise Killed
            return action(*arguments, **options)

        return act

    for moment in count():
        folder, calls = populated(tmp_path / str(moment)), count()
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "mkdir"):
                patch.setattr(Path, name, dying(getattr(Path, name), calls, moment))
            patch.setattr("shutil.rmtree", lambda *_, **__: None)  # a killed process does not tidy up
            try:
                write_folder(folder, NEW)
                break
            except Killed:
                pass
        left = {path: content for path, content in contents(folder).items() if not path.startswith(".edgernn")}
        assert any(
            left.items() <= (version | USERS).items() and ("manifest.json" not in left or left == version | USERS)
            for version in (OLD, NEW)
        )
        third = export_of("third")
        write_folder(folder, third)
        assert contents(folder) == third | USERS
    assert moment > 10


def test_exports_at_the_same_time_leave_one_of_them(tmp_path):
    versions = [export_of(version, f"only_{version}") for version in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_folder, [tmp_path] * 8, versions))
    assert contents(tmp_path) in versions
