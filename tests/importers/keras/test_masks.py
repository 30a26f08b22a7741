"""Whether a mask gets past the layers that change no value, against both releases of Keras."""

import pytest

from tests.importers.keras.comparing import check
from tests.support import need_module

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|legacy).*:UserWarning")
BETWEEN = {
    "identity": lambda k, ops, x: k.Identity()(x),
    "cast to its own type": lambda k, ops, x: ops.cast(x, "float32"),
    "cast and back": lambda k, ops, x: ops.cast(ops.cast(x, "float64"), "float32"),
    "cast from a layer's policy": lambda k, ops, x: ops.cast(k.Dense(4, dtype="float64")(x), "float32"),
}


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("release", ["keras", "tf_keras"])
def test_a_mask_gets_as_far_as_it_does_in_keras(release, between, tmp_path):
    keras = need_module(release)
    k, ops, x = keras.layers, getattr(keras, "ops", need_module("tensorflow")), keras.Input((8, 4))
    y = k.SimpleRNN(3, return_sequences=True)(BETWEEN[between](k, ops, k.Dense(4)(k.Masking()(x))))
    check(keras.Model(x, y), tmp_path / "model.keras", padding=0)
