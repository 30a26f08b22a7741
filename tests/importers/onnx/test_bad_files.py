import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from edgernn.errors import EdgernnError
from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import imports_faithfully, normal, write

GRU = """(float[B,T,3] x) => (y) { t = Transpose <perm=[1,0,2]> (x)  all, h = GRU <hidden_size=2> (t, w, r)
    flat = Reshape(h, rows)  y = Gemm <transB=1> (flat, head) }"""


def good_file(folder):
    return write(folder, GRU, w=(1, 6, 3), r=(1, 6, 2), head=(1, 2), rows=[-1, 2])


def assert_refused(path, cause):
    with pytest.raises(EdgernnError, match=cause) as refusal:
        read_onnx(path)
    assert str(path) in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"time,ax,ay\n0,1,2\n", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(99), "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_foreign_files(content, cause, tmp_path):
    (tmp_path / "a.onnx").write_bytes(content)
    assert_refused(tmp_path / "a.onnx", cause)


def test_a_file_cut_off_anywhere(tmp_path):
    source = onnx.load(path := good_file(tmp_path))
    source.opset_import.pop()
    content = source.SerializeToString()
    for length in range(1, len(content)):
        path.write_bytes(content[:length])
        assert_refused(path, "cut off")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.graph.initializer[0].dims.append(2**40), 'tensor "w" does not hold'),
        (lambda m: setattr(m.graph.initializer[0], "raw_data", np.full(18, np.nan, "f4").tobytes()), "NaN"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", onnx.TensorProto.STRING), "not plain numbers"),
        (lambda m: setattr(m.graph.node[1].attribute[0], "i", 3), "do not fit"),
        (lambda m: setattr(m.graph.input[0].type.tensor_type.shape.dim[2], "dim_value", 2**40), "limit"),
        (lambda m: m.graph.node[0].attribute[0].ints.append(7), "names axis 7"),
        (lambda m: m.graph.node.reverse(), "nothing before it yields"),
        (lambda m: m.graph.input.append(m.graph.input[0]), "a name of their own"),
        (lambda m: m.graph.output.pop(), "0 outputs"),
        (lambda m: setattr(m.opset_import[0], "version", 6), "opset 6"),
    ],
)
def test_files_that_contradict_themselves(change, cause, tmp_path):
    source = onnx.load(path := good_file(tmp_path))
    change(source)
    onnx.save(source, path)
    assert_refused(path, cause)


@pytest.fixture
def split_file(tmp_path):
    (folder := tmp_path / "my models").mkdir()
    path = good_file(folder)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.data", size_threshold=60)
    return path


def test_weights_beside_the_model_are_read(split_file):
    imports_faithfully(split_file, normal(2, 5, 3))


def test_weights_that_are_missing_or_cut_off(split_file):
    data = split_file.with_name("weights.data")
    data.write_bytes(data.read_bytes()[:-1])
    assert_refused(split_file, "weights.data.*cut off")
    data.unlink()
    assert_refused(split_file, "weights.data.*missing")


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_weights_outside_the_folder_are_not_read(way, split_file, tmp_path):
    outside = split_file.with_name("weights.data").rename(tmp_path / "outside.data")
    split_file.with_name("link.data").symlink_to(outside)
    source = onnx.load(split_file, load_external_data=False)
    for entry in (entry for tensor in source.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"parent": "../outside.data", "absolute": str(outside), "link": "link.data"}[way]
    split_file.write_bytes(source.SerializeToString())
    assert_refused(split_file, "outside the model's folder")


DOUBLING = " ".join(f"c{n + 1} = Concat <axis=0> (c{n}, c{n})" for n in range(60))
MANY_LARGE = "k0 = ConstantOfShape(large) " + " ".join(f"k{n + 1} = Neg(k{n})" for n in range(300))
FOREVER = "k = Loop (, , c0) <body = b (int64 i, bool go, float[1] p) => (go, q) { q = Neg(p) }>"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("k = ConstantOfShape(huge)", "limit"),
        ("k = Expand(x, huge)", "limit"),
        ("k = Tile(x, huge)", "limit"),
        ("k = Pad(x, wide)", "limit"),
        ("k = Range(zero, far, one)", "limit"),
        ("k = MaxPool <kernel_shape=[1000000000], pads=[999999999,0]> (x)", "limit"),
        ("a = ConstantOfShape(large)  b = Unsqueeze(a, last)  k = Add(a, b)", "limit"),
        (f"{DOUBLING}  k = Identity(c60)", "limit"),
        (f"{MANY_LARGE}  k = Identity(k300)", "far more values than it holds"),
        (FOREVER.replace("(, , c0)", '("", "", c0)'), "too many operators"),
    ],
    ids=lambda text: text[:24],
)
def test_small_files_that_ask_for_endless_work(body, cause, tmp_path):
    constants = {"huge": [10**6] * 3, "wide": [10**9] * 6, "large": [10**6], "last": [-1], "c0": [1.0]}
    text = f"(float[1,1,1] x) => (y) {{ {body}  y = Add(x, k) }}"
    assert_refused(write(tmp_path, text, zero=0, one=1, far=10**15, **constants), cause)


def test_a_function_that_calls_itself(tmp_path):
    text = """(float[1,4] x) => (y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18]> F (p) => (q) { q = local.F(p) }"""
    assert_refused(write(tmp_path, text), "nested")


@pytest.mark.parametrize("depth", [20, 200])
def test_deep_nesting(depth, tmp_path):
    source = onnx.load(path := good_file(tmp_path))
    graph = source.graph
    for _ in range(depth):
        graph.node.append(helper.make_node("If", ["x"], ["inner"]))
        graph = graph.node[-1].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    path.write_bytes(source.SerializeToString())
    assert_refused(path, "nested")


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_bytes_give_a_model_or_a_message(tmp_path, changes):
    content = bytearray((path := good_file(tmp_path)).read_bytes())
    for place, byte in changes:
        content[place % len(content)] = byte
    path.write_bytes(content)
    with contextlib.suppress(EdgernnError):
        assert read_onnx(path).graphs
