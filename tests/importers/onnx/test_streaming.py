import itertools

import numpy as np
import pytest

import edgernn
from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import assert_close, float_stream, imports_faithfully, normal, session, write
from tests.support import relative_error, shared

NATIVE = "all, p, q = LSTM <hidden_size=4> (x, w, r, , , a, b)  y = MatMul(all, head)"
WRITTEN_OUT = """
    xa = Concat <axis=2> (x, a)  gates = MatMul(xa, both)  i, f, g, o = Split <axis=2, num_outputs=4> (gates)
    si = Sigmoid(i)  sf = Sigmoid(f)  tg = Tanh(g)  so = Sigmoid(o)  kept = Mul(sf, b)  new = Mul(si, tg)
    q = Add(kept, new)  tq = Tanh(q)  p = Mul(so, tq)  mask = MatMul(p, head)  y = Mul(mask, x)"""
WEIGHTS = {"w": (1, 16, 4), "r": (1, 16, 4), "both": (8, 16), "head": (4, 4)}


def call_by_call(path, calls, pairs, shape=(1, 1, 4)):
    runtime, held, results = session(path), dict.fromkeys(pairs, np.zeros(shape, np.float32)), []
    for x in calls:
        y, *new = runtime.run(["y", *pairs.values()], {"x": x, **held})
        held = dict(zip(pairs, new, strict=True))
        results.append(y.ravel())
    return np.array(results)


@pytest.mark.parametrize("body", [NATIVE, WRITTEN_OUT], ids=["native", "written out"])
@pytest.mark.parametrize("order", list(itertools.permutations("ypq")), ids="".join)
def test_states_are_paired_whatever_their_names_and_order(body, order, tmp_path):
    text = f"(float[1,1,4] x, float[1,1,4] b, float[1,1,4] a) => ({', '.join(order)}) {{ {body} }}"
    path, calls = write(tmp_path, text, **WEIGHTS), normal(7, 1, 1, 4)
    model = read_onnx(path)
    assert [port.name for port in model.inputs + model.outputs] == ["x", "y"]
    assert_close(float_stream(model).run(calls), call_by_call(path, calls, {"a": "p", "b": "q"}))


def block_file(folder, steps):
    return write(
        folder, f"(float[{steps},1,4] x, float[1,1,4] a, float[1,1,4] b) => (y, p, q) {{ {NATIVE} }}", **WEIGHTS
    )


@pytest.mark.parametrize(("steps", "width", "block"), [(3, None, 3), (3, 12, 3), ("T", None, 1), ("T", 8, 2)])
def test_a_step_is_one_call(steps, width, block, tmp_path):
    path, calls = block_file(tmp_path, steps), normal(5, block, 1, 4)
    assert_close(float_stream(read_onnx(path, width=width)).run(calls), call_by_call(path, calls, {"a": "p", "b": "q"}))


def test_data_with_the_width_of_one_frame_makes_a_call_a_window(tmp_path):
    path, calls = block_file(tmp_path, 3), normal(1, 3, 1, 4)
    model = read_onnx(path, width=4)
    assert (model.steps, model.streams) == (3, True)
    assert_close(float_stream(model).run(calls[0]).ravel(), call_by_call(path, calls, {"a": "p", "b": "q"})[0])


def test_a_convolution_cache_is_a_state(tmp_path):
    text = """(float[1,2,1] x, float[1,2,3] past) => (y, later) {
        seen = Concat <axis=2> (past, x)  y = Conv(seen, kernel)  later = Slice(seen, one, four, two) }"""
    path, calls = write(tmp_path, text, kernel=(5, 2, 4), one=[1], two=[2], four=[4]), normal(7, 1, 2, 1)
    assert_close(float_stream(read_onnx(path)).run(calls), call_by_call(path, calls, {"past": "later"}, (1, 2, 3)))


def test_a_second_sequence_is_not_taken_for_a_state(tmp_path):
    text = """(float[T,B,4] x, float[T,B,4] trend) => (float[T,B,4] y) {
        all = LSTM <hidden_size=4> (x, w, r)  h = Squeeze(all, one)  y = Add(h, trend) }"""
    inputs = normal(5, 2, 4), normal(5, 2, 4, seed=2)
    assert imports_faithfully(
        write(tmp_path, text, one=[1], **WEIGHTS), *inputs, input_axes=[1, 1], output_axes=[1]
    ).streams


def test_a_scalar_that_picks_a_branch_is_not_an_input(tmp_path):
    text = """(float[B,T,4] x, int64 sr) => (y) { usual = Equal(sr, rate)
        y = If (usual) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }> }"""
    model = read_onnx(write(tmp_path, text, rate=16000))
    assert "sr = 16000" in model.origin
    assert_close(float_stream(model).run(normal(3, 4)), -normal(3, 4))
    other = read_onnx(tmp_path / "model.onnx", scalars={"sr": 8000})
    assert_close(float_stream(other).run(normal(3, 4)), abs(normal(3, 4)))


@pytest.fixture
def voice():
    return shared("models/silero_vad.onnx"), np.load(shared("models/silero_vad.reference.npz"))


def test_the_voice_detector_imports_exactly(voice):
    path, reference = voice
    np.testing.assert_allclose(float_stream(read_onnx(path, width=576)).run(reference["x"]), reference["y"], atol=1e-4)


def test_the_voice_detector_exports_within_one_percent(voice, tmp_path):
    path, reference = voice
    edgernn.export(path, tmp_path, calib=reference["x"][None])
    for backend, bound in (("native", 0.01), ("tflite", 0.01), ("onnx", 1e-4)):
        y = edgernn.load(tmp_path, backend).run(reference["x"])
        assert relative_error(y, reference["y"]) < bound, backend
        assert np.mean((y > 0.5) == (reference["y"] > 0.5)) >= 0.99
