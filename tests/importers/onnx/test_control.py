import numpy as np
import pytest

from edgernn.errors import UnsupportedModel
from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import imports_faithfully, normal, write

WEIGHTS = {"w": (3, 4), "r": (4, 4), "i0": [0], "i1": [1], "four": [4], "zero": 0, "one": 1, "naught": 0.0, "unit": 1.0}
START = """
    by_time = Transpose <perm=[1,0,2]> (x)  shape = Shape(x)  steps = Gather(shape, one)
    batch = Slice(shape, i0, i1)  size = Concat <axis=0> (batch, four)  start = Expand(naught, size)
"""
CELL = """a = MatMul(now, w)  b = MatMul(h, r)  c = Add(a, b)  z = Sigmoid(c)  n = Tanh(a)
          kept = Mul(z, h)  rest = Sub(unit, z)  fresh = Mul(rest, n)  next = Add(kept, fresh)  out = Identity(next)"""


def keras_loop(folder, shape, place="t", until="steps", read="now = Gather(by_time, {place})"):
    """As tf2onnx writes a recurrent layer that has no ONNX operator of its own."""
    text = f"""(float[{shape},3] x) => (y, last) {{ {START}
        go = Less(zero, steps)  fewer = Sub(steps, one)
        count, last, same, all = Loop (steps, go, zero, start, r) <body = step (
            int64 turn, bool going, int64 t, float[B,4] h, float[4,4] carried) =>
            (bool more, int64 t1, next, held, out) {{
            mirrored = Sub(fewer, t)  {read.format(place=place)}  {CELL.replace("(h, r)", "(h, carried)")}
            t1 = Add(t, one)  more = Less(t1, {until})  held = Identity(carried)
        }}>
        y = Transpose <perm=[1,0,2]> (all) }}"""
    return write(folder, text, **WEIGHTS)


@pytest.mark.parametrize("shape", ["B,T", "B,6", "2,6"])
def test_a_keras_loop_is_a_recurrence(shape, tmp_path):
    model = imports_faithfully(keras_loop(tmp_path, shape), normal(2, 6, 3))
    assert model.streams
    assert [node.op for node in model.graphs[0].nodes].count("mix") == 1


def test_a_loop_may_run_backwards(tmp_path):
    assert not imports_faithfully(keras_loop(tmp_path, "B,T", place="mirrored"), normal(2, 6, 3)).streams


def test_a_loop_may_look_over_the_sequence_that_it_steps_along(tmp_path):
    read = "own = Gather(by_time, t)  mixed = Mul(by_time, own)  now = ReduceMax <keepdims=0> (mixed, i0)"
    assert not imports_faithfully(keras_loop(tmp_path, "B,6", read=read), normal(2, 6, 3)).streams


def test_a_loop_that_stops_early_is_written_out_or_refused(tmp_path):
    imports_faithfully(keras_loop(tmp_path, "B,6", until="fewer"), normal(2, 6, 3))
    with pytest.raises(UnsupportedModel, match="one turn for each step"):
        read_onnx(keras_loop(tmp_path, "B,T", until="fewer"))


@pytest.mark.parametrize("backwards", [0, 1])
def test_scan(backwards, tmp_path):
    text = f"""(float[B,T,3] x) => (last, y) {{ {START}
        last, y = Scan (start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
            scan_input_directions=[{backwards}], scan_output_directions=[{backwards}],
            body = step (float[B,4] h, float[B,3] now) => (next, out) {{ {CELL} }}> }}"""
    assert imports_faithfully(write(tmp_path, text, **WEIGHTS), normal(2, 6, 3)).streams != backwards


def test_a_branch_on_the_data_is_refused(tmp_path):
    text = """(float[1,T,3] x) => (y) { total = ReduceSum <keepdims=0> (x)  large = Greater(total, naught)
        [choice] y = If (large)
            <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }> }"""
    with pytest.raises(UnsupportedModel, match=r'"choice" \(If\): its condition must be constant'):
        read_onnx(write(tmp_path, text, **WEIGHTS))


def test_functions_take_their_callers_attributes(tmp_path):
    text = """(float[B,T,3] x) => (y) { a = local.Leak <slope=0.3> (x)  y = local.Leak <slope=2.0> (a) }
        <domain: "local", opset_import: ["": 18]>
        Leak <slope> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }"""
    imports_faithfully(write(tmp_path, text), normal(2, 6, 3))


def written_out(folder, start=0.0, odd_step=None):
    lines = [
        f"""x{t} = Gather <axis=1> (x, at{t})  a{t} = MatMul(x{t}, w)  b{t} = MatMul(h{t}, r)  c{t} = Add(a{t}, b{t})
            h{t + 1} = {"Sigmoid" if t == odd_step else "Tanh"}(c{t})"""
        for t in range(6)
    ]
    text = f"(float[B,6,3] x) => (h6) {{ {' '.join(lines)} }}"
    return write(folder, text, h0=np.full((1, 4), start), **{f"at{t}": t for t in range(6)}, **WEIGHTS)


@pytest.mark.parametrize(
    ("changes", "products"), [({}, 2), ({"start": 0.5}, 11), ({"odd_step": 0}, 11), ({"odd_step": 3}, 11)]
)
def test_steps_are_rolled_up_only_if_they_are_alike(changes, products, tmp_path):
    model = imports_faithfully(written_out(tmp_path, **changes), normal(2, 6, 3))
    assert sum(len(graph.find("linear")) for graph in model.graphs) == products
