import numpy as np
import pytest

from edgernn.ir.builder import TIME, Builder
from edgernn.ir.model import Port
from edgernn.layers.masks import differs
from edgernn.passes.calibrate import calibrate
from edgernn.passes.held_out import HeldOut
from edgernn.passes.quantize import quantize
from tests.networks import add_cell, noise


@pytest.mark.parametrize("options", [{}, {"one_scale": True}, {"input_scale": np.full(3, 0.002)}], ids=str)
@pytest.mark.parametrize("padding", [0, -1, 0.3, -999, 1e9])
def test_padding_is_still_masked_in_integers(padding, options):
    g = Builder()
    x = g.input(Port("x", 3, TIME))
    mask = g.reduce_max(differs(g, x, g.const(padding)))
    model = g.build({"y": add_cell(g, g.select(mask, x, 0), "gru", 8, np.random.default_rng(0), mask=mask)})
    data = np.float32(noise(3) * [0.2, 1, 3] + [1, 0, -4])
    data[::2, 10:20] = padding
    integer = quantize(calibrate(model, {"x": data[:24]}, **options), "int16")
    assert HeldOut(model, {"x": data[24:]}).error(integer) < 0.02
