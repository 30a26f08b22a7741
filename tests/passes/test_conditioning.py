"""Rewrites that calibration makes for precision or speed. None may change what the model computes."""

import numpy as np
import pytest

from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run
from edgernn.ir.model import Port
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import quantize
from tests.networks import add_dense, noise, recurrent_model
from tests.support import relative_error


def error_of(model, calibration, x):
    return relative_error(run(quantize(calibration, "int16"), {"x": x})["y"], run(model, {"x": x})["y"])


def test_a_cell_written_as_two_products_has_one_for_each_gate():
    g, rng = Builder(), np.random.default_rng(0)
    x, h = g.input(Port("x", 3, TIME)), g.state("h", 4, TIME)
    share, candidate = g.split(add_dense(g, x, 8, rng) + add_dense(g, h, 8, rng) + rng.normal(size=8), 2)
    model = g.build({"y": g.update(h, g.mix(g.sigmoid(share), h, g.tanh(candidate)))})
    calibration = calibrate(model, {"x": noise(3)})
    (graph,) = calibration.model.graphs
    assert [graph.nodes[index]["weights"].shape for index in graph.find("linear")] == [(4, 7), (4, 7)]
    assert error_of(model, calibration, noise(3, seed=2)) < 0.01


def test_quiet_bins_of_a_spectrum_keep_their_precision(monkeypatch):
    g, rng, loudness = Builder(), np.random.default_rng(0), np.array([[1], [1 / 2000], [1 / 2000]])
    x = g.input(Port("x", 8, TIME))
    spectrum = g.elementwise("hypot", *(g.linear(rng.normal(size=(3, 8)) * loudness, x) for _ in range(2)))
    model = g.build({"y": g.linear([[0, 2000, -2000]], spectrum)})
    lifted = error_of(model, calibrate(model, {"x": noise(8)}), noise(8, seed=2))
    monkeypatch.setattr("edgernn.passes.calibrate.lift_quiet_bins", lambda graph, *_: graph)
    assert lifted < error_of(model, calibrate(model, {"x": noise(8)}), noise(8, seed=2)) / 2


@pytest.mark.parametrize(("counts", "is_pcm"), [(32768, True), (1024, False), (30000, False)])
def test_pcm_goes_in_as_its_own_counts(counts, is_pcm):
    x = np.float32(np.rint(noise(4) / 8 * counts) / counts)
    (port,) = calibrate(recurrent_model(inputs=4, units=4), {"x": x}).model.inputs
    assert (port.scale[0] == 2**-15) == is_pcm
