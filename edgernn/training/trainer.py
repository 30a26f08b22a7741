"""Updates and validation of one model: the optimizer, its schedule, averaged weights, and the stream of batches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgernn.training.framework import keras, tf
from edgernn.training.network import recurrent_layers
from edgernn.training.options import Design
from edgernn.training.pruning import Pruner
from edgernn.training.task import Batch, Part, Task

WARM_UP = 0.05  # of all updates
AVERAGED = 0.1  # the weights are averaged over about this share of the updates so far


class Trainer:
    def __init__(self, task: Task, design: Design, start: keras.Model | None = None) -> None:
        self.task, self.design = task, design
        self.twin = task.build(design, training=True)
        if start is not None:
            self.twin.set_weights(start.get_weights())
        self.loss = keras.losses.get(task.loss)
        weights = []
        for batch in task.batches("train", design, np.random.default_rng(design.seed)):
            weights.append(float(batch[2].sum()))
        signature = tf.nest.map_structure(lambda array: tf.TensorSpec([None] * array.ndim, array.dtype), batch)
        # One pipeline serves every pass: making it anew would take as long as an epoch on small data.
        self.source: Iterator[Batch] = iter(())
        self.pipeline = tf.data.Dataset.from_generator(lambda: self.source, output_signature=signature).prefetch(2)
        self.batch_weight = float(np.mean(weights))
        self.updates, self.done = len(weights) * design.epochs, 0
        self.optimizer = self._optimizer()
        self.averages = [tf.Variable(variable.value, trainable=False) for variable in self.twin.trainable_variables]
        self.pruner = Pruner(self.twin, design.sparsity, self.updates if start is None else 0)
        # XLA halves the time of a small recurrent network on a CPU; on a GPU it would shut out cuDNN.
        options = {"jit_compile": not tf.config.list_physical_devices("GPU"), "autograph": False}
        self.update = tf.function(self._update, **options)
        self.measure = tf.function(lambda batch: self._total_loss(batch, training=False), **options)

    def train_epoch(self, number: int, stop: threading.Event, advance: Callable[[], None]) -> float:
        total = weight = 0.0
        for batch in self._stream("train", number):
            if stop.is_set():
                break
            self.pruner.before_update(self.done)
            total += float(self.update(batch))
            weight += float(batch[2].numpy().sum())
            self.done += 1
            advance()
        return total / max(weight, 1e-9)

    def validate(self) -> tuple[float, list[np.ndarray]]:
        """The loss of the averaged weights, which wander less than the latest and so are the ones to keep."""
        latest = self.twin.get_weights()
        for variable, average in zip(self.twin.trainable_variables, self.averages, strict=True):
            variable.assign(average)
        self.pruner.apply_masks()
        averaged = self.twin.get_weights()
        sums = np.array([(self.measure(batch), batch[2].numpy().sum()) for batch in self._stream("validation", 0)])
        self.twin.set_weights(latest)
        return float(sums[:, 0].sum() / max(sums[:, 1].sum(), 1e-9)), averaged

    def _optimizer(self) -> keras.Optimizer:
        warm = int(WARM_UP * self.updates)
        peak = self.design.learning_rate
        rate = keras.optimizers.schedules.CosineDecay(
            peak / 10, self.updates - warm, alpha=0.01, warmup_target=peak, warmup_steps=max(warm, 1)
        )
        optimizer = keras.optimizers.AdamW(rate, self.design.weight_decay, global_clipnorm=self.design.clip_norm)
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        optimizer.build(self.twin.trainable_variables)
        return optimizer

    def _stream(self, part: Part, epoch: int) -> Iterator[Any]:
        """Batches are made while the last one trains, and only a few exist at a time."""
        if self.task.carries_state:
            for layer in recurrent_layers(self.twin):
                layer.reset_state()
        self.source = self.task.batches(part, self.design, np.random.default_rng([self.design.seed, epoch]))
        return iter(self.pipeline)

    def _total_loss(self, batch: Any, training: bool) -> Any:
        x, y, weight = batch
        return tf.reduce_sum(self.loss(y, self.twin(x, training=training)) * tf.cast(weight, tf.float32))

    def _update(self, batch: Any) -> Any:
        with tf.GradientTape() as tape:
            total = self._total_loss(batch, training=True)
            objective = total / self.batch_weight + sum(self.twin.losses)
        variables = self.twin.trainable_variables
        self.optimizer.apply(tape.gradient(objective, variables), variables)
        self.pruner.apply_masks()
        rate = 1 / (1 + AVERAGED * tf.cast(self.optimizer.iterations, tf.float32))
        for variable, average in zip(variables, self.averages, strict=True):
            average.assign_add(rate * (variable - average))
        return total
