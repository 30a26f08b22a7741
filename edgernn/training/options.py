"""The user's choices: what the data means, and which model to fit to it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from edgernn.errors import EdgernnError

TASKS = ("classify", "tag", "forecast", "generate", "translate")
TOKENS = ("character", "word")
CELLS = ("gru", "lstm", "rnn")
MAX_UNITS, MAX_LAYERS, MAX_WINDOW = 2048, 16, 100_000


@dataclass(frozen=True)
class Request:
    """Where the data is and how to read it. What is None is inferred."""

    data: Any  # a path, or a dict of arrays named as in a .npz file
    task: str
    test: Any = None
    label: str | None = None  # for a forecast, several names may be joined by commas
    features: Sequence[str] | None = None
    group: str | None = None
    time: str | None = None
    window: int | None = None
    horizon: int | None = None
    rate: int | None = None  # of the device's microphone
    tokens: str | None = None  # what `generate` predicts: one of TOKENS
    bidirectional: bool = False  # a tagger that looks ahead is trained on windows, not on a stream
    seed: int = 0

    def __post_init__(self) -> None:
        _check_range("seed", self.seed, 0, 2**31 - 1)
        for name in ("window", "horizon"):
            if getattr(self, name) is not None:
                _check_range(name, getattr(self, name), 1, MAX_WINDOW)
        if self.rate is not None:
            _check_range("rate", self.rate, 1_000, 96_000)
        if self.tokens is not None and (self.task != "generate" or self.tokens not in TOKENS):
            raise EdgernnError(f"--tokens belongs to --task generate, and is {' or '.join(TOKENS)}.")
        if self.horizon is not None and self.task != "forecast":
            raise EdgernnError(f"--horizon belongs to --task forecast, not {self.task}. Leave it out.")

    def refuse(self, kind_of_data: str, *options: str) -> None:
        """An option that would change nothing is more likely a mistake than a wish."""
        for option in options:
            if getattr(self, option) is not None:
                raise EdgernnError(f"--{option} does not apply to {kind_of_data}. Leave it out.")
        if not all(isinstance(source, str | Path) for source in (self.data, self.test or "")):
            raise EdgernnError(f"give a path, not arrays, for {kind_of_data}.")


@dataclass(frozen=True)
class Design:
    """A model and how it is fitted. Each task has its own defaults."""

    cell: str = "gru"
    units: tuple[int, ...] = (64,)
    bidirectional: bool = False
    layer_norm: bool = False
    learned_state: bool = False
    attention: bool = True  # of a translator
    dropout: float = 0.2
    sparsity: float = 0.0
    class_weights: bool = False
    augment: bool = True
    variation: float = 0.0  # how strongly sensor data is augmented at the start; the loop adapts it
    refit: bool = True
    epochs: int = 30
    batch_size: int = 32
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    clip_norm: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.cell not in CELLS:
            raise EdgernnError(f"there is no cell called {self.cell!r}. Choose from {', '.join(CELLS)}.")
        _check_range("units (the number of layers)", len(self.units), 1, MAX_LAYERS)
        for units in self.units:
            _check_range("units", units, 1, MAX_UNITS)
        _check_range("epochs", self.epochs, 1, 1_000_000)
        _check_range("batch-size", self.batch_size, 1, 65_536)
        _check_range("dropout", self.dropout, 0, 0.95)
        _check_range("sparsity", self.sparsity, 0, 0.99)
        _check_range("learning-rate", self.learning_rate, 1e-7, 1)
        _check_range("weight-decay", self.weight_decay, 0, 1)
        _check_range("clip-norm", self.clip_norm, 1e-6, 1e9)


def sort_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of `Request` and those of `Design`. None stands for the default."""
    given = {name: value for name, value in options.items() if value is not None}
    if "units" in given:
        given["units"] = (given["units"],) if isinstance(given["units"], int) else tuple(given["units"])
    if isinstance(given.get("features"), str):
        given["features"] = given["features"].split(",")
    of_request, of_design = ({field.name for field in fields(kind)} for kind in (Request, Design))
    if unknown := given.keys() - of_request - of_design:
        raise EdgernnError(f"train has no option called {', '.join(sorted(unknown))}.")
    return {name: given[name] for name in given.keys() & of_request}, {
        name: given[name] for name in given.keys() & of_design
    }


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise EdgernnError(f"--{name} is {value}, but must be from {low:,} to {high:,}.")
