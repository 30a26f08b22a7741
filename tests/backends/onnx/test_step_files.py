import numpy as np
import onnx
import pytest

from edgernn.backends.onnx import render
from edgernn.backends.onnx.operators import OPERATORS
from edgernn.backends.plan import Plan
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run, run_raw
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Port
from edgernn.ir.ops import FUNCTIONS, REAL
from edgernn.layers.sound import pcm_input
from edgernn.runtime.onnx import OnnxStep, open_session
from tests.networks import add_cell, noise, recurrent_model


def files_of(model):
    return render(Plan("net", model, model))


def assert_runs_alike(model, inputs, tolerance=1e-5):
    files = list(files_of(model).values())
    for content in files:
        onnx.checker.check_model(content, full_check=True)
    sessions = [open_session(content) for content in files]
    got = run_raw(model, inputs, lambda: list(map(OnnxStep, sessions, model.graphs)))
    for name, expected in run(model, inputs).items():
        for ours, theirs in zip(got[name], expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", ["lstm", "gru", "gru_reset_before", "rnn"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_cells_run_as_in_the_interpreter(kind, bidirectional):
    model = recurrent_model(kind, units=8, bidirectional=bidirectional)
    assert_runs_alike(model, {"x": [x[:steps] for x, steps in zip(noise(6), (24, 3, 9), strict=False)]})


def test_states_follow_x_and_y_in_one_order():
    graph = onnx.load_from_string(files_of(recurrent_model("lstm"))["net.onnx"]).graph
    assert [x.name for x in graph.input] == ["x", "state0_h", "state1_c"]
    assert [y.name for y in graph.output] == ["y", "state0_h_next", "state1_c_next"]


def test_a_model_that_cannot_stream_has_a_file_for_each_stage():
    assert list(files_of(recurrent_model(bidirectional=True))) == ["net_stage0.onnx", "net_stage1.onnx"]


def test_strides_and_initial_states_need_only_zeros_from_the_caller():
    g, rng = Builder(), np.random.default_rng(0)
    x = g.sample(g.window(g.input(Port("x", 2, TIME)), 3), 2, 2)
    assert_runs_alike(g.build({"y": add_cell(g, x, "gru", 4, rng, h0=rng.normal(size=4))}), {"x": noise(2, 2)})


def test_every_operator_is_written():
    assert set(OPERATORS) == {*REAL, "const"}
    g = Builder()
    x, token = g.input(Port("const0", 6, TIME)), g.input(Port("token", 1, TIME, "token"))
    a, b = g.split(x, 2)
    mask = g.elementwise("greater", x, 0)
    results = [
        *(g.elementwise(op, a, b) for op in ("add", "sub", "mul", "div", "max", "min", "hypot")),
        *(g.function(name, x) for name in FUNCTIONS),
        *(g.clip(x, *bounds) for bounds in ((0, np.inf), (-np.inf, 0.3), (-1, 1))),
        *(g.matvec(x, a, transposed) for transposed in (False, True)),
        *(g.softmax(x, groups, flags) for groups in (1, 3) for flags in (None, mask)),
        g.select(mask, x, 2),
        g.reduce_sum(x, 2, 0.3),
        g.reduce_max(x, 3),
        g.rms_normalize(x, 0.01),
        g.gather(x, [5, 0, 0]),
        g.lookup(np.arange(8).reshape(4, 2), token),
    ]
    inputs = {"const0": noise(6, 1, 8), "token": [np.arange(-2, 6)[:, None]]}
    assert_runs_alike(g.build({"y": g.concat(*results)}), inputs)


def test_the_audio_front_end_is_inside_the_file():
    g, mel = Builder(), LogMel.for_rate(8000)
    assert_runs_alike(g.build({"y": pcm_input(g, "x", mel.bands, mel)}), {"x": noise(mel.hop, 1, 5) / 8}, 1e-3)
