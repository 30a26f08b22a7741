"""The one training loop. It reads no file and writes none, so a search can call it for many designs."""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from edgernn.console import say
from edgernn.errors import EdgernnError
from edgernn.training.framework import keras, tf
from edgernn.training.options import Design
from edgernn.training.progress import progress_bar
from edgernn.training.pruning import prune_at_once
from edgernn.training.task import Task
from edgernn.training.trainer import Trainer

VARIATION_STEP = 0.25


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    validation_loss: float
    variation: float = 0.0


@dataclass
class Fitted:
    model: keras.Model
    history: list[Epoch] = field(default_factory=list)
    best: Epoch | None = None  # whose weights the model has; None if training stopped within the first epoch
    interrupted: bool = False
    refit_epochs: int = 0  # trained after `best`, on the validation part too


def fit(
    task: Task,
    design: Design,
    on_epoch: Callable[[Epoch], None] | None = None,
    quiet: bool = False,
    start: keras.Model | None = None,
) -> Fitted:
    """Train, and return the weights with the best validation loss. `on_epoch` may raise to abandon the run."""
    if design.bidirectional and task.causal_because:
        raise EdgernnError(f"--bidirectional is refused: {task.causal_because}")
    if design.learned_state and task.carries_state:
        raise EdgernnError("--learned-state is refused: this model learns on an endless stream, which has no start.")
    keras.utils.set_random_seed(design.seed)
    tf.config.experimental.enable_op_determinism()
    trainer = Trainer(task, design, start)
    fitted = Fitted(task.build(design, training=False))
    if task.starts_useful:
        validation_loss, weights = trainer.validate()
        fitted.best = Epoch(0, math.inf, validation_loss)
        fitted.model.set_weights(weights)
        prune_at_once(fitted.model, design.sparsity)
    lowest = fitted.best.validation_loss if fitted.best else math.inf
    with _catching_interrupt() as stop, progress_bar(trainer.updates, quiet) as progress:
        for number in range(1, design.epochs + 1):
            loss = trainer.train_epoch(number, stop, progress.advance)
            if stop.is_set():
                break
            validation_loss, weights = trainer.validate()
            epoch = Epoch(number, loss, validation_loss, trainer.design.variation)
            if not math.isfinite(epoch.loss + epoch.validation_loss):
                if fitted.best is None:
                    raise EdgernnError("training diverged: the loss is not finite. Lower --learning-rate.")
                say("The loss is no longer finite, so training stops here. A lower --learning-rate may do better.")
                break
            fitted.history.append(epoch)
            progress.describe(
                f"epoch {number}/{design.epochs}  loss {loss:.4f}  validation {epoch.validation_loss:.4f}"
            )
            if trainer.pruner.finished and validation_loss < lowest * (1 + task.validation_noise):
                lowest = min(lowest, validation_loss)
                fitted.best = epoch
                fitted.model.set_weights(weights)
            if design.augment and start is None:
                trainer.design = replace(design, variation=_next_variation(epoch))
            if on_epoch:
                on_epoch(epoch)
            if fitted.best and trainer.pruner.finished and _overfits(epoch, fitted.best, design.epochs):
                break
    fitted.interrupted = stop.is_set()
    if fitted.best is None:
        fitted.model.set_weights(trainer.twin.get_weights())
    return fitted


def refit(task: Task, design: Design, fitted: Fitted) -> Fitted:
    """Go on briefly with the validation part among the training data, now that it has chosen the weights.

    Small data cannot spare a tenth of its subjects or recordings.
    """
    widened = task.with_validation()
    if widened is None or not design.refit or fitted.interrupted or fitted.best is None:
        return fitted
    epochs = max(1, min(2 * fitted.best.number, design.epochs // 2))
    say(f"Keeping epoch {fitted.best.number}, and training {epochs} more with the validation part included.")
    final = fit(widened, replace(design, epochs=epochs, variation=fitted.history[-1].variation), start=fitted.model)
    if final.best is None or final.best.validation_loss > fitted.best.validation_loss:
        return replace(fitted, interrupted=final.interrupted)
    return replace(fitted, model=final.model, interrupted=final.interrupted, refit_epochs=final.best.number)


def _next_variation(epoch: Epoch) -> float:
    """Augment only as far as training stays easier than validation.

    Where pace or amplitude is what tells the classes apart, varying them raises the training loss, and is undone.
    """
    harder = epoch.loss > epoch.validation_loss
    step = -VARIATION_STEP if harder else VARIATION_STEP * (epoch.loss < 0.9 * epoch.validation_loss)
    return min(max(epoch.variation + step, 0.0), 1.0)


def _overfits(epoch: Epoch, best: Epoch, epochs: int) -> bool:
    """A long wait alone is no reason to stop: a long memory is often found after a plateau in both losses."""
    waited = epoch.number - best.number >= max(8, epochs // 2)
    return waited and epoch.loss < 0.9 * best.loss and epoch.validation_loss > 1.05 * best.validation_loss


@contextmanager
def _catching_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that training ends between two updates. A second one acts as usual."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    usual = signal.getsignal(signal.SIGINT)

    def request_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, request_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, usual)
