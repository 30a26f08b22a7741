import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given
from hypothesis import strategies as st

from edgernn.backends.tflite.convert import convert, run_lowered
from edgernn.backends.tflite.flatbuffer import BUILTINS
from edgernn.backends.tflite.lowering import RULES
from edgernn.ir.fixed import INTEGER
from edgernn.ir.interpret import run
from edgernn.passes.calibrate import calibrate
from edgernn.passes.error import output_error
from edgernn.passes.held_out import HeldOut
from edgernn.passes.search import BoundNotMet
from tests.backends.tflite.models import MODELS, converted, inputs_for, source_of
from tests.backends.tflite.runtimes import RUNTIMES, litert
from tests.networks import noise, recurrent_model
from tests.support import relative_error

CELLS = ["lstm", "gru", "gru_reset_before", "rnn"]


def error_in(runtime, result, source, inputs):
    return output_error(run_lowered(result.model, result.stages, inputs, RUNTIMES[runtime]), run(source, inputs))


def flatbuffer_of(kind, precision="auto"):
    return converted(kind, precision).stages[0].flatbuffer


def names_of(details):
    return [detail["name"] for detail in details]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("kind", MODELS)
def test_every_runtime_stays_within_the_bound(kind, runtime):
    assert error_in(runtime, converted(kind), source_of(kind), inputs_for(kind, [12, 7, 12, 4], seed=2)) < 0.01


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(("kind", "precision", "bound"), [("lstm", "int16", 0.005), ("gru", "int8", 0.025)])
def test_a_long_stream_ends_as_well_as_it_began(kind, precision, bound, runtime):
    result, inputs = converted(kind, precision), inputs_for(kind, [2000], seed=2)
    (got,) = run_lowered(result.model, result.stages, inputs, RUNTIMES[runtime])["y"]
    assert relative_error(got[-500:], run(source_of(kind), inputs)["y"][0][-500:]) < bound


def test_the_models_hold_every_operator_of_both_languages():
    results = [converted(kind) for kind in MODELS] + [converted("gru", "int8")]
    ours = {node.op for result in results for graph in result.model.graphs for node in graph.nodes}
    assert ours >= set(INTEGER) and set(RULES) | {"linear", "log_mel"} == set(INTEGER) | {"const"}
    assert {code for result in results for stage in result.stages for code in stage.subgraph.operator_codes} == {
        *BUILTINS
    }


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_operator_saturates_as_the_integer_interpreter_does(runtime):
    """On inputs at and far beyond the ends of the range, where a wrapped value would be off by all of it."""
    result, rng = converted("every operator"), np.random.default_rng(0)
    inputs = inputs_for("every operator", [8])
    extremes = rng.choice([-1e6, 1e6, 0, 1e-3], (8, 96))
    extremes[:3] = [[-1e6], [1e6], [0]]
    inputs = {"x": [extremes], "token": [np.vstack([[-5], [2**31 - 1], inputs["token"][0][2:]])]}
    got, expected = (
        run_lowered(result.model, result.stages, inputs, RUNTIMES[runtime]),
        run(result.choice.model, inputs),
    )
    for port in result.model.outputs:
        assert np.abs(got[port.name][0] - expected[port.name][0]).max() <= 32 * port.scale[0], port.name


@given(st.sampled_from(CELLS), *[st.integers(1, 40)] * 3, st.sampled_from(["int8", "int16"]))
def test_any_shape_is_as_close_in_tflm_as_the_c_is(kind, inputs, units, outputs, precision):
    source = recurrent_model(kind, inputs, units, outputs)
    held_out = HeldOut(source, {"x": noise(inputs, 4, seed=2)})
    result = convert(calibrate(source, {"x": noise(inputs)}), held_out, precision, 0.01)
    allowed = {"int8": 0.03, "int16": 0.001}[precision] + 1.5 * held_out.error(result.choice.model)
    assert error_in("TFLM", result, source, held_out.inputs) < allowed


@pytest.mark.parametrize("kind", MODELS)
def test_tensors_are_integers_and_constants_are_aligned(kind):
    for stage in converted(kind).stages:
        assert all(
            np.issubdtype(tensor["dtype"], np.integer) for tensor in litert(stage.flatbuffer).get_tensor_details()
        )
        model, start = schema.Model.GetRootAs(stage.flatbuffer), np.frombuffer(stage.flatbuffer, np.uint8).ctypes.data
        constants = [model.Buffers(index).DataAsNumpy() for index in range(1, model.BuffersLength())]
        assert all((constant.ctypes.data - start) % 16 == 0 for constant in constants)


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_the_precision_is_the_width_of_what_enters_the_products(precision):
    operators = converted("lstm", precision).stages[0].subgraph.operators
    products = [operator.inputs for operator in operators if operator.code == "FULLY_CONNECTED"]
    assert [(x.dtype.name, weights.dtype.name, weights.shape) for x, weights, _ in products] == [
        (precision, "int8", (4 * 32, 6 + 32)),
        (precision, "int8", (6, 32)),
    ]


def test_a_16_bit_product_has_the_one_scale_that_cmsis_nn_takes():
    details = litert(flatbuffer_of("gru", "int16")).get_tensor_details()
    assert max(len(tensor["quantization_parameters"]["scales"]) for tensor in details) == 1


@pytest.mark.parametrize("kind", ["lstm", "classifier", "strided"])
def test_a_user_needs_only_the_details_and_zeros(kind):
    """x, then the states; y, then the states in the same order and at the same scales."""
    interpreter, (x,) = litert(flatbuffer_of(kind)), inputs_for(kind, [12], seed=2)["x"]
    (first, *states), (result, *next_states) = interpreter.get_input_details(), interpreter.get_output_details()
    assert names_of([first, result, *next_states]) == ["x", "y", *(name + "_next" for name in names_of(states))]
    assert [state["quantization"] for state in states] == [state["quantization"] for state in next_states]
    held, rows = [np.zeros(state["shape"], state["dtype"]) for state in states], []
    for sample in x:
        interpreter.set_tensor(first["index"], np.rint(sample[None] / first["quantization"][0]).astype(np.int16))
        for state, values in zip(states, held, strict=True):
            interpreter.set_tensor(state["index"], values)
        interpreter.invoke()
        held = [interpreter.get_tensor(state["index"]) for state in next_states]
        if states[-1]["name"] != "ready" or held[-1].item():
            rows.append(interpreter.get_tensor(result["index"])[0] * result["quantization"][0])
    (expected,) = run(source_of(kind), {"x": [x]})["y"]
    assert relative_error(rows if expected.ndim == 2 else rows[-1], expected) < 0.01


@pytest.mark.parametrize(("kind", "names"), [("uneven", ["x", "y"]), ("weather", ["x_normalized", "y_normalized"])])
def test_ports_keep_their_units_unless_a_channel_would_be_lost(kind, names):
    result, inputs = converted(kind, "int16"), inputs_for(kind, [200], seed=2)
    interpreter = litert(result.stages[0].flatbuffer)
    assert names_of([interpreter.get_input_details()[0], interpreter.get_output_details()[0]]) == names
    got, expected = run_lowered(result.model, result.stages, inputs)["y"][0], run(source_of(kind), inputs)["y"][0]
    assert max(map(relative_error, got.T, expected.T)) < 0.01


def test_auto_climbs_from_int8_to_residual_matrices_and_then_gives_up():
    loose, usual, tight = (converted("lstm", "auto", bound).choice for bound in (0.05, 0.01, 0.002))
    assert [(each.precision, bool(each.refined)) for each in (loose, usual, tight)] == [
        ("int8", False),
        ("int16", False),
        ("int16", True),
    ]
    assert error_in("TFLM", converted("lstm", "auto", 0.002), source_of("lstm"), inputs_for("lstm", [100], 2)) < 0.002
    with pytest.raises(BoundNotMet, match=r"(?s)the \.tflite is .* --max-error"):
        converted("lstm", "auto", 1e-6)


def test_a_row_that_is_nearly_all_bias_costs_the_others_nothing():
    source = recurrent_model("lstm")
    gates = source.graphs[0].nodes[source.graphs[0].find("linear")[0]]
    gates["weights"][::7] *= 1e-5
    gates["bias"][::7] = 3
    held_out = HeldOut(source, {"x": noise(6, 8, seed=2)})
    result = convert(calibrate(source, {"x": noise(6)}), held_out, "int16", 0.01)
    assert result.choice.error < 1.2 * held_out.error(result.choice.model)
