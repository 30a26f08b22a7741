"""A seeded generator of Keras models. It takes the Keras module, so that it serves Keras 2 as well as Keras 3."""

import random

import numpy as np

ACTIVATIONS = [
    "linear",
    "relu",
    "tanh",
    "sigmoid",
    "hard_sigmoid",
    "elu",
    "selu",
    "softplus",
    "softsign",
    "swish",
    "gelu",
]
VOCABULARY = 11


def randomize(model, seed=0):
    """Biases, gains and statistics start at 0 or 1, which would hide mistakes."""
    rng = np.random.default_rng(seed)
    weights = model.get_weights()
    for index, values in enumerate(weights):
        if values.dtype.kind == "f" and (values == 1).all():
            weights[index] = rng.uniform(0.5, 1.5, values.shape)
        elif values.dtype.kind == "f":
            weights[index] = values * (1.5 if values.std() > 0.05 else 20) + rng.normal(0, 0.1, values.shape)
    model.set_weights(weights)
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()  # it computes with a copy of its statistics
    return model


def draw_inputs(model, count=6, steps=9, padding=None, seed=0):
    """One array for each input. `padding` fills the start, the end or the middle of most sequences."""
    rng, arrays = np.random.default_rng(seed), []
    for tensor in model.inputs:
        shape = (count, *(size or steps for size in tuple(tensor.shape)[1:]))
        is_token = "int" in str(tensor.dtype)
        x = (
            rng.integers(1, VOCABULARY, shape).astype(np.int32)
            if is_token
            else rng.normal(size=shape).astype(np.float32)
        )
        if padding is not None and x.ndim == 3 - is_token:
            for index, row in enumerate(x):
                length = rng.integers(1, len(row) // 2 + 1) if len(row) > 2 else 0
                start = [0, len(row) - length, 1][index % 3]
                row[start : start + length * (index % 4 < 3)] = 0 if is_token else padding
        arrays.append(x)
    return arrays


class Architect:
    """Inputs, then one to four blocks with a recurrent one among them, then one or two heads."""

    def __init__(self, keras, seed):
        self.keras, self.layers, self.rng = keras, keras.layers, random.Random(seed)
        self.inputs, self.padding = [], None
        self.stateful = self.chance(0.06)

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return self.rng.choice(choices)

    def units(self):
        return self.pick(3, 4, 7, 8, 13, 16)

    def activation(self):
        return self.pick(*ACTIVATIONS)

    def new_input(self, *shape, dtype="float32"):
        self.inputs.append(self.keras.Input(batch_shape=(1 if self.stateful else None, *shape), dtype=dtype))
        return self.inputs[-1]

    def source(self, steps):
        if self.chance(0.25):
            self.padding = self.padding or 0.0
            tokens = self.new_input(steps, dtype="int32")
            return self.layers.Embedding(VOCABULARY, self.units(), mask_zero=self.chance(0.6))(tokens)
        x = self.new_input(steps, self.pick(1, 2, 3, 6))
        if self.chance(0.2):
            self.padding = self.pick(0.0, 0.0, -1.0) if self.padding is None else self.padding
            return self.layers.Masking(self.padding)(x)
        return x

    def recurrent_layer(self, units=None, **options):
        kind = self.pick("LSTM", "GRU", "SimpleRNN")
        cell = {"use_bias": self.chance(0.85), "activation": self.pick("tanh", "tanh", "tanh", "relu", "softsign")}
        if kind != "SimpleRNN":
            cell["recurrent_activation"] = self.pick("sigmoid", "sigmoid", "hard_sigmoid")
        if kind == "GRU":
            cell["reset_after"] = self.chance(0.5)
        if self.chance(0.15):
            return self.layers.RNN(getattr(self.layers, f"{kind}Cell")(units or self.units(), **cell), **options)
        return getattr(self.layers, kind)(units or self.units(), **cell, **options)

    # Blocks, from a sequence to a sequence

    def recurrent(self, x):
        units, backwards = self.units(), self.chance(0.1) and not self.stateful
        layer = self.recurrent_layer(units, return_sequences=True, go_backwards=backwards, stateful=self.stateful)
        if self.stateful or self.chance(0.85):
            return layer(x)
        side = self.new_input(2)
        states = 2 if "LSTM" in type(layer.cell).__name__ else 1
        return layer(x, initial_state=[self.layers.Dense(units, activation="tanh")(side) for _ in range(states)])

    def bidirectional(self, x):
        mode = self.pick("concat", "concat", "sum", "mul", "ave", None)
        y = self.layers.Bidirectional(self.recurrent_layer(return_sequences=True), merge_mode=mode)(x)
        return y if mode else self.layers.Subtract()(list(y))

    def convolution(self, x):
        kind = self.pick("Conv1D", "Conv1D", "SeparableConv1D")
        strides, dilation = self.pick((1, 1), (1, 1), (2, 1), (3, 1), (1, 2))
        padding = self.pick("valid", "same", *["causal"] * (kind == "Conv1D"))
        options = {"depth_multiplier": self.pick(1, 2)} if kind != "Conv1D" else {}
        options.update(strides=strides, dilation_rate=dilation, padding=padding, activation=self.activation())
        return getattr(self.layers, kind)(self.units(), self.pick(1, 2, 3, 4), **options)(x)

    def pooling(self, x):
        kind = self.pick(self.layers.MaxPooling1D, self.layers.AveragePooling1D)
        return kind(self.pick(2, 3), self.pick(None, 1, 2), self.pick("valid", "same"))(x)

    def per_step(self, x):
        layers = self.layers
        return self.pick(
            lambda: layers.Dense(self.units(), activation=self.activation()),
            lambda: layers.TimeDistributed(layers.Dense(self.units(), activation=self.activation())),
            layers.BatchNormalization,
            layers.LayerNormalization,
            layers.LeakyReLU,
            lambda: layers.PReLU(shared_axes=[1]),
            lambda: layers.Dropout(0.3),
            lambda: layers.Activation(self.activation()),
        )()(x)

    def resize(self, x):
        return self.pick(self.layers.Cropping1D((1, 2)), self.layers.ZeroPadding1D((2, 1)), self.layers.UpSampling1D())(
            x
        )

    def branches(self, x):
        other = self.recurrent_layer(x.shape[-1], return_sequences=True)(x)
        kind = self.pick("Add", "Multiply", "Concatenate", "Average", "Maximum")
        return getattr(self.layers, kind)()([x, other])

    def attention(self, x):
        causal = {"use_causal_mask": True} if self.chance(0.4) else {}
        if self.chance(0.35):
            return self.layers.MultiHeadAttention(self.pick(1, 2), self.pick(2, 4))(x, x, **causal)
        kind = self.pick(self.layers.Attention, self.layers.AdditiveAttention)
        return kind(use_scale=self.chance(0.5))([x, self.layers.Dense(x.shape[-1])(x)], **causal)

    def nested(self, x):
        start = self.keras.Input(tuple(x.shape)[1:])
        layer = self.recurrent_layer(return_sequences=True)
        if self.chance(0.5):
            return self.keras.Sequential([start, layer, self.layers.BatchNormalization(), self.layers.Dense(5)])(x)
        return self.keras.Model(start, self.per_step(layer(start)))(x)

    def decoder(self, x):
        if self.chance(0.5):
            return self.recurrent_layer(return_sequences=True)(
                self.layers.RepeatVector(self.pick(4, 7))(self.summary(x))
            )
        _, *states = self.layers.LSTM(6, return_state=True)(x)
        return self.layers.LSTM(6, return_sequences=True)(self.source(x.shape[1]), initial_state=states)

    # Heads

    def summary(self, x):
        layers = self.layers

        def weighted(x):
            shares = layers.Activation("softmax")(layers.Reshape((-1,))(layers.Dense(1)(x)))
            return layers.Dot(1)([shares, x])

        return self.pick(
            self.recurrent_layer(),
            self.recurrent_layer(),
            layers.Bidirectional(self.recurrent_layer()),
            layers.GlobalAveragePooling1D(),
            layers.GlobalMaxPooling1D(),
            *([layers.Flatten(), weighted] if x.shape[1] else []),
        )(x)

    def head(self, x):
        if self.chance(0.65) and not self.stateful:
            x = self.summary(x)
            x = self.layers.Concatenate()([x, self.new_input(3)]) if self.chance(0.1) else x
        return self.layers.Dense(self.pick(2, 3, 5), activation=self.pick("linear", "linear", "softmax", "sigmoid"))(x)

    def model(self):
        x = self.source(self.pick(None, 11, 12, 16, 21))
        if self.chance(0.1):
            x = self.layers.Concatenate()([x, self.source(x.shape[1])])
        common = [self.recurrent, self.convolution, self.per_step] * 2
        rare = [self.bidirectional, self.pooling, self.resize, self.branches, self.attention, self.nested, self.decoder]
        blocks = [self.recurrent, *self.rng.choices(common + rare, k=self.rng.randrange(4))]
        self.rng.shuffle(blocks)
        for block in blocks:
            shrinks = block in (self.convolution, self.pooling, self.resize)
            x = x if shrinks and (x.shape[1] or 8) < 8 else block(x)
        outputs = [self.head(x) for _ in range(1 + self.chance(0.12))]
        return self.keras.Model(self.inputs if len(self.inputs) > 1 else self.inputs[0], outputs)


def random_model(keras, seed):
    """Return a model with random weights, and the value that pads its inputs if it has a mask."""
    keras.utils.set_random_seed(seed)
    architect = Architect(keras, seed)
    return randomize(architect.model(), seed), architect.padding
