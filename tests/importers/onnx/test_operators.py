"""Each fragment takes `h`, the `[batch, time, 4]` output of a GRU, and must give what ONNX Runtime gives."""

import numpy as np
import pytest

from edgernn.errors import EdgernnError, UnsupportedModel
from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import float_stream, imports_faithfully, normal, write

CONSTANTS = {
    **{"w": (1, 12, 3), "r": (1, 12, 4), "m": (4, 4), "v": (4,), "column": (4, 1), "flat": (32, 2), "places": (8, 4)},
    **{"kernel": (4, 4, 3), "depthwise": (4, 1, 3), "image": (2, 1, 3, 2), "w2": (1, 4, 4), "r2": (1, 4, 4)},
    **{"variance": [0.5, 1, 2, 3.0], "half": 0.5, "two": 2.0, "small": 1e-3, "naught": 0.0, "far": -np.inf},
    **{"first": 0, "one": 1, "last": -1, "third": 2, "i0": [0], "i1": [1], "i2": [2], "i3": [3], "back": [-1]},
    "chomp": [-2],
    **{"end": [2**62], "start": [-(2**62)], "rows": [-1, 4], "halves": [0, 0, 2, 2], "pairs": [0, -1, 8]},
    **{"causal": [0, 0, 2, 0, 0, 0], "sides": [0, 0, 1, 0, 0, 2], "times": [1, 5, 1], "mixed": [3, 0, 0]},
}
TO_CHANNELS = "c = Transpose <perm=[0,2,1]> (h) "
UNARY = "Abs Celu Elu Erf Exp HardSigmoid HardSwish LeakyRelu Mish Neg Relu Selu Sigmoid Softplus Softsign Tanh"

STREAMS = [
    *(f"y = {op}(h)" for op in f"{UNARY} Softmax LogSoftmax LpNormalization Identity Dropout".split()),
    *(f"y = {op}(v, h)" for op in ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean")),
    *(f"y = Reduce{kind} <keepdims=0> (h, {axes})" for kind in ("Sum", "Mean", "Max", "Min") for axes in ("i1", "i2")),
    *(f"a = {op}(h, v) y = Where(a, h, half)" for op in ("Greater", "Less", "GreaterOrEqual", "LessOrEqual")),
    "a = Relu(h) b = Equal(a, naught) c = Not(b) d = Less(h, half) e = And(c, d) f = Or(e, b) y = Cast <to=1> (f)",
    "y = ThresholdedRelu <alpha=0.1> (h)",
    "y = PRelu(h, v)",
    "y = Clip(h, small, half)",
    "a = Exp(h) b = Log(a) c = Reciprocal(a) d = Sqrt(a) e = Div(b, d) f = Pow(c, two) y = Div(e, f)",
    "y = ReduceL2(h, i2)",
    "y = ReduceSumSquare(h, i1)",
    "y = LayerNormalization(h, v, variance)",
    "y = MatMul(h, v)",
    'y = Einsum <equation="btf,gf->bgt"> (h, m)',
    'y = Einsum <equation="btf,btg->bfg"> (h, x)',
    "a = IsNaN(h) y = Where(a, naught, h)",
    "a = Gather <axis=1> (h, last) y = Gemm <transB=1, alpha=0.5, beta=2.0> (a, m, v)",
    "a = Gather <axis=1> (h, first) b = Gather <axis=1> (h, last) y = Sub(a, b)",
    "s = Shape(h) n = Gather(s, one) k = Sub(n, one) y = Gather <axis=1> (h, k)",
    "y = Gather <axis=2> (h, mixed)",
    "y = Slice(h, i1, end, i1, i2)",
    "a = Slice(h, i1, end, i1) b = Slice(h, i0, back, i1) y = Sub(a, b)",
    "y = Slice(h, back, start, i2, back)",
    "a, b = Split <axis=2, num_outputs=2> (h) y = Concat <axis=-1> (b, x, a)",
    "a = Reshape(h, halves) y = Transpose <perm=[0,1,3,2]> (a)",
    "s = Shape(h) a = Reshape(h, rows) b = MatMul(a, m) y = Reshape(b, s)",
    "s = Shape(h) a = ConstantOfShape <value=float[1]{3}> (s) b = Expand(v, s) y = Concat <axis=2> (a, b, h)",
    'y = Pad <mode="reflect"> (h, sides)',
    TO_CHANNELS + "y = BatchNormalization(c, v, v, v, variance)",
    TO_CHANNELS + "p = Pad(c, causal) y = Conv(p, kernel, v)",
    TO_CHANNELS + "y = Conv <strides=[2], dilations=[2], pads=[1,0]> (c, kernel)",
    TO_CHANNELS + "a = Conv <pads=[2,2]> (c, kernel) y = Slice(a, i0, chomp, i2)",
    TO_CHANNELS + "y = Conv <group=4> (c, depthwise, v)",
    TO_CHANNELS + "y = MaxPool <kernel_shape=[2], strides=[2]> (c)",
    TO_CHANNELS + "y = GlobalAveragePool(c)",
    TO_CHANNELS + "y = GlobalMaxPool(c)",
    """a = Unsqueeze(h, i1) b = Conv <pads=[2,1,0,1]> (a, image)
       y = AveragePool <kernel_shape=[1,2], pads=[0,1,0,0]> (b)""",
]
NEED_THE_WHOLE_SEQUENCE = [
    "y = Slice(h, back, start, i1, back)",
    "a = ReduceMean(h, i1) y = Sub(h, a)",
    TO_CHANNELS + 'y = Conv <auto_pad="SAME_UPPER"> (c, kernel)',
    TO_CHANNELS + "y = MaxPool <kernel_shape=[3], pads=[1,1]> (c)",
    TO_CHANNELS + "y = AveragePool <kernel_shape=[3], pads=[1,1]> (c)",
    TO_CHANNELS + "s = MatMul(h, column) a = Softmax <axis=1> (s) y = MatMul(c, a)",
    "q = Slice(h, back, end, i1) k = Transpose <perm=[0,2,1]> (h) s = MatMul(q, k) a = Softmax(s) y = MatMul(a, h)",
    """a = Slice(h, back, end, i1) b = Tile(a, times) c = Transpose <perm=[1,0,2]> (b)
       d = RNN <hidden_size=4> (c, w2, r2) e = Squeeze(d, i1) y = Transpose <perm=[1,0,2]> (e)""",
]
NEED_THE_LENGTH = [
    "a = Flatten(h) y = MatMul(a, flat)",
    "y = Gather <axis=1> (h, third)",
    "y = Slice(h, i0, i3, i1)",
    "y = Add(h, places)",
    "y = Reshape(h, pairs)",
    "y = Concat <axis=1> (h, h)",
    "s = Shape(h) n = Gather(s, one) f = Cast <to=1> (n) y = Div(h, f)",
    "s = Shape(h) n = Gather(s, one) a = Greater(n, third) y = Where(a, h, half)",
    TO_CHANNELS + "s = MatMul(h, c) a = Softmax(s) y = MatMul(a, h)",
    TO_CHANNELS + "y = InstanceNormalization(c, v, variance)",
    TO_CHANNELS + "y = Conv <pads=[2,2]> (c, kernel)",
    TO_CHANNELS + 'y = Conv <auto_pad="SAME_LOWER", strides=[2]> (c, kernel)',
]


def after_a_gru(folder, fragment, shape="B,T"):
    text = f"""(float[{shape},3] x) => (y) {{
        by_time = Transpose <perm=[1,0,2]> (x)
        all = GRU <hidden_size=4> (by_time, w, r)
        squeezed = Squeeze(all, i1)
        h = Transpose <perm=[1,0,2]> (squeezed)
        {fragment}
    }}"""
    return write(folder, text, **CONSTANTS)


@pytest.mark.parametrize("shape", ["B,T", "2,8"])
@pytest.mark.parametrize("fragment", STREAMS + NEED_THE_WHOLE_SEQUENCE)
def test_operators_match_onnx_runtime(fragment, shape, tmp_path):
    model = imports_faithfully(after_a_gru(tmp_path, fragment, shape), normal(2, 8, 3))
    assert model.streams or fragment not in STREAMS
    assert model.steps == (None if shape == "B,T" else 8)


@pytest.mark.parametrize("fragment", NEED_THE_LENGTH)
def test_an_open_length_is_asked_for_where_it_matters(fragment, tmp_path):
    path = after_a_gru(tmp_path, fragment)
    with pytest.raises(UnsupportedModel, match="--window"):
        read_onnx(path)
    model = imports_faithfully(path, normal(2, 8, 3), steps=8)
    assert model.steps == 8
    if "Shape" not in fragment:
        with pytest.raises(EdgernnError, match="9 steps"):
            float_stream(model).run(normal(9, 3))
    imports_faithfully(after_a_gru(tmp_path, fragment, "2,8"), normal(2, 8, 3))


def operators_in(model):
    return {node.op for graph in model.graphs for node in graph.nodes}


@pytest.mark.parametrize(
    ("fragment", "fused"),
    [
        ("g = Tanh(h) a = Pow(h, two) b = Mul(g, g) c = Add(a, b) d = Add(c, small) y = Sqrt(d)", "hypot"),
        ("a = Mul(h, h) b = ReduceMean(a, i2) c = Add(b, small) d = Sqrt(c) y = Div(h, d)", "rms_normalize"),
        ("a = Greater(h, half) b = Where(a, far, h) y = Softmax(b)", "softmax"),
    ],
)
def test_patterns_that_would_lose_precision_become_one_operator(fragment, fused, tmp_path):
    model = imports_faithfully(after_a_gru(tmp_path, fragment), normal(2, 8, 3) / 2)
    assert fused in operators_in(model)
    assert not {"function", "select", "div"} & operators_in(model)


def test_every_obstacle_is_listed_with_its_node(tmp_path):
    fragment = """[odd] a = Acos(h)  [picky] b = Relu <leak=1> (a)  [cut] c = Cast <to=7> (h)  d = Cast <to=1> (c)
                  [unused] e = Asin(h)  y = Add(b, d)"""
    with pytest.raises(UnsupportedModel, match=r"model\.onnx") as refusal:
        read_onnx(after_a_gru(tmp_path, fragment))
    assert refusal.value.obstacles == [
        'node "odd" (Acos): this operator is not supported',
        'node "picky" (Relu): its attribute "leak" is not supported',
        'node "cut" (Cast): it cuts the fraction off computed values',
    ]


def test_samples_of_a_batch_are_not_mixed(tmp_path):
    with pytest.raises(UnsupportedModel, match="mixes the samples"):
        read_onnx(after_a_gru(tmp_path, "a = ReduceMean(h, i0) y = Sub(h, a)", "2,8"))


def test_tokens_given_as_floats_are_looked_up_and_masked(tmp_path):
    text = """(float[B,T] x) => (y) {
        padding = Equal(x, naught)  tokens = Cast <to=6> (x)  rows = Gather(table, tokens)
        mask = Unsqueeze(padding, i2)  kept = Where(mask, naught, rows)  y = ReduceSum(kept, i1) }"""
    path = write(tmp_path, text, table=(9, 4), naught=0.0, i1=[1], i2=[2])
    (port,) = imports_faithfully(path, np.float32([[3, 8, 1, 0, 0], [0, 2, 2, 7, 1]])).inputs
    assert (port.kind, port.vocabulary) == ("token", 9)


def test_arithmetic_on_tokens_goes_into_the_table(tmp_path):
    """Keras wraps negative tokens around, and a loop in Python looks up one step at a time."""
    text = """(int64[2,4] x) => (y, z) {
        negative = Less(x, zero)  wrapped = Add(x, nine)  tokens = Where(negative, wrapped, x)  later = Sub(tokens, one)
        y = Gather(table, later)  third = Gather <axis=1> (x, two)  z = Gather(table, third) }"""
    imports_faithfully(write(tmp_path, text, table=(9, 4), zero=0, one=1, two=2, nine=9), np.array([[3, 8, 1, 0]] * 2))
