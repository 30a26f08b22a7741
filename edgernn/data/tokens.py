"""Text to tokens and back. firmware_export/kernels/text.h does the same on the device.

A tokenizer holds all that it knows about characters, so that it does not depend on a version of Unicode.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.errors import EdgernnError

UNKNOWN = 0  # what the vocabulary lacks
BOUNDARY = 1  # before a translation's first token, and after its last
FIRST_TOKEN = 2

MAX_TOKENS = 30_000
MAX_TOKEN_CHARACTERS = 16


@dataclass(frozen=True)
class Tokenizer:
    tokens: list[str]  # sorted: tokens[i] is number FIRST_TOKEN + i
    aliases: dict[str, str] = field(default_factory=dict)  # characters that are read as others, such as capitals
    sentences: bool = False  # every word has one space before it, however the text was spaced
    # If set, a word is one token, its first so many letters. If not, the longest token that fits is taken.
    stem: int = 0
    letters: str = ""  # what words are made of, for `stem`. Any other character is a token by itself

    @classmethod
    def from_json(cls, fields: Any) -> "Tokenizer":
        try:
            tokenizer = cls(**fields)
            characters = [*tokenizer.aliases.keys(), *tokenizer.aliases.values()]
            sound = (
                isinstance(tokenizer.tokens, list)
                and 0 < len(tokenizer.tokens) <= MAX_TOKENS
                and all(0 < len(token) <= MAX_TOKEN_CHARACTERS for token in tokenizer.tokens)
                and all(before < after for before, after in pairwise(tokenizer.tokens))
                and all(len(character) == 1 for character in characters)
                and b"\0" not in ("".join(tokenizer.tokens + characters) + tokenizer.letters).encode()
                and type(tokenizer.sentences) is bool
                and type(tokenizer.stem) is int
                and 0 <= tokenizer.stem <= MAX_TOKEN_CHARACTERS
            )
        except (TypeError, AttributeError, UnicodeError):
            sound = False
        if not sound:
            raise EdgernnError("the model's vocabulary is damaged. Train or export it again.")
        return tokenizer

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __len__(self) -> int:
        return FIRST_TOKEN + len(self.tokens)

    def encode(self, text: str) -> np.ndarray:
        text = self.normalize(text)
        return np.fromiter(self._stems(text) if self.stem else self._longest_matches(text), np.int32)

    def encode_sentence(self, text: str) -> np.ndarray:
        """A model needs at least one step, so a blank sentence is one unknown token."""
        tokens = self.encode(text)
        return tokens if len(tokens) else np.array([UNKNOWN], np.int32)

    def spell(self, token: int) -> str:
        return self.tokens[token - FIRST_TOKEN] if token >= FIRST_TOKEN else ""

    def decode(self, tokens: Iterable[int]) -> str:
        text = "".join(map(self.spell, tokens))
        return text.lstrip(" ") if self.sentences else text

    def normalize(self, text: str) -> str:
        text = text.translate(self._aliases)
        return "".join(" " + word for word in text.split(" ") if word) if self.sentences else text

    def words(self, normalized: str) -> list[str]:
        return [word[: self.stem] for word in self._word.findall(normalized)]

    def _stems(self, text: str) -> Iterator[int]:
        return (self._numbers.get(word, UNKNOWN) for word in self.words(text))

    def _longest_matches(self, text: str) -> Iterator[int]:
        start = 0
        while start < len(text):
            token, end, reach = UNKNOWN, start + 1, start + 1
            while reach <= len(text) and (piece := text[start:reach]) in self._prefixes:
                if piece in self._numbers:
                    token, end = self._numbers[piece], reach
                reach += 1
            yield token
            start = end

    @cached_property
    def _aliases(self) -> dict[int, str]:
        return {ord(character): alias for character, alias in self.aliases.items()}

    @cached_property
    def _word(self) -> re.Pattern[str]:
        return re.compile(f"[{re.escape(self.letters)}]+|[^ ]" if self.letters else "[^ ]")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens, FIRST_TOKEN)}

    @cached_property
    def _prefixes(self) -> set[str]:
        return {token[: end + 1] for token in self.tokens for end in range(len(token))}


def tokenizers(card: Card) -> tuple[Tokenizer, Tokenizer]:
    """What reads the model's input, and what spells its output. They differ only for a translator."""
    if not card.text:
        raise EdgernnError("this model has no vocabulary, because edgernn did not train it on text. Give it numbers.")
    reader = Tokenizer.from_json(card.text.get("input"))
    return reader, Tokenizer.from_json(card.text.get("output")) if card.task == "translate" else reader
