"""What a model means, beyond its arithmetic. It travels in the `.keras` file and then in the export's manifest."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from edgernn.errors import EdgernnError

# Stock Keras ignores members of the archive that it does not know.
CARD_MEMBER = "edgernn.json"


@dataclass(frozen=True)
class Card:
    """Every field is optional: a model that edgernn did not train has an empty card."""

    task: str | None = None  # classify, tag, forecast, generate or translate
    labels: list[str] = field(default_factory=list)  # class names, in the order of the outputs
    features: list[str] = field(default_factory=list)  # column names, in the order of the inputs
    targets: list[str] = field(default_factory=list)  # the label column, or the columns that are forecast
    window: int | None = None  # steps that the state saw in training; None if it is valid on an endless stream
    horizon: int | None = None
    table: dict[str, Any] | None = None  # how the rows of a table become samples
    audio: dict[str, Any] | None = None  # the log-mel front end
    text: dict[str, Any] | None = None  # tokenizers and vocabularies

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Any) -> "Card":
        try:
            card = cls(**fields)
        except TypeError as error:
            raise EdgernnError(f"its description is damaged, or from a newer edgernn: {error}") from error
        names = (card.labels, card.features, card.targets)
        if not (
            all(isinstance(group, list) and all(isinstance(name, str) for name in group) for group in names)
            and all(count is None or (type(count) is int and count > 0) for count in (card.window, card.horizon))
            and all(isinstance(part, dict | None) for part in (card.table, card.audio, card.text))
            and isinstance(card.task, str | None)
        ):
            raise EdgernnError("its description is damaged: a field has the wrong type")
        return card


def calibration_path(model: Path) -> Path:
    """Where `train` leaves a model's calibration sample: `gesture.keras` has `gesture.calib.npz`."""
    return model.with_suffix(".calib.npz")
