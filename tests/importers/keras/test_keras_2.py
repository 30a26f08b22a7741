"""Files that Keras 2 writes, against Keras 2, and real files against the outputs that were recorded with them."""

import json

import h5py
import numpy as np
import pytest

import edgernn
from edgernn.importers.keras import read_keras
from tests.importers.keras.architectures import VOCABULARY, draw_inputs, randomize
from tests.importers.keras.comparing import assert_same, check, imported_outputs
from tests.support import need_module, relative_error, shared

pytestmark = pytest.mark.filterwarnings("ignore:.*legacy.*:UserWarning")
REAL_FILES = ["traffic_gru.h5", "traffic_lstm.h5", "turbofan_autoencoder.keras"]
MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
INDEX_TYPES = {"StridedSlice": ["Index"], "Mean": ["Tidx"]}


@pytest.fixture(params=["h5", "keras"])
def path(request, tmp_path):
    return tmp_path / f"model.{request.param}"


def test_sequential_with_the_old_hard_sigmoid_and_masks(keras_2, path):
    k = keras_2.layers
    layers = [
        k.Embedding(VOCABULARY, 4, mask_zero=True, input_length=8, dtype="float32"),
        k.Bidirectional(k.GRU(3, recurrent_activation="hard_sigmoid", reset_after=False, return_sequences=True)),
        k.TimeDistributed(k.Dense(3, activation=k.LeakyReLU(0.1))),
        k.ThresholdedReLU(0.1),
        k.LSTM(3, return_sequences=True),
        k.GlobalAveragePooling1D(),
    ]
    check(keras_2.Sequential([k.InputLayer((8,), dtype="int32"), *layers]), path, padding=0)


def test_tensorflow_functions_between_layers(keras_2, path):
    tf, x = need_module("tensorflow"), keras_2.Input((8, 4))
    h = keras_2.layers.GRU(4, return_sequences=True)(1.0 - x * 2.0)
    shares = tf.nn.softmax(tf.squeeze(keras_2.layers.Dense(1)(tf.tanh(h + x)), -1))
    pooled = tf.reduce_sum(h * tf.expand_dims(shares, -1), axis=1)
    first, second = tf.split(tf.reshape(tf.matmul(h, x, transpose_a=True), (-1, 16)), [10, -1], axis=1)
    turned = tf.reduce_max(tf.transpose(tf.stack([h, x], axis=2)[:, :, 0, 1:], [0, 2, 1]), axis=2)
    y = tf.concat([pooled / 2, h[:, -1, :], tf.nn.relu(first), tf.clip_by_value(second, -1, 1), turned], axis=-1)
    check(keras_2.Model(x, y), path)


def test_nested_models_with_frozen_and_shared_layers(keras_2, path):
    k, start = keras_2.layers, keras_2.Input((8, 4))
    common = k.Dense(4)
    first = keras_2.Model(start, common(k.BatchNormalization()(k.Dense(4, trainable=False)(start))))
    second = keras_2.Sequential([k.Normalization(), k.Dense(4), common, k.BatchNormalization(trainable=False)])
    x = keras_2.Input((8, 4))
    _, h, c = k.LSTM(3, return_state=True)(first(first(x)))
    check(keras_2.Model(x, k.LSTM(3)(second(x), initial_state=[h, c])), path)


def test_a_stateful_model_has_no_length(keras_2, path):
    layer = keras_2.layers.GRU(3, stateful=True, batch_input_shape=(1, 5, 2))
    assert check(keras_2.Sequential([layer]), path).steps is None


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_weights_are_converted_as_keras_converts_them(keras_2, tmp_path, kind):
    path, for_gpus = tmp_path / "model.h5", need_module("tf_keras.api._v1.keras.layers")
    randomize(keras_2.Sequential([getattr(for_gpus, f"CuDNN{kind}")(3, input_shape=(6, 4))])).save(path)
    on_the_cpu = keras_2.Sequential([getattr(keras_2.layers, kind)(3, input_shape=(6, 4))])
    on_the_cpu.load_weights(path)
    inputs = draw_inputs(on_the_cpu)
    assert_same(imported_outputs(read_keras(path), inputs), [on_the_cpu(inputs).numpy()])


def test_the_oldest_layout_of_a_sequential_model(keras_2, tmp_path):
    model = randomize(keras_2.Sequential([keras_2.layers.GRU(3, reset_after=False, input_shape=(6, 2))]))
    model.save(tmp_path / "old.h5")
    with h5py.File(tmp_path / "old.h5", "r+") as file:
        layers = json.loads(file.attrs["model_config"])["config"]["layers"][1:]
        del layers[0]["config"]["reset_after"]
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": layers}).encode()
        file.attrs["keras_version"] = b"2.0.5"
    imported, inputs = read_keras(tmp_path / "old.h5"), draw_inputs(model)
    assert imported.origin == "Keras 2.0.5"
    assert_same(imported_outputs(imported, inputs), [model(inputs).numpy()])


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_file_gives_its_recorded_outputs(name):
    path = shared(f"models/{name}")
    recorded = np.load(path.with_suffix(".reference.npz"))
    np.testing.assert_allclose(imported_outputs(read_keras(path), [recorded["x"]])[0], recorded["y"], atol=1e-5)


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_file_exports_within_one_percent(name, tmp_path):
    path = shared(f"models/{name}")
    recorded = dict(np.load(path.with_suffix(".reference.npz")))
    edgernn.export(path, tmp_path, calib=recorded["x"][::2], format="c,tflite")
    x, y = recorded["x"][1::6], recorded["y"][1::6]
    for backend in ("native", "tflite"):
        stream = edgernn.load(tmp_path, backend)
        got = np.array([stream.run(sequence) for sequence in x])
        assert relative_error(got, y) < 0.01
        if "target" in recorded:
            target = recorded["target"][1::6]
            assert np.abs(got - target).mean() == pytest.approx(np.abs(y - target).mean(), rel=0.005)


def test_operations_as_tensorflow_2_3_saved_them(keras_2, tmp_path):
    x = keras_2.Input((8, 4))
    every = {f"{mask}_mask": {"i": bits} for mask, bits in zip(MASKS, (1, 3, 0, 0, 4), strict=True)}
    nodes = [
        ("Sub", {}, {0: np.float32(1)}),
        ("StridedSlice", every, {1: np.int32([0, 2, -1]), 2: np.int32([0, 0, 0]), 3: np.int32([1, 2, 1])}),
        ("Mean", {"keep_dims": {"b": True}}, {1: np.int32(1)}),
    ]
    y = x
    for op, attributes, constants in nodes:
        types = {"T": {"type": "DT_FLOAT"}} | {key: {"type": "DT_INT32"} for key in INDEX_TYPES.get(op, ())}
        node = {"name": op, "op": op, "input": ["operand"] * (len(constants) + 1), "attr": attributes | types}
        y = need_module("tf_keras.src.engine.base_layer").TensorFlowOpLayer(node, op, constants)([y])
    check(keras_2.Model(x, y), tmp_path / "model.h5")
