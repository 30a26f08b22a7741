"""Each layer against Keras 3 itself. A case is a function of the layers module, `keras.ops` and a `(12, 4)` input."""

import numpy as np
import pytest

import edgernn
from edgernn.errors import EdgernnError, UnsupportedModel
from edgernn.importers.keras import read_keras
from edgernn.importers.keras.rules.activations import NAMES
from edgernn.ir.interpret import run
from tests.importers.keras.architectures import VOCABULARY, draw_inputs
from tests.importers.keras.comparing import assert_same, check, imported_outputs

pytestmark = pytest.mark.filterwarnings("ignore:.*mask.*:UserWarning")


def chain(x, *layers):
    for layer in layers:
        x = layer(x)
    return x


def learned_start(k, ops, x):
    return k.GRU(3)(x, initial_state=k.Dense(3)(ops.zeros_like(x[:, 0, :1])))


def shared(k, ops, x):
    layer = k.GRU(4, return_sequences=True)
    return layer(layer(x))


def skip_path(k, ops, x):
    recent = chain(x, k.Cropping1D((11, 0)), k.Flatten(), k.Dense(3))
    return k.Add()([k.GRU(3)(k.Conv1D(5, 2)(x)), recent, k.Dense(3)(k.Flatten()(x))])


def repeated_weights(k, ops, x):
    shares = chain(x, k.Dense(1), k.Flatten(), k.Activation("softmax"), k.RepeatVector(4), k.Permute((2, 1)))
    return ops.sum(k.Multiply()([x, shares]), axis=1)


def scores_of_a_summary(k, ops, x):
    shares = k.Activation("softmax")(k.Dot([2, 1])([k.Dense(4)(x), x[:, -1]]))
    return k.Dot([1, 1])([x, shares])


def luong(k, ops, x):
    decoded = k.GRU(4, return_sequences=True)(x[:, :5])
    return k.Dot([2, 1])([k.Activation("softmax")(k.Dot([2, 2])([decoded, x])), x])


def subsequences(k, ops, x):
    each = (
        k.Conv1D(3, 2, padding="same", activation="relu"),
        k.MaxPooling1D(2),
        k.AveragePooling1D(2, padding="same"),
        k.Flatten(),
    )
    return chain(x, k.Reshape((2, 6, 4)), *map(k.TimeDistributed, each), k.LSTM(3))


def states_of_both_directions(k, ops, x):
    _, *states = k.Bidirectional(k.LSTM(3, return_state=True))(x)
    return list(k.Bidirectional(k.LSTM(3, return_sequences=True, return_state=True))(x, initial_state=states))


STREAMING = {
    "lstm states": lambda k, ops, x: list(k.LSTM(5, return_sequences=True, return_state=True)(x))[1:],
    "unrolled": lambda k, ops, x: k.GRU(3, unroll=True, dropout=0.5, recurrent_dropout=0.5)(x),
    "stacked cells": lambda k, ops, x: k.RNN([k.GRUCell(3), k.LSTMCell(4), k.GRUCell(2), k.SimpleRNNCell(5)])(x),
    "layer as activation": lambda k, ops, x: k.Dense(3, activation=k.LeakyReLU(0.1))(
        k.LSTM(3, activation=k.ELU(0.5))(x)
    ),
    "learned start": learned_start,
    "shared": shared,
    "skip path": skip_path,
    "scores of a summary": scores_of_a_summary,
    "subsequences": subsequences,
    "relu options": lambda k, ops, x: k.ReLU(1.0, 0.1, 0.3)(x) + k.ReLU(0.5)(x) + k.LeakyReLU(1.5)(x),
    "prelu": lambda k, ops, x: k.PReLU()(k.GRU(3)(x)),
    "grouped": lambda k, ops, x: k.Conv1D(6, 3, groups=2, padding="causal")(x),
    "depthwise": lambda k, ops, x: k.DepthwiseConv1D(3, strides=2, depth_multiplier=2)(x),
    "residual crop": lambda k, ops, x: k.Add()([k.Conv1D(4, 3)(x), k.Cropping1D(1)(x)]),
    "normalization": lambda k, ops, x: k.Normalization(invert=True)(
        k.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1])(x)
    ),
    "scalar normalization": lambda k, ops, x: k.Rescaling(0.5, 1)(
        k.Normalization(axis=None, mean=2.0, variance=3.0)(x)
    ),
    "bare norms": lambda k, ops, x: k.LayerNormalization(center=False)(k.BatchNormalization(scale=False)(x)),
    "other norms": lambda k, ops, x: k.UnitNormalization()(x) + k.RMSNormalization()(x),
    "group norm": lambda k, ops, x: k.GroupNormalization(2)(x),
    "noise": lambda k, ops, x: chain(x, k.GaussianNoise(1.0), k.SpatialDropout1D(0.5), k.Identity(), k.Dense(2)),
    "horizon": lambda k, ops, x: chain(x, k.GRU(4), k.Dense(6), k.Reshape((3, 2)), k.Softmax(axis=1)),
    "steps by index": lambda k, ops, x: x[:, -1] * x[:, 0] + x[:, 3] - x[:, -2] + x[:, 11],
    "slices": lambda k, ops, x: x[:, 1:-1:3, ::-2][..., None],
    "differences": lambda k, ops, x: x[:, 1:] - x[:, :-1],
    "reductions": lambda k, ops, x: ops.concatenate([ops.min(x, 1), ops.sum(x, 1), ops.mean(x, [1, 2])[:, None]], -1),
    "arithmetic": lambda k, ops, x: (2 - ops.abs(x)) / (ops.square(x) + 1) * np.arange(4.0) + ops.clip(-x, -0.5, 1) / 3,
    "functions": lambda k, ops, x: ops.log(ops.exp(x) + 1) + ops.sqrt(ops.relu(x) + 1) + ops.gelu(x) + x**2,
    "where": lambda k, ops, x: ops.where(x > 0.5, ops.maximum(x, 1.0), ops.cast(x < 0, "float32")),
    "split and stack": lambda k, ops, x: ops.stack(ops.split(x, 2, axis=-1)[::-1], axis=-1),
    "constant matrix": lambda k, ops, x: ops.matmul(x, np.arange(8, dtype="f4").reshape(4, 2)),
    "cosine": lambda k, ops, x: k.Dot(1, normalize=True)([k.GRU(3)(x), k.LSTM(3)(x)]),
    "causal attention": lambda k, ops, x: k.MultiHeadAttention(2, 3, 2, output_shape=5)(x, x, use_causal_mask=True),
    "one query": lambda k, ops, x: k.AdditiveAttention()([k.Reshape((1, 4))(k.GRU(4)(x)), x]),
    "kept dimension": lambda k, ops, x: k.GlobalAveragePooling1D(keepdims=True)(x),
}
WHOLE = {
    "repeated weights": repeated_weights,
    "luong": luong,
    "states of both directions": states_of_both_directions,
    "own backward layer": lambda k, ops, x: k.Bidirectional(k.GRU(3), backward_layer=k.LSTM(2, go_backwards=True))(x),
    "reversed forward layer": lambda k, ops, x: k.Bidirectional(
        k.GRU(3, go_backwards=True, return_sequences=True), backward_layer=k.GRU(3, return_sequences=True)
    )(x),
    "permuted": lambda k, ops, x: k.LSTM(3)(k.Permute((2, 1))(x)),
    "dense over time": lambda k, ops, x: x * chain(x, k.Permute((2, 1)), k.Dense(12, "softmax"), k.Permute((2, 1))),
    "softmax over time": lambda k, ops, x: ops.sum(x * k.Softmax(axis=1)(k.Dense(1)(x)), axis=1),
    "excitation": lambda k, ops, x: k.Multiply()([x, k.Dense(4, "sigmoid")(k.GlobalMaxPooling1D()(x))]),
    "joined in time": lambda k, ops, x: k.GRU(3)(k.Concatenate(axis=1)([x, ops.flip(x, 1)[:, :3]])),
    "summary beside": lambda k, ops, x: k.GRU(3)(k.Concatenate()([x, k.RepeatVector(12)(k.GRU(2)(x))])),
    "unlike strides": lambda k, ops, x: k.Add()([k.Conv1D(4, 3, strides=2)(x), k.MaxPooling1D(4, 2)(x)]),
    "channels first": lambda k, ops, x: k.GlobalMaxPooling1D("channels_first")(
        k.Conv1D(3, 2, data_format="channels_first")(x)
    ),
    "norm over time": lambda k, ops, x: k.GRU(2)(k.LayerNormalization(axis=[1, 2])(x)),
    "attention scores": lambda k, ops, x: list(
        k.Attention(True, "concat")([x[:, :5], x, k.Dense(4)(x)], return_attention_scores=True, use_causal_mask=True)
    ),
    "head scores": lambda k, ops, x: list(
        k.MultiHeadAttention(2, 3, use_bias=False)(x[:, :5], x, return_attention_scores=True)
    ),
    "gram": lambda k, ops, x: ops.matmul(x, ops.transpose(x, (0, 2, 1))),
}


def build(keras, case, shape=(12, 4), **options):
    x = keras.Input(shape, **options)
    return keras.Model(x, case(keras.layers, keras.ops, x))


@pytest.mark.parametrize("name", STREAMING)
def test_layer_streams_and_matches_keras(keras, name):
    assert check(build(keras, STREAMING[name])).streams


@pytest.mark.parametrize("name", WHOLE)
def test_layer_over_a_whole_sequence_matches_keras(keras, name):
    assert not check(build(keras, WHOLE[name])).streams


@pytest.mark.parametrize("name", ["lstm states", "steps by index", "slices", "differences", "softmax over time"])
def test_layer_takes_any_length(keras, name):
    assert check(build(keras, {**STREAMING, **WHOLE}[name], (None, 4)), steps=14).steps is None


def test_every_activation_matches_keras(keras):
    check(build(keras, lambda k, ops, x: [k.Activation(name)(x * 6) for name in NAMES]))


@pytest.mark.parametrize("case", [lambda k, ops, x: k.PReLU()(x), lambda k, ops, x: k.BatchNormalization(axis=1)(x)])
def test_weights_for_each_step_match_keras(keras, case):
    check(build(keras, case))


@pytest.mark.parametrize("padding", [0.0, -1.0])
def test_mask_reaches_the_first_recurrent_layer_and_pooling(keras, padding):
    def masked(k, ops, x):
        x = k.Dense(3)(k.Masking(padding)(x))
        both = k.Bidirectional(k.LSTM(2, return_sequences=True))(x)
        return [k.GlobalAveragePooling1D()(x), both, k.GRU(2)(both), k.Attention()([x, x])]

    check(build(keras, masked), padding=padding)


def test_tokens_are_found_behind_a_cast_and_a_nested_model(keras):
    def embedded(k, ops, x):
        inner = keras.Sequential([keras.Input((7,)), k.Embedding(VOCABULARY, 3, mask_zero=True), k.GRU(2)])
        return [inner(x), k.GRU(2)(ops.one_hot(ops.cast(x, "int64"), VOCABULARY + 1), mask=ops.not_equal(x, 3))]

    (port,) = check(build(keras, embedded, (7,), dtype="int32"), padding=0).inputs
    assert (port.kind, port.vocabulary, port.size) == ("token", VOCABULARY, 1)


def test_a_flat_input_that_is_reshaped_into_steps_streams(keras):
    model = check(build(keras, lambda k, ops, x: k.GRU(3)(k.Reshape((12, 1))(x)), (12,)))
    assert model.streams and model.steps == 12 and model.inputs[0].size == 1


def test_several_inputs_and_outputs_keep_their_names(keras):
    k = keras.layers
    steps, station = keras.Input((6, 2), name="steps"), keras.Input((1,), dtype="int32", name="station")
    described = k.RepeatVector(6)(k.Flatten()(k.Embedding(VOCABULARY, 3)(station)))
    h, c = k.LSTM(3, return_state=True, name="memory")(k.Concatenate()([steps, described]))[1:]
    model = check(keras.Model([steps, station], [k.Dense(1, name="level")(h), h, c]))
    assert [port.name for port in model.inputs + model.outputs] == ["steps", "station", "level", "memory", "memory_1"]
    assert model.streams and model.inputs[1].timeline is None

    named = read_keras(keras.Model({"a": steps, "b": station}, {"last": h, "a": c}))
    assert [port.name for port in named.inputs + named.outputs] == ["a", "b", "a_1", "last"]


def test_source_and_target_may_differ_in_length(keras):
    k = keras.layers
    source, target = keras.Input((None, 3), name="source"), keras.Input((None, 2), name="target")
    encoded, state = k.GRU(4, return_sequences=True, return_state=True)(source)
    decoded = k.GRU(4, return_sequences=True)(target, initial_state=state)
    model = keras.Model([source, target], k.Attention()([decoded, encoded]))
    with pytest.raises(UnsupportedModel, match="--window"):
        read_keras(model)
    inputs = [draw_inputs(model, steps=steps)[index] for index, steps in enumerate((7, 4))]
    got = run(read_keras(model, 10), dict(zip(("source", "target"), inputs, strict=True)))["y"]
    np.testing.assert_allclose(got, model(inputs), atol=1e-5)


@pytest.mark.parametrize(
    ("case", "fewest"),
    [
        (lambda k, ops, x: k.Reshape((-1,))(k.Dense(2)(x)), 12),
        (lambda k, ops, x: k.GRU(2)(k.Conv1D(2, 3, 2, "same")(x)), 12),
        (lambda k, ops, x: k.Attention()([x, x], use_causal_mask=True), 1),
    ],
)
def test_a_length_that_the_layers_are_not_right_for_is_refused(keras, tmp_path, case, fewest):
    model = build(keras, case, (None, 4))
    edgernn.export(model, tmp_path, draw_inputs(model, 16, 12)[0], window=12, precision="int16", format="c")
    stream = edgernn.load(tmp_path, "reference")
    stream.run(np.ones((fewest, 4)))
    for steps in (fewest - 1, 13):
        with pytest.raises(EdgernnError, match=f"has {steps} steps"):
            stream.run(np.ones((steps, 4)))


def test_a_stateful_model_is_one_endless_stream(keras):
    k = keras.layers
    model = keras.Sequential(
        [keras.Input((2, 3), batch_size=1), k.LSTM(4, stateful=True, return_sequences=True), k.Dense(2)]
    )
    imported, x = read_keras(model), np.random.default_rng(0).normal(size=(1, 10, 3))
    expected = np.concatenate([model(call) for call in np.split(x, 5, axis=1)], axis=1)
    assert imported.steps is None
    np.testing.assert_allclose(run(imported, {"x": x})["y"], expected, atol=1e-5)


def test_a_stateful_model_that_forgets_between_calls_is_refused(keras):
    k = keras.layers
    layers = [k.Conv1D(2, 2, padding="causal", name="filter"), k.GRU(2, stateful=True)]
    model = keras.Sequential([keras.Input((4, 3), batch_size=1), *layers])
    with pytest.raises(UnsupportedModel, match='"filter" starts afresh'):
        read_keras(model)
    assert check(model, steps=4).steps == 4


def test_parameters_are_counted_as_keras_counts_them(keras):
    k = keras.layers
    inner = keras.Sequential([k.BatchNormalization(name="norm"), k.Dense(2, name="dense")], name="head")
    model = keras.Sequential(
        [keras.Input((5, 3)), k.Normalization(name="scale"), k.Bidirectional(k.GRU(4), name="both"), inner]
    )
    counts = read_keras(model).parameters
    assert list(counts) == ["scale", "both", "head/norm", "head/dense"] and sum(counts.values()) == model.count_params()


def test_every_obstacle_is_listed_at_once(keras):
    class Dense(keras.layers.Dense):
        pass

    k, x = keras.layers, keras.Input((None, 4))
    y = k.Lambda(lambda v: v * 2, name="code")(x)
    y = k.Dropout(0.5, name="sampled")(k.LSTM(3, activation="sparse_plus", name="odd")(y), training=True)
    model = keras.Model(x, [Dense(2, name="own")(y), k.Conv1D(2, 3, 2, "same", name="strided")(x)])
    with pytest.raises(UnsupportedModel) as caught:
        read_keras(model)
    reasons = {line.split('"')[1]: line for line in caught.value.obstacles}
    expected = {
        "code": "Python code",
        "odd": "sparse_plus",
        "sampled": "training",
        "own": "code",
        "strided": "--window",
    }
    assert reasons.keys() == expected.keys() and all(word in reasons[name] for name, word in expected.items())


def test_the_other_operations_match_keras(keras):
    def each(k, ops, x):
        unary = "relu6 leaky_relu elu selu silu sigmoid hard_sigmoid tanh softplus softsign softmax log_softmax"
        positive, rows = ops.absolute(x), ops.swapaxes(x, 1, 2)
        return [
            *(getattr(ops, name)(x * 3) for name in unary.split()),
            keras.activations.relu(ops.stop_gradient(x), 0.1, 1.0),
            ops.log1p(ops.divide(ops.minimum(positive, 1.5), 2)),
            ops.amax(rows, -1) - ops.amin(rows, -1) + ops.max(rows, -1),
            ops.cast(ops.all(ops.logical_and(x > -2, ops.logical_or(x < 0, x > 0.1)), axis=-1), "float32"),
            ops.broadcast_to(ops.expand_dims(x[:, 0], 1), (2, 12, 4)) + ops.ones_like(x),
            ops.repeat(ops.squeeze(ops.reshape(x, (-1, 1, 48)), 1), 2, axis=1),
        ]

    model = build(keras, each, batch_size=2)
    inputs = draw_inputs(model, 2)
    assert_same(imported_outputs(read_keras(model), inputs), [np.asarray(y) for y in model(inputs[0])])


def test_a_subclassed_model_is_refused_as_code(keras):
    class Own(keras.Model):
        def __init__(self, inner):
            super().__init__(name="own")
            self.inner = inner

        def call(self, x):
            return self.inner(x)

    model = Own(keras.layers.GRU(2))
    model(np.ones((1, 3, 2)))
    with pytest.raises(UnsupportedModel, match=r'"own".*Python code'):
        read_keras(model)
