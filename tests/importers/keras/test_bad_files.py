"""Damaged and hostile files get a message that names the file and the cause."""

import copy
import io
import json
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgernn.errors import EdgernnError
from edgernn.importers.keras import read_keras

KERNEL = "layers/gru/cell/vars/0"
WEIGHTS = {
    KERNEL: (2, 9),
    "layers/gru/cell/vars/1": (3, 9),
    "layers/gru/cell/vars/2": (9,),
    "layers/conv1d/vars/0": (2, 3, 2),
    "layers/conv1d/vars/1": (2,),
}


def layer(kind, name, **options):
    return {"module": "keras.layers", "class_name": kind, "config": {"name": name, **options}}


def sequential(*layers, shape=(8, 2)):
    return layer("Sequential", "model", layers=[layer("InputLayer", "input", batch_shape=[None, *shape]), *layers])


def functional(*layers, name="model"):
    """Each layer comes with the names of the layers that its calls take."""
    entries = [{**layer("InputLayer", "input", batch_shape=[None, 8, 2]), "name": "input", "inbound_nodes": []}]
    for saved, *sources in layers:
        entries.append({**saved, "name": saved["config"]["name"], "inbound_nodes": [[[*each, 0]] for each in sources]})
    last = [entries[-1]["name"], len(entries[-1]["inbound_nodes"]) - 1, 0]
    return layer("Functional", name, layers=entries, input_layers=[["input", 0, 0]], output_layers=[last])


def good_config():
    return sequential(
        layer("GRU", "memory", units=3, return_sequences=True, activation="tanh"),
        layer("Conv1D", "filter", filters=2, kernel_size=[2], strides=[1], dilation_rate=[1], padding="same"),
        layer("MaxPooling1D", "pool", pool_size=[2], strides=[2]),
        layer("Reshape", "rows", target_shape=[2, 4]),
        layer("Flatten", "flat"),
        layer("RepeatVector", "again", n=2),
    )


def archive(config=None, edit=None, version="3.5.0", **members):
    weights, packed = io.BytesIO(), io.BytesIO()
    with h5py.File(weights, "w") as file:
        for path, shape in WEIGHTS.items():
            if not (edit and path == KERNEL):
                file[path] = np.full(shape, 0.1, np.float32)
        if edit:
            edit(file)
    members = {
        "config.json": json.dumps(config or good_config()),
        "metadata.json": json.dumps({"keras_version": version}),
        "model.weights.h5": weights.getvalue(),
    } | members
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name, content in members.items():
            if content is not None:
                target.writestr(name, content)
    return packed.getvalue()


def h5(**attributes):
    packed = io.BytesIO()
    with h5py.File(packed, "w") as file:
        file.attrs.update(attributes)
    return packed.getvalue()


def spoiled_h5(mark, offset, value):
    content = bytearray(h5(model_config="{}", keras_version="2.4.0"))
    content[content.index(mark) + offset] = value
    return content


def with_kernel(value):
    return archive(edit=lambda file: file.__setitem__(KERNEL, value))


def with_dataset(shape, **options):
    return archive(edit=lambda file: file.create_dataset(KERNEL, shape, "f4", **options))


def virtual(file):
    layout = h5py.VirtualLayout((2, 9), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "kernel", (2, 9))
    file.create_virtual_dataset(KERNEL, layout)


def nested(depth, calls):
    model = layer("Dropout", "inner", rate=0.5)
    for _ in range(depth):
        model = functional((model, ["input", 0], *(["inner", call] for call in range(calls - 1))), name="inner")
    return model


def one_layer(kind, **options):
    return archive(sequential(layer(kind, "odd", **options)))


BAD = {
    "empty": (lambda: b"", "empty"),
    "foreign": (lambda: b"\x08\x07\x12\x07pytorch", "neither"),
    "cut archive": (lambda: archive()[:-40], "cut off"),
    "cut h5": (lambda: h5(model_config="{}")[:500], "cut off"),
    "endless heap": (lambda: spoiled_h5(b"GCOL", 24, 255), "damaged"),
    "damaged string type": (lambda: spoiled_h5(b"model_config", 17, 255), "damaged"),
    "another zip": (lambda: archive(**{"config.json": None}), "without config.json"),
    "only weights": (h5, "only weights"),
    "keras 1": (lambda: h5(model_config="{}", keras_version="1.2.2"), "1.2.2"),
    "keras 4": (lambda: archive(version="4.0.0"), "4.0.0"),
    "not json": (lambda: archive(**{"config.json": "{"}), "config.json is damaged"),
    "not a model": (lambda: archive([1, 2]), "damaged"),
    "bad card": (lambda: archive(**{"edgernn.json": '{"window": -1}'}), "description is damaged"),
    "deep json": (lambda: archive(**{"config.json": "[" * 100_000}), "nested too deeply"),
    "long json": (lambda: archive(**{"config.json": "[" + "0," * 5_000_000}), "past the limit"),
    "zip bomb": (lambda: archive(**{"model.weights.h5": bytes(40 << 20)}), "would unpack"),
    "external link": (lambda: with_kernel(h5py.ExternalLink("other.h5", "/kernel")), "link"),
    "soft link": (lambda: with_kernel(h5py.SoftLink(f"/{KERNEL}")), "link"),
    "loop of groups": (lambda: archive(edit=lambda file: file.__setitem__(KERNEL, file["layers"])), "missing"),
    "external storage": (lambda: with_dataset((2, 9), external=[("other.bin", 0, 72)]), "outside the file"),
    "virtual": (lambda: archive(edit=virtual), "outside the file"),
    "plug-in": (lambda: with_dataset((2, 9), compression=32001, allow_unknown_filter=True), "plug-in"),
    "huge weights": (lambda: with_dataset((1 << 20, 1 << 20), chunks=(4, 4)), "past the limit"),
    "unwritten weights": (lambda: with_dataset((2, 9)), "never written"),
    "text as weights": (lambda: with_kernel("text"), "not plain numbers"),
    "missing weights": (lambda: archive(edit=lambda file: None), "2 arrays of weights, not 3"),
    "wrong shape": (lambda: with_kernel(np.ones((3, 9))), r'"memory".*\(3, 9\)'),
    "not finite": (lambda: with_kernel(np.full((2, 9), np.nan)), '"memory".*NaN'),
    "huge input": (lambda: archive(sequential(shape=(10**9, 10**9))), "past the limit"),
    "negative input": (lambda: archive(sequential(shape=(-3, 2))), "shape"),
    "huge pool": (lambda: one_layer("MaxPooling1D", pool_size=10**12), "past the limit"),
    "huge repeat": (lambda: one_layer("UpSampling1D", size=10**12), "past the limit"),
    "wrong reshape": (lambda: one_layer("Reshape", target_shape=[5, 5]), "reshapes"),
    "unknown option": (lambda: one_layer("Flatten", spin=1), "'spin'"),
    "custom layer": (lambda: one_layer("PositionalEncoding"), '"odd".*custom'),
    "lambda": (lambda: one_layer("Lambda", function={"class_name": "__lambda__"}), "never runs"),
    "one name twice": (lambda: archive(sequential(*[layer("Flatten", "odd")] * 2)), "more than one layer"),
    "cycle": (
        lambda: archive(functional((layer("Flatten", "a"), ["b", 0]), (layer("Flatten", "b"), ["a", 0]))),
        "cycle",
    ),
    "missing layer": (lambda: archive(functional((layer("Flatten", "a"), ["gone", 0]))), '"gone"'),
    "deep models": (lambda: archive(nested(40, 1)), "deep"),
    "billion calls": (lambda: archive(nested(9, 10)), "calls of layers"),
    "many layers": (lambda: archive(sequential(*(layer("Flatten", f"{n}") for n in range(5000)))), "1,000 layers"),
}


def test_the_file_that_the_others_spoil_is_good(tmp_path):
    (tmp_path / "model.keras").write_bytes(archive())
    assert read_keras(tmp_path / "model.keras").parameters == {"memory": 54, "filter": 14}


@pytest.mark.parametrize("name", BAD)
def test_bad_file_is_refused(name, tmp_path):
    content, cause = BAD[name]
    (tmp_path / "model.keras").write_bytes(content())
    with pytest.raises(EdgernnError, match=rf"(?s)model\.keras: .*{cause}"):
        read_keras(tmp_path / "model.keras")


def test_what_is_not_a_file_is_refused(tmp_path):
    for source, cause in ((tmp_path, "folder"), (tmp_path / "gone.h5", "no such file"), (42, "int")):
        with pytest.raises(EdgernnError, match=cause):
            read_keras(source)


def test_the_folders_of_keras_2_13_on_windows_are_read(tmp_path):
    def old_names(file):
        for name, size in (("dense", 2), ("dense_2", 3)):
            file[f"_layer_checkpoint_dependencies\\{name}/vars/0"] = np.ones((2, size))

    dense = [layer("Dense", f"{units}", units=units, use_bias=False) for units in (2, 3)]
    (tmp_path / "old.keras").write_bytes(archive(sequential(*dense), old_names, "2.13.1"))
    assert read_keras(tmp_path / "old.keras").parameters == {"2": 4, "3": 6}


def places(tree, path=()):
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    return [place for key, branch in entries for place in [(*path, key), *places(branch, (*path, key))]]


def replaced(tree, path, value):
    tree = parent = copy.deepcopy(tree)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return tree


def reads_or_refuses(path, content):
    path.write_bytes(content)
    try:
        assert read_keras(path).outputs
    except EdgernnError as error:
        assert str(error).startswith(f"{path}: ")


ODD_VALUES = [None, True, 0, -1, 1, 7, 10**6, 10**30, 0.5, float("nan"), "", "same", "LSTM", [], [0], [3, 3], {}]


@settings(max_examples=300)
@given(st.sampled_from(places(good_config())), st.sampled_from(ODD_VALUES))
def test_any_change_to_the_description_is_read_or_refused(tmp_path, place, value):
    reads_or_refuses(tmp_path / "model.keras", archive(replaced(good_config(), place, value)))


@settings(max_examples=200)
@given(st.booleans(), st.integers(0, 1 << 20), st.integers(1, 255))
def test_any_changed_byte_is_read_or_refused(tmp_path, in_weights, place, change):
    content = bytearray(zipfile.ZipFile(io.BytesIO(archive())).read("model.weights.h5") if in_weights else archive())
    content[place % len(content)] ^= change
    reads_or_refuses(
        tmp_path / "model.keras", archive(**{"model.weights.h5": bytes(content)}) if in_weights else content
    )
