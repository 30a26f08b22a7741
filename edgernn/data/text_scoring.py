"""How good a language model or a translator is. `train` and `verify` report the same figures, from here."""

from collections.abc import Iterable, Sequence

import numpy as np

from edgernn.errors import EdgernnError

_PASSAGE_TOKENS = 2048
_MOST_LOGITS = 1 << 26  # that are held in memory to score a model


def one_in(tokens: int, vocabulary: int) -> int:
    """How thinly a text must be sampled for its logits to fit in memory."""
    return -(-tokens * vocabulary // _MOST_LOGITS)


def passages(tokens: np.ndarray, vocabulary: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A text in long pieces that can be scored side by side, and the token that follows each of theirs."""
    if len(tokens) < 2:
        raise EdgernnError("a text of one token cannot be scored. Give a longer one.")
    starts = range(0, len(tokens) - 1, _PASSAGE_TOKENS)[:: one_in(len(tokens), vocabulary)]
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


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    import sacrebleu

    return float(sacrebleu.corpus_bleu(list(translations), [list(references)], force=True).score)
