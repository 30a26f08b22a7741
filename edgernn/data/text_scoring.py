"""How good a language model or a translator is. `train` and `verify` report the same figures, from here."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from edgernn.data.tokens import BOUNDARY
from edgernn.errors import EdgernnError

# Takes sources and the beginnings of their translations; returns the scores of each one's next token.
NextScores = Callable[[list[np.ndarray], list[np.ndarray]], Sequence[np.ndarray]]

_PASSAGE_TOKENS = 2048
_MOST_LOGITS = 1 << 26


def passages(tokens: np.ndarray, vocabulary: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A text in long pieces that can be scored side by side, and the token that follows each of theirs.

    Of a text whose logits would not fit in memory, pieces are taken at even distances.
    """
    if len(tokens) < 2:
        raise EdgernnError("a text of one token cannot be scored. Give a longer one.")
    starts = range(0, len(tokens) - 1, _PASSAGE_TOKENS)
    starts = starts[:: -(-len(tokens) * vocabulary // _MOST_LOGITS)]
    pieces = [tokens[start : start + _PASSAGE_TOKENS + 1] for start in starts]
    return [piece[:-1] for piece in pieces], [piece[1:] for piece in pieces]


def bits_per_token(scores: Iterable[np.ndarray], tokens: Iterable[np.ndarray]) -> float:
    """Cross-entropy, from [steps, vocabulary] logits and the [steps] tokens that truly came next."""
    nats, count = 0.0, 0
    for logits, true in zip(scores, tokens, strict=True):
        below_peak = logits - logits.max(axis=1, keepdims=True)
        surprise = np.log(np.exp(below_peak).sum(axis=1)) - below_peak[np.arange(len(true)), true]
        nats, count = nats + surprise.sum(dtype=np.float64), count + len(true)
    return float(nats / count / np.log(2))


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


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    import sacrebleu

    return float(sacrebleu.corpus_bleu(list(translations), [list(references)], force=True).score)
