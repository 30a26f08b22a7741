import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as conformance
from onnx.backend.test.case.node import gru, lstm, rnn  # noqa: F401 (importing them registers their cases)

from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import assert_close, float_stream, imports_faithfully, normal, write

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CASES = [case for case in conformance._NodeTestCases if case.model.graph.node[0].op_type in GATES]


def test_all_conformance_cases_were_found():
    assert len(CASES) >= 18


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_conformance(case, tmp_path):
    (x, *weights), expected = case.data_sets[0]
    source = onnx.ModelProto.FromString(case.model.SerializeToString())
    for port, values in zip(source.graph.input[1:], weights, strict=True):
        source.graph.initializer.append(numpy_helper.from_array(values, port.name))
    onnx.save(source, tmp_path / "case.onnx")
    model = read_onnx(tmp_path / "case.onnx")
    batch_first = any(attr.name == "layout" and attr.i for attr in source.graph.node[0].attribute)
    for sample, sequence in enumerate(x if batch_first else x.swapaxes(0, 1)):
        got = float_stream(model).run(sequence)
        for ours, theirs in zip(got.values() if isinstance(got, dict) else [got], expected, strict=True):
            theirs = theirs.take(sample, 0 if batch_first else -2)
            assert_close(ours, theirs)


def cell_file(folder, op, attributes, ways):
    rows, more = GATES[op] * 4, ", start, p" * (op == "LSTM")
    return write(
        folder,
        f"""(float[T,B,3] x, int32[B] lengths, float[{ways},B,4] start) => (y) {{
            y = {op} <hidden_size=4, {attributes}> (x, w, r, b, lengths, start {more}) }}""",
        w=(ways, rows, 3),
        r=(ways, rows, 4),
        b=(ways, 2 * rows),
        p=(ways, 12),
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "option"),
    [
        ("RNN", "clip=0.5"),
        ("GRU", "linear_before_reset=0"),
        ("GRU", "linear_before_reset=1, clip=0.7"),
        ("LSTM", "input_forget=0"),
        ("LSTM", "input_forget=1"),
        ("LSTM", "clip=0.4"),
    ],
)
def test_options_with_lengths_peepholes_and_a_given_start(op, option, direction, tmp_path):
    ways = 1 + (direction == "bidirectional")
    path = cell_file(tmp_path, op, f'{option}, direction="{direction}"', ways)
    inputs = normal(6, 3, 3), np.int32([6, 1, 4]), normal(ways, 3, 4)
    model = imports_faithfully(path, *inputs, input_axes=[1, 0, 1], output_axes=[2])
    assert model.streams == (direction == "forward")
    assert [port.kind for port in model.inputs] == ["real", "count", "real"]


@pytest.mark.parametrize(
    "functions",
    [
        'activations=["HardSigmoid", "Relu", "Softsign"], activation_alpha=[0.3], activation_beta=[0.4]',
        'activations=["Sigmoid", "LeakyRelu", "ScaledTanh"], activation_alpha=[0.1, 0.9], activation_beta=[0.7]',
        'activations=["Sigmoid", "Elu", "Affine"], activation_alpha=[0.8, 0.5], activation_beta=[0.1]',
        'activations=["Sigmoid", "ThresholdedRelu", "Softplus"], activation_alpha=[0.2]',
    ],
)
def test_activations(functions, tmp_path):
    text = f"(float[T,B,3] x) => (float[1,B,4] c) {{ y, h, c = LSTM <hidden_size=4, {functions}> (x, w, r) }}"
    path = write(tmp_path, text, w=(1, 16, 3), r=(1, 16, 4))
    imports_faithfully(path, normal(5, 2, 3), input_axes=[1], output_axes=[1])


@pytest.mark.parametrize("shape", ["T,B,3", "5,B,3", "T,2,3", "5,2,3"])
def test_time_is_the_axis_that_the_cell_steps_along(shape, tmp_path):
    def file(shape, before):
        text = f"(float[{shape}] x) => (float[1,B,4] h) {{ t = {before} (x)  y, h = GRU <hidden_size=4> (t, w, r) }}"
        return write(tmp_path, text, w=(1, 12, 3), r=(1, 12, 4))

    time, batch, features = shape.split(",")
    x = normal(5, 2, 3)
    imports_faithfully(file(shape, "Identity"), x, input_axes=[1], output_axes=[1])
    imports_faithfully(
        file(f"{batch},{time},{features}", "Transpose <perm=[1,0,2]>"), x.swapaxes(0, 1), output_axes=[1]
    )
    channels_first = file(f"{batch},{features},{time}", "Transpose <perm=[2,0,1]>")
    assert imports_faithfully(channels_first, x.transpose(1, 2, 0), output_axes=[1]).inputs[0].time_axis == 1


def test_a_sequence_of_one_step_keeps_its_shapes(tmp_path):
    text = """(float[B,1,3] x) => (y) {
        t = Transpose <perm=[1,0,2]> (x)  all, h = GRU <hidden_size=4> (t, w, r)  y = Squeeze(h, zero) }"""
    assert imports_faithfully(write(tmp_path, text, w=(1, 12, 3), r=(1, 12, 4), zero=[0]), normal(2, 1, 3)).steps == 1
