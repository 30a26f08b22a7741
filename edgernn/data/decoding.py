"""Choosing tokens from a model's logits, exactly as firmware_export/kernels/text.h does."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from edgernn.data.tokens import BOUNDARY, FIRST_TOKEN
from edgernn.errors import EdgernnError

MAX_TEMPERATURE = 100
_WORD = 0xFFFFFFFF
_ONE_HALVING = 1 << 20

# Takes sources and the beginnings of their translations; returns the scores of each one's next token.
NextScores = Callable[[list[np.ndarray], list[np.ndarray]], Sequence[np.ndarray]]


def translate_greedily(next_scores: NextScores, sources: Sequence[np.ndarray], most: int) -> list[list[int]]:
    """Take the likeliest token until it is the boundary, or there are `most`. The C's loop does the same."""
    written: list[list[int]] = [[] for _ in sources]
    going = list(range(len(sources)))
    while going and len(written[going[0]]) < most:
        beginnings = [np.array([BOUNDARY, *written[index]], np.int32) for index in going]
        scores = next_scores([sources[index] for index in going], beginnings)
        chosen = {index: BOUNDARY + int(row[BOUNDARY:].argmax()) for index, row in zip(going, scores, strict=True)}
        going = [index for index in going if chosen[index] != BOUNDARY]
        for index in going:
            written[index].append(chosen[index])
    return written


class Sampler:
    """`scale` is the size of one count of the logits. The temperature counts in hundredths, and 0 takes the best."""

    def __init__(self, scale: float, temperature: float, seed: int) -> None:
        if not 0 <= temperature <= MAX_TEMPERATURE:
            raise EdgernnError(f"the temperature is {temperature}, but must be from 0 to {MAX_TEMPERATURE}.")
        if not 0 <= seed <= _WORD:
            raise EdgernnError(f"the seed is {seed}, but must be from 0 to {_WORD:,}.")
        percent = round(temperature * 100)
        self._sharpness = max(sharpness_at_one_percent(scale) // percent, 1) if percent else 0
        self._seed = int(seed)

    def draw(self, logits: np.ndarray) -> int:
        """From integer logits."""
        below = (logits[FIRST_TOKEN:].max() - logits[FIRST_TOKEN:]).astype(np.int64)
        if not self._sharpness:
            return FIRST_TOKEN + int(below.argmin())
        halvings = np.minimum(below * self._sharpness, 17 * _ONE_HALVING)
        fraction = (halvings >> 5) & 0x7FFF
        odds = (65536 - (fraction * (44014 - (fraction * 11246 >> 15)) >> 15)) >> (halvings >> 20)
        running = np.cumsum(odds)
        return FIRST_TOKEN + int(np.searchsorted(running, self._random() * int(running[-1]) >> 32, side="right"))

    def _random(self) -> int:
        bits = self._seed = (self._seed + 0x9E3779B9) & _WORD
        bits = (bits ^ bits >> 16) * 0x85EBCA6B & _WORD
        bits = (bits ^ bits >> 13) * 0xC2B2AE35 & _WORD
        return bits ^ bits >> 16


def sharpness_at_one_percent(scale: float) -> int:
    """How much of a halving of the odds one count of the logits makes, in Q20, at a temperature of 0.01."""
    return min(round(scale / math.log(2) * _ONE_HALVING * 100), _WORD)
