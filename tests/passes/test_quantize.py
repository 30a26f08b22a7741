"""The integer model follows the float one, and stays sane far outside its calibration."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgernn.errors import EdgernnError
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run, run_raw
from edgernn.ir.model import Port
from edgernn.layers.recurrent import Cell, lstm
from edgernn.passes.calibrate import calibrate
from edgernn.passes.cell_range import tighten_cells
from edgernn.passes.held_out import HeldOut
from edgernn.passes.quantize import matrices, quantize
from edgernn.passes.rounding import Rounder
from edgernn.passes.search import BoundNotMet, cheapest
from edgernn.passes.statistics import Moments
from tests.networks import add_cell, add_dense, noise, random_matrix, recurrent_model
from tests.support import relative_error

CELLS = st.sampled_from(["lstm", "gru", "gru_reset_before", "rnn"])


def prepared(model, x, **options):
    return calibrate(model, {"x": x[8:]}, **options), HeldOut(model, {"x": x[:8]})


def network(body, inputs=4):
    g = Builder()
    with g.layer("body"):
        return g.build({"y": body(g, g.input(Port("x", inputs, TIME)), np.random.default_rng(0))})


@given(CELLS, st.integers(1, 9), st.integers(2, 20), st.booleans())
def test_each_step_of_the_ladder_is_closer(kind, inputs, units, bidirectional):
    calibration, held_out = prepared(recurrent_model(kind, inputs, units, bidirectional=bidirectional), noise(inputs))
    assert held_out.error(quantize(calibration, "int8")) < 0.04
    assert held_out.error(quantize(calibration, "int16")) < 0.012
    assert held_out.error(quantize(calibration, "int16", matrices(calibration.model))) < 0.002


OPERATORS = {
    "softmax": lambda g, x, rng: g.softmax(add_dense(g, x, 12, rng) * 4, groups=2),
    "masked softmax": lambda g, x, rng: g.softmax(x * 3, mask=g.elementwise("greater", g.const([1, 0, 1, 1]), 0.5)),
    "rms_normalize": lambda g, x, rng: g.rms_normalize(x * 0.01, 1e-6),
    "hypot": lambda g, x, rng: g.elementwise("hypot", *g.split(x, 2)),
    "div": lambda g, x, rng: x / (x * x + 1),
    "function": lambda g, x, rng: g.function("softplus", x) + g.function("erf", x),
    "matvec": lambda g, x, rng: g.matvec(g.window(x, 3), x),
    "reductions": lambda g, x, rng: g.concat(g.reduce_sum(x, 2, 0.3), g.reduce_max(x)),
    "relu": lambda g, x, rng: g.clip(add_dense(g, x, 5, rng) * 100, 0),
    "min and max": lambda g, x, rng: g.elementwise("max", g.elementwise("min", x, 0.5), g.tanh(x)),
    "running mean": lambda g, x, rng: g.update(
        mean := g.state("mean", 4, x.timeline), mean + (x - mean) / (g.step_number(x.timeline) + 1)
    ),
    "tiny weights": lambda g, x, rng: g.linear(random_matrix(rng, 3, 4) * 1e-9, x),
    "huge weights": lambda g, x, rng: g.linear(random_matrix(rng, 3, 4) * 1e9, x),
    "a dead row": lambda g, x, rng: g.linear([[0, 0, 0, 0], [1, 2, 3, 4]], x, [5, 0]),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_keeps_its_meaning(name):
    calibration, held_out = prepared(network(OPERATORS[name]), noise(4))
    assert held_out.error(quantize(calibration, "int16", matrices(calibration.model))) < 0.003


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-1000, 1000)), min_size=4, max_size=4), st.booleans())
def test_channels_may_differ_by_orders_of_magnitude(channels, convolved):
    spread = 10.0 ** np.array([power for power, _ in channels])
    mean = spread * [offset for _, offset in channels]

    def body(g, x, rng):
        seen = g.sample(g.window(x, 3), 2) if convolved else x
        return add_dense(g, add_cell(g, (seen - mean) / spread, "gru", 8, rng), 4, rng) * spread + mean

    x = np.float32(noise(4) * spread + mean)
    calibration, held_out = prepared(network(body), x)
    got, expected = (
        np.vstack(y["y"]) for y in (run(quantize(calibration, "int16"), held_out.inputs), held_out.expected)
    )
    assert max(relative_error(got[:, channel], expected[:, channel]) for channel in range(4)) < 0.02


def test_a_channel_that_never_moves_does_not_coarsen_the_others():
    x = noise(4)
    x[..., 2] = 9.81
    model = network(lambda g, x, rng: add_cell(g, (x - [0, 0, 9.81, 0]) / [1, 1, 1e-3, 1], "lstm", 8, rng))
    calibration, held_out = prepared(model, x)
    assert held_out.error(quantize(calibration, "int16")) < 0.01


def test_with_an_input_scale_the_integers_are_the_sensors_counts():
    scale = np.array([1 / 16384, 1 / 131, 0.25])
    counts = np.rint(noise(3) * [3000, 40, 5] + [16384, 0, -900]).astype(np.int64)
    normal = lambda g, x, rng: add_cell(g, (x / scale - [16384, 0, -900]) / [3000, 40, 5], "gru", 8, rng)  # noqa: E731
    calibration, held_out = prepared(network(normal, 3), np.float32(counts * scale), input_scale=scale)
    model = quantize(calibration, "int16")
    got = model.outputs[0].to_real(np.array(run_raw(model, {"x": counts[:8]})["y"]))
    assert relative_error(got, held_out.expected["y"]) < 0.01


def test_data_that_an_input_scale_cannot_hold_is_refused():
    with pytest.raises(EdgernnError, match=r"channel \d of the calibration data reaches"):
        prepared(recurrent_model(inputs=3), noise(3), input_scale=np.array([1e-5]))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_the_state_recovers_from_inputs_far_beyond_calibration(kind):
    source = recurrent_model(kind, 3, 12)
    model = quantize(prepared(source, noise(3))[0], "int16")
    calm = noise(3, 1, 300, seed=5)[0]
    wild = np.vstack([np.full((500, 3), 1e9), np.full((5, 3), np.nan), np.full((5, 3), -np.inf), calm])
    assert relative_error(run(model, {"x": [wild]})["y"][0][-100:], run(source, {"x": [calm]})["y"][0][-100:]) < 0.01


def test_compensated_rounding_beats_plain_rounding_and_keeps_zeros():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 40)) * 100 + rng.normal(size=(2000, 40))
    weights = rng.uniform(-120, 120, (16, 40))
    weights[:8, 4:8] = 0
    moments = Moments.empty(40)
    moments.add(x[:1000])
    rounded = Rounder(moments, np.ones(40)).round(weights)
    assert np.std(x[1000:] @ (rounded - weights).T) < np.std(x[1000:] @ (np.rint(weights) - weights).T) / 3
    assert not rounded[:8, 4:8].any()


def test_auto_takes_the_cheapest_form_that_meets_the_bound():
    calibration, held_out = prepared(recurrent_model("lstm"), noise(6, 64))
    choices = [cheapest(calibration, held_out, "auto", bound) for bound in (0.1, 0.01, 0.002)]
    assert [(c.precision, bool(c.refined)) for c in choices] == [("int8", False), ("int16", False), ("int16", True)]
    assert cheapest(calibration, held_out, "int8", 1e-6).error == choices[0].error
    with pytest.raises(BoundNotMet, match=r'(?s)layer "(lstm|dense)".*--max-error.*--format'):
        cheapest(calibration, held_out, "auto", 1e-6)


def test_auto_is_not_misled_by_one_large_output_channel():
    model = network(lambda g, x, rng: add_dense(g, add_cell(g, x, "gru", 16, rng), 2, rng) + [101_325, 0])  # noqa: RUF005
    calibration, held_out = prepared(model, noise(4, 64))
    assert held_out.error(quantize(calibration, "int8")) < 1e-4
    got = run(cheapest(calibration, held_out, "auto", 0.005).model, held_out.inputs)["y"]
    assert relative_error(np.vstack(got)[:, 1], np.vstack(held_out.expected["y"])[:, 1]) < 0.005


def test_auto_is_not_misled_by_a_classifier_that_is_sure_of_its_calibration_data():
    model = network(lambda g, x, rng: g.softmax(g.linear([[40, 0, 0, 0], [0, 40, 0, 0]], g.last(x))))
    sure = np.float32(noise(4, 64) * 0.05 + np.eye(4)[np.arange(64) % 2, None] * 3)
    calibration, held_out = prepared(model, sure)
    assert held_out.error(quantize(calibration, "int8")) < 1e-3
    unsure = HeldOut(model, {"x": noise(4, 200, seed=3) * 0.05 + 1.5})
    assert unsure.error(cheapest(calibration, held_out, "auto", 0.005).model) < 0.005


def test_one_cell_that_runs_away_does_not_stall_the_slow_ones_of_a_masked_layer():
    def body(g, x, rng):
        bias = np.repeat([-3.0, 4.5, 0, 2], 6)
        bias[[0, 6, 12]] = 9  # the first unit adds one at every step and never forgets
        cell = Cell(random_matrix(rng, 24, 4) / 4, np.zeros((24, 6)), bias)
        return g.last(lstm(g, x, cell, mask=g.elementwise("greater", g.reduce_max(x), -9))[0])

    model, x = replace(network(body), steps=200), np.repeat(noise(4, 48, 1), 200, axis=1)
    calibration, held_out = prepared(model, x)
    loose = held_out.error(quantize(calibration, "int16"))
    tighten_cells(calibration, model, {"x": x[8:]})
    assert held_out.error(quantize(calibration, "int16")) < loose / 4


def test_a_refined_cell_has_both_range_and_resolution_on_an_endless_stream():
    def body(g, x, rng):
        bias = np.repeat([-3.0, 4.5, 0, 2], 6)
        kernel = random_matrix(rng, 24, 4) / 4
        bias[[0, 6]], kernel[12] = (9, 6), 5  # the first unit counts up and down, into the hundreds
        return lstm(g, x, Cell(kernel, np.zeros((24, 6)), bias))[0]

    model = network(body)
    calibration = calibrate(model, {"x": np.repeat(noise(4, 40, 1), 200, axis=1)})
    stream = HeldOut(model, {"x": np.repeat(noise(4, 2, 10, seed=2), 200, axis=1)})
    coarse = stream.error(quantize(replace(calibration, wide_cells=[[]]), "int16", matrices(calibration.model)))
    assert stream.error(quantize(calibration, "int16", matrices(calibration.model))) < coarse / 20
