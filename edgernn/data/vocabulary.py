"""Learning a tokenizer from training text: characters, the stems of words, or pieces of words."""

import heapq
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from edgernn.data.tokens import MAX_TOKEN_CHARACTERS, Tokenizer

_STEM_LETTERS = 5  # joins "disappointed" with "disappointing", and keeps most unrelated words apart
_MERGED_WORDS = 50_000  # rarer words than these do not change which pieces are common
_SPACES = {space: " " for space in map(chr, range(0x3001)) if space.isspace() and space != " "}
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}


def characters(text: str, size: int) -> Tokenizer:
    return Tokenizer(_commonest(Counter(text), size))


def stems(sentences: Sequence[str], size: int) -> Tokenizer:
    """For reading only: a stem cannot be spelled out again."""
    alphabet = set(string.ascii_letters + string.digits).union(*sentences)
    aliases = _SPACES | _QUOTES | _lower_case(alphabet)
    letters = _letters(aliases.get(character, character) for character in alphabet)
    reader = Tokenizer([], aliases, sentences=True, stem=_STEM_LETTERS, letters=letters)
    counts = Counter(word for sentence in sentences for word in reader.words(reader.normalize(sentence)))
    return replace(reader, tokens=_commonest(counts, size))


def pieces(texts: Sequence[str], size: int, *, sentences: bool, keep_case: bool) -> Tokenizer:
    """Common words whole, and the others in parts, down to single characters."""
    alphabet = set().union(*texts)
    aliases = (_SPACES if sentences else {}) | ({} if keep_case else _QUOTES | _lower_case(alphabet))
    reader = Tokenizer([], aliases, sentences)
    letters = _letters(aliases.get(character, character) for character in alphabet)
    word = re.compile(rf" ?[\w{re.escape(letters)}]{{1,{MAX_TOKEN_CHARACTERS - 1}}}| ?\S|\s")
    words = Counter(match[0] for text in texts for match in word.finditer(reader.normalize(text)))

    singles = set(_commonest(Counter("".join(words)), size))
    merged = _merge_pairs(words.most_common(_MERGED_WORDS), size - len(singles))
    # A piece that only led to longer ones would cost a row of weights for nothing.
    trial = Tokenizer(sorted(singles | merged))
    used = {trial.spell(token) for text in words for token in trial.encode(text)}
    return replace(reader, tokens=sorted(singles | (merged & used)))


def _merge_pairs(words: Sequence[tuple[str, int]], limit: int) -> set[str]:
    """Byte-pair encoding: join the commonest pair of neighbours, again and again."""
    parts = [list(word) for word, _ in words]
    counts: Counter[tuple[str, str]] = Counter()
    holders = defaultdict(set)

    def tally(index: int, sign: int) -> Iterable[tuple[str, str]]:
        for pair in pairwise(parts[index]):
            counts[pair] += sign * words[index][1]
            holders[pair].add(index)
        return pairwise(parts[index])

    for index in range(len(words)):
        tally(index, 1)
    queue = sorted((-count, pair) for pair, count in counts.items())
    merged: set[str] = set()
    while queue and len(merged) < limit:
        negated, pair = heapq.heappop(queue)
        if counts[pair] != -negated or counts[pair] < 3:
            continue
        merged.add("".join(pair))
        changed: set[tuple[str, str]] = set()
        for index in holders.pop(pair):
            changed.update(tally(index, -1))
            parts[index] = _joined(parts[index], pair)
            changed.update(tally(index, 1))
        for neighbours in changed:
            heapq.heappush(queue, (-counts[neighbours], neighbours))
    return merged


def _joined(parts: list[str], pair: tuple[str, str]) -> list[str]:
    joined: list[str] = []
    for part in parts:
        if joined and (joined[-1], part) == pair:
            joined[-1] += part
        else:
            joined.append(part)
    return joined


def _commonest(counts: Counter[str], size: int) -> list[str]:
    return sorted(token for token, _ in counts.most_common(size))


def _lower_case(alphabet: set[str]) -> dict[str, str]:
    """Both cases of every letter that was seen, to the small one."""
    forms = {form for character in alphabet for form in (character, character.upper()) if len(form) == 1}
    return {form: form.lower()[0] for form in sorted(forms) if form.lower() != form}


def _letters(alphabet: Iterable[str]) -> str:
    """Chinese and Japanese put no spaces between words, so each of their wide characters stands alone."""
    return "".join(
        character
        for character in sorted(set(alphabet))
        if unicodedata.category(character)[0] in "LMN"
        and (unicodedata.east_asian_width(character) != "W" or "HANGUL" in unicodedata.name(character, ""))
    )
