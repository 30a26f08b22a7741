"""The next values of one or more columns, in the data's units.

A linear autoregression follows level, trend and season, even beyond the range of the training data, where a
recurrent network saturates. The network learns what that leaves over, from all the features.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data.examples import Examples, futures, whole
from edgernn.data.recordings import Dataset, Recording
from edgernn.data.scoring import score
from edgernn.errors import EdgernnError
from edgernn.training.autoregression import Autoregression, solve
from edgernn.training.batching import epochs_for, pad, predict, some
from edgernn.training.classify import CALIBRATION_SEQUENCES
from edgernn.training.figures import draw_forecast
from edgernn.training.framework import keras
from edgernn.training.network import normalized, recurrent_stack, scaling_of
from edgernn.training.options import Design, Request
from edgernn.training.parts import divide, read
from edgernn.training.task import Batch, Evaluation, Part, Task

_BATCH = 64
_BATCHES_AN_EPOCH = 40  # neighbouring windows are nearly the same, so validation need not wait for a whole pass
_ROOM = 0.5  # for a trend or a new season, as a share of each feature's range
_MOVED_ONE_IN = 49
_PLOTTED_STEPS, _PLOTTED_TARGETS = 400, 4


def prepare(request: Request) -> Task:
    dataset = read(request)
    window, horizon = _window_and_horizon(dataset, request)
    parts = divide(dataset, request, least=1 if dataset.precut else window + horizon)
    if dataset.precut and horizon == 1:
        # With --horizon 1, a row of several values is several targets, not several steps.
        parts = replace(parts, recordings={part: [*map(_as_one_step, own)] for part, own in parts.recordings.items()})
    examples: dict[Part, Examples] = {}
    for part, recordings in parts.recordings.items():
        cut = whole(recordings) if dataset.precut else futures(recordings, window, horizon)
        if all(np.isnan(target).all() for target in cut.targets):
            raise EdgernnError(
                f"{dataset.source}: the {part} part has no {window + horizon:,} consecutive steps that end in a "
                "value to forecast. Use a shorter --window or --horizon."
            )
        shapes = {(len(x), *y.shape) for x, y in zip(cut.inputs, cut.targets, strict=True)}
        if shapes != {(window, horizon, examples.get("train", cut).targets[0].shape[1])}:
            raise EdgernnError(f"{dataset.source}: every window must have {window} steps and {horizon} to forecast.")
        examples[part] = cut
    say(
        f"Forecasting {horizon} steps from {window}: " + ", ".join(f"{len(v):,} {k}" for k, v in examples.items()) + "."
    )
    train = whole(parts.recordings["train"])
    return Forecast(replace(parts.card, window=window, horizon=horizon), examples, train)


def _as_one_step(example: Recording) -> Recording:
    y = np.asarray(example.y)
    return replace(example, y=y.T if y.shape[1] == 1 else y)


def _window_and_horizon(dataset: Dataset, request: Request) -> tuple[int, int]:
    first = dataset.recordings[0]
    if dataset.precut and first.y is not None:
        return request.window or len(first.x), request.horizon or len(first.y)
    horizon = request.horizon or 1
    typical = int(np.median([len(one.x) for one in dataset.recordings]))
    room = max(typical // 3, 1) if len(dataset.recordings) >= 20 else max(typical // 20, 4)
    return request.window or min(max(32, 4 * horizon), room), horizon


class Forecast(Task):
    starts_useful = True

    def __init__(self, card: Card, parts: dict[Part, Examples], uncut: Examples) -> None:
        """`uncut` is the training part before its windows overlap."""
        self.card, self.parts = card, parts
        self.scaling, self.target_scaling = scaling_of(uncut.inputs), scaling_of(uncut.targets)
        self.horizon, self.width = parts["train"].targets[0].shape
        self.linear = [self._autoregression(target) for target in range(self.width)]
        self.left_over = np.array([max(part.error, 1e-4) for part in self.linear])
        examples = min(len(parts["train"]), _BATCHES_AN_EPOCH * _BATCH)
        epochs = epochs_for(max(2000, len(parts["train"]) // _BATCH), examples, _BATCH)
        self.defaults = Design(
            units=(32,), learning_rate=3e-3, weight_decay=0.3, epochs=epochs, batch_size=_BATCH, augment=False
        )

    def loss(self, true: Any, predicted: Any) -> Any:
        """Huber's, in units of the linear part's error: each target counts alike, and an outlier counts little."""
        error = keras.ops.abs(predicted - true) / (self.left_over * self.target_scaling[1]).astype(np.float32)
        return keras.ops.where(error < 0.5, error**2, error - 0.25)

    def build(self, design: Design, training: bool) -> keras.Model:
        layers = keras.layers
        x = keras.Input((self.card.window, len(self.scaling[0])), name="x")
        scaled = normalized(x, *self.scaling)
        hidden = recurrent_stack(scaled, design, sequences=False, memory=self.card.window)
        forecasts = []
        for target, linear in enumerate(self.linear):
            history = scaled if scaled.shape[-1] == 1 else scaled[:, :, linear.feature : linear.feature + 1]
            if unused := history.shape[1] - len(linear.kernel):
                history = layers.Cropping1D((unused, 0))(history)
            dense = layers.Dense(self.horizon, trainable=False, name=f"linear_{target + 1}")
            trend = dense(layers.Flatten()(history))
            dense.set_weights([linear.kernel, linear.bias])
            correction = layers.Dense(self.horizon, kernel_initializer="zeros", name=f"correction_{target + 1}")(hidden)
            forecast = layers.Add()([trend, layers.Rescaling(float(self.left_over[target]))(correction)])
            forecasts.append(layers.Reshape((self.horizon, 1))(forecast) if self.width > 1 else forecast)
        y = layers.Concatenate()(forecasts) if self.width > 1 else forecasts[0]
        mean, deviation = (values.tolist() if self.width > 1 else values.item() for values in self.target_scaling)
        return keras.Model(x, layers.Rescaling(deviation, mean, name="y")(y), name="forecast")

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        examples, size = self.parts[part], design.batch_size
        chosen = rng.permutation(len(examples))[: _BATCHES_AN_EPOCH * _BATCH]
        for members in np.split(chosen, range(size, len(chosen), size)):
            x = pad([examples.inputs[index] for index in members], (size,), np.float32)
            y = pad([examples.targets[index] for index in members], (size,), np.float32, np.nan)
            y = y if self.width > 1 else y[..., 0]
            yield x, np.nan_to_num(y), (~np.isnan(y)).astype(np.float32)

    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        examples = self.parts[part]
        outputs = predict(model, examples.inputs)
        name, naive = min(self._naive(examples).items(), key=lambda item: self._mae(item[1], examples))
        shown = slice(0, max(_PLOTTED_STEPS, self.horizon), self.horizon)
        true = np.array(examples.targets[shown])
        names = (self.card.targets or [f"target {target + 1}" for target in range(self.width)])[:_PLOTTED_TARGETS]
        plot = partial(draw_forecast, names=names, true=true, predicted=np.reshape(outputs[shown], true.shape))
        baseline = score(self.card, naive, examples.targets)
        return Evaluation(score(self.card, outputs, examples.targets), baseline, name, {"Forecasts": plot})

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        """With some windows moved beyond the range so far, since the export saturates where calibration ends."""
        windows = some(self.parts["train"].inputs + self.parts["validation"].inputs, CALIBRATION_SEQUENCES, rng)
        low, high = np.min(windows, axis=(0, 1)).astype(np.float32), np.max(windows, axis=(0, 1)).astype(np.float32)
        for index in range(0, len(windows), _MOVED_ONE_IN):
            one, room = windows[index].astype(np.float32), _ROOM * (high - low)
            up = index // _MOVED_ONE_IN % 2
            windows[index] = one + (high + room - one.max(axis=0) if up else low - room - one.min(axis=0))
        return {"x": windows}

    def _autoregression(self, target: int) -> Autoregression:
        """On the target's own history if it is among the features, and otherwise on the input most like it."""
        train = self.parts["train"]
        if self.card.targets and self.card.targets[target] in self.card.features:
            feature = self.card.features.index(self.card.targets[target])
        else:
            every = len(train) // 5000 + 1
            last = (np.array([window[-1] for window in train.inputs[::every]]) - self.scaling[0]) / self.scaling[1]
            following = np.array([values[0, target] for values in train.targets[::every]], float)
            feature = int(np.abs(np.nan_to_num(following - self.target_scaling[0][target]) @ last).argmax())
        (mean, deviation), (target_mean, target_deviation) = self.scaling, self.target_scaling
        scaling = mean[feature], deviation[feature], target_mean[target], target_deviation[target]
        return solve(train, self.parts["validation"], feature, target, scaling)

    def _naive(self, examples: Examples) -> dict[str, np.ndarray]:
        shape = (len(examples), self.horizon, self.width)
        last = np.array([window[-1] for window in examples.inputs])[:, None, [part.feature for part in self.linear]]
        return {
            "repeating the last value": np.broadcast_to(last, shape),
            "the mean of the training part": np.broadcast_to(self.target_scaling[0], shape),
        }

    def _mae(self, outputs: np.ndarray, examples: Examples) -> float:
        return score(self.card, outputs, examples.targets)["mae"]
