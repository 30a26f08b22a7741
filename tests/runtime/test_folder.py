"""A damaged folder is refused by name, and nothing in a folder is ever run."""

import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgernn
from edgernn.backends.c.sources import render
from edgernn.runtime.folder import fingerprint, open_export, seal
from tests.exports import keras_model
from tests.networks import noise


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    edgernn.export(keras_model(), folder, calib=noise(3), name="net")
    return folder


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


@pytest.mark.parametrize("name", ["manifest.json", "graphs.npz", "net.tflite"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b"[1]", lambda b: b"[" * 10**5]
)
def test_a_damaged_file_is_named(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(edgernn.EdgernnError, match=name):
        edgernn.load(folder, "tflite")


def test_a_manifest_that_contradicts_its_graphs_or_is_too_new_is_refused(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    for change, cause in (({"window": 5}, "changed after the export"), ({"format_version": 99}, "newer edgernn")):
        (folder / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(edgernn.EdgernnError, match=cause):
            edgernn.load(folder)


def test_code_in_the_folder_is_neither_compiled_nor_imported(folder, whole, monkeypatch, tmp_path):
    monkeypatch.setenv("EDGERNN_CACHE", str(tmp_path / "cache"))
    for path in (*folder.rglob("*.[ch]"), *folder.glob("*.py")):
        path.write_text("#error\nraise SystemExit\n")
    x = noise(3)[0]
    np.testing.assert_array_equal(edgernn.load(folder).run(x), edgernn.load(whole, "reference").run(x))


def leaves(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))


INJECTED = '*/ injected(); /* " \\\n'


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, -1, 0, 3, 2**40, 1.5, INJECTED, [], {}, [INJECTED], True]))
def test_a_forged_graph_is_refused_or_harmless(whole, tmp_path_factory, data, value):
    arrays = dict(np.load(whole / "graphs.npz"))
    description = parent = json.loads(arrays["description"].tobytes())
    *route, last = data.draw(st.sampled_from(list(leaves(description))[1:]))
    for key in route:
        parent = parent[key]
    parent[last] = value
    np.savez(packed := io.BytesIO(), **arrays | {"description": np.frombuffer(json.dumps(description).encode(), "u1")})
    manifest = json.loads((whole / "manifest.json").read_text())
    manifest["files"]["graphs.npz"] = fingerprint(packed.getvalue())
    forged = tmp_path_factory.mktemp("forged")
    (forged / "graphs.npz").write_bytes(packed.getvalue())
    (forged / "manifest.json").write_text(json.dumps(manifest | {"seal": seal(manifest)}))
    try:
        export = open_export(forged)
    except edgernn.EdgernnError as error:
        assert "graphs.npz" in str(error)
    else:
        assert not any(INJECTED in text for text in render(export.plan, []).values())
