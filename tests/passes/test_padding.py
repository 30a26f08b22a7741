import numpy as np
import pytest

import edgernn
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.model import Port
from edgernn.layers.masks import differs
from edgernn.passes.calibrate import calibrate
from edgernn.passes.held_out import HeldOut
from edgernn.passes.quantize import quantize
from tests.networks import add_cell, noise
from tests.support import relative_error


@pytest.mark.parametrize("scales", ["one", "by channel", "given"])
@pytest.mark.parametrize("padding", [0, -1, 0.3, -999, 1e9])
def test_padding_is_still_masked_in_integers(padding, scales):
    g = Builder()
    x = g.input(Port("x", 3, TIME))
    mask = g.reduce_max(differs(g, x, g.const(padding)))
    model = g.build({"y": add_cell(g, g.select(mask, x, 0), "gru", 8, np.random.default_rng(0), mask=mask)})
    data = noise(3) if scales == "one" else np.float32(noise(3) * [0.2, 1, 3] + [1, 0, -4])
    data[::2, 10:20] = padding
    integer = quantize(calibrate(model, {"x": data[:24]}, np.full(3, 0.002) if scales == "given" else None), "int16")
    assert len(set(integer.inputs[0].scale)) == (3 if scales == "by channel" else 1)
    assert HeldOut(model, {"x": data[24:]}).error(integer) < 0.02


@pytest.mark.parametrize("padding", [0, -1])
@pytest.mark.parametrize("width", [1, 2])
def test_a_value_a_hair_from_the_padding_is_not_masked_in_any_back_end(tmp_path, padding, width):
    import keras

    keras.utils.set_random_seed(0)
    layers = [keras.layers.Masking(padding), keras.layers.GRU(6, bias_initializer="ones")]
    model = keras.Sequential([keras.Input((8, width)), *layers])
    x = np.float32(noise(width, 80, 8) * [1, 5][:width])
    x[::2, 5:] = padding
    edgernn.export(model, tmp_path, calib=x, format="c,tflite")
    x[:, 4] = padding + 1e-6
    for backend in ("native", "reference", "tflite"):
        stream = edgernn.load(tmp_path, backend)
        assert relative_error([stream.run(each) for each in x], model(x)) < 0.01
