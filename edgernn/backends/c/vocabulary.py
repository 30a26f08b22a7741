"""A text model's tokenizers as the C tables of kernels/text.h, and the other facts that its templates need."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgernn.backends.c.text import array
from edgernn.data.decoding import sharpness_at_one_percent
from edgernn.data.tokens import Tokenizer, tokenizers
from edgernn.errors import EdgernnError
from edgernn.ir.model import Model

_LETTER = 1 << 31


@dataclass(frozen=True)
class Tables:
    definitions: list[str]
    members: dict[str, object]  # of an ernn_tokenizer_t


def tables(role: str, tokenizer: Tokenizer) -> Tables:
    spellings = [token.encode() for token in tokenizer.tokens]
    letters = set(tokenizer.letters)
    # C has no empty array, so the space is always listed.
    reads_as = {character: character for character in letters | {" "}} | tokenizer.aliases
    characters = [(ord(code), ord(alias) + _LETTER * (alias in letters)) for code, alias in sorted(reads_as.items())]
    arrays: dict[str, np.ndarray] = {
        "spellings": np.frombuffer(b"".join(spellings), np.uint8),
        "starts": np.cumsum([0, *map(len, spellings)], dtype=np.uint32),
        "characters": np.array(characters, np.uint32).ravel(),
    }
    return Tables(
        [array(f"{role}_{name}", values, "ERNN_FLASH") for name, values in arrays.items()],
        {
            **{name: f"{role}_{name}" for name in arrays},
            "token_count": len(spellings),
            "character_count": len(characters),
            "sentences": str(tokenizer.sentences).lower(),
            "stem": tokenizer.stem,
        },
    )


def text_facts(model: Model) -> dict[str, Any]:
    card, (reader, writer) = model.card, tokenizers(model.card)
    read = [len(reader), len(writer)] if card.task == "translate" else [len(reader)]
    written = len(card.labels) if card.task == "classify" else len(writer)
    if (
        card.task not in ("classify", "generate", "translate")
        or (card.task == "generate" and (not model.streams or writer.sentences or writer.stem))
        or [port.vocabulary for port in model.inputs] != read
        or [port.size for port in model.outputs] != [written]
    ):
        raise EdgernnError(
            "the model does not fit the task and the vocabulary that are stored with it. Train it again."
        )
    roles = {"input": reader, "output": writer} if card.task == "translate" else {"input": reader}
    assert model.outputs[0].scale
    return {
        "tables": {role: tables(role, tokenizer) for role, tokenizer in roles.items()},
        "longest_spelling": max(len(token.encode()) for token in writer.tokens),
        "sharpest": sharpness_at_one_percent(model.outputs[0].scale[0]),
    }
