import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from edgernn.data import vocabulary
from edgernn.data.decoding import Sampler
from edgernn.data.text_scoring import bits_per_token
from edgernn.data.tokens import FIRST_TOKEN, UNKNOWN, Tokenizer
from edgernn.errors import EdgernnError

texts = st.text(st.sampled_from("ab \n.é") | st.characters(min_codepoint=1, codec="utf-8"), min_size=1, max_size=200)


@given(texts)
def test_the_training_text_is_spelled_back_exactly(text):
    learned = vocabulary.characters(text, 500), vocabulary.pieces([text] * 3, 500, sentences=False, keep_case=True)
    for tokenizer in learned:
        assert Tokenizer.from_json(tokenizer.to_json()).decode(tokenizer.encode(text)) == text


def test_common_words_are_one_token_and_new_words_are_made_of_parts():
    tokenizer = vocabulary.pieces(["I walk, I talked.", "I talk!"] * 5, 100, sentences=True, keep_case=True)
    assert [tokenizer.spell(token) for token in tokenizer.encode(" I \t talk!\n")] == [" I", " talk", "!"]
    assert tokenizer.decode(tokenizer.encode("I walked")) == "I walked"


def test_stems_join_the_forms_of_a_word():
    tokenizer = vocabulary.stems(["Disappointed, don't buy", "安い"], 100)
    found = [tokenizer.spell(token) for token in tokenizer.encode("DISAPPOINTING! Don\u2019t 安い")]
    assert found == ["disap", "", "don", "'", "t", "安", "い"]
    assert tokenizer.encode_sentence(" ").tolist() == [UNKNOWN]


@pytest.mark.parametrize(
    "change",
    [{"tokens": each} for each in ([], ["b", "a"], ["a" * 17], ["\0"], ["\ud800"], [1], "ab", [["a"]])]
    + [{"aliases": {"a": "bc"}}, {"aliases": []}, {"stem": 17}, {"letters": 3}, {"code": "x"}],
)
def test_a_damaged_vocabulary_is_refused(change):
    with pytest.raises(EdgernnError, match="vocabulary is damaged"):
        Tokenizer.from_json({"tokens": ["a"]} | change)


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_tokens_are_drawn_with_the_odds_of_a_softmax(temperature):
    logits, scale = np.array([9000, 9000, 100, -900, 700, 0, -1500, 350]), 2.0**-10
    sampler = Sampler(scale, temperature, seed=0)
    counts = np.bincount([sampler.draw(logits) for _ in range(5000)], minlength=len(logits))
    assert not counts[:FIRST_TOKEN].any()
    odds = special.softmax(logits[FIRST_TOKEN:] * scale / temperature)
    assert stats.chisquare(counts[FIRST_TOKEN:], odds * counts.sum()).pvalue > 0.01


@pytest.mark.parametrize(("temperature", "seed"), [(-1, 0), (float("nan"), 0), (1, -1), (1, 2**32)])
def test_a_temperature_or_seed_out_of_range_is_refused(temperature, seed):
    with pytest.raises(EdgernnError, match="must be from 0"):
        Sampler(1.0, temperature, seed)


def test_bits_are_the_cross_entropy_in_base_two():
    logits, true = np.random.default_rng(0).normal(0, 3, (50, 7)), np.arange(50) % 7
    expected = -special.log_softmax(logits, axis=1)[np.arange(50), true].mean() / np.log(2)
    assert bits_per_token([logits[:9], logits[9:]], [true[:9], true[9:]]) == pytest.approx(expected)
