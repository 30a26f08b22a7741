"""One sentence to another, by an encoder and a decoder that attends to it.

The model is trained and saved with two inputs: the source, and the translation so far. Its output is the logits of
each next token.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data import vocabulary
from edgernn.data.corpus import Pair, read_pairs
from edgernn.data.decoding import translate_greedily
from edgernn.data.text_scoring import bleu
from edgernn.data.tokens import BOUNDARY, tokenizers
from edgernn.errors import EdgernnError
from edgernn.training.batching import by_length, epochs_for, pad, pad_with_mask
from edgernn.training.framework import keras, tf
from edgernn.training.generate import embedded
from edgernn.training.network import cell_layer
from edgernn.training.options import Design, Request
from edgernn.training.task import Batch, Evaluation, Part, Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EMBEDDING = 64
_SMOOTHING = 0.1
_CALIBRATION_PAIRS = 400
_SENTENCES_AT_ONCE = 256
_PICTURES = 3
_VOCABULARY = 2000
_MOST_STEPS = 256
# The share of the sentences that is held out, and the most that are: BLEU is steady long before that.
_HELD_OUT: dict[Part, tuple[float, int]] = {"test": (0.1, 5000), "validation": (0.05, 2000)}
_FEWEST_SENTENCES = 20


def prepare(request: Request) -> Translate:
    request.refuse("pairs of sentences", "group", "time")
    if len(request.features or []) > 1:
        raise EdgernnError("--features names the one column of source sentences, and --label their translations.")
    columns = (next(iter(request.features or []), ""), request.label or "")
    pairs = read_pairs(Path(request.data), *columns)
    say(f"Read {len(pairs):,} pairs, starting with {pairs[0][0][:60]!r} and {pairs[0][1][:60]!r}.")
    parts = _split_by_source(pairs, request)
    if request.test is not None:
        parts["test"] = read_pairs(Path(request.test), *columns)
    say("Pairs, split by source sentence: " + ", ".join(f"{len(v):,} {k}" for k, v in parts.items()) + ".")

    sources, translations = zip(*parts["train"], strict=True)
    reader = vocabulary.pieces(sources, _VOCABULARY, sentences=True, keep_case=False)
    writer = vocabulary.pieces(translations, _VOCABULARY, sentences=True, keep_case=True)
    lengths = [max(len(reader.encode(source)), len(writer.encode(target)) + 1) for source, target in parts["train"]]
    room = request.window or min(int(1.5 * np.quantile(lengths, 0.999)) + 4, _MOST_STEPS)
    say(f"Vocabularies of {len(reader):,} and {len(writer):,} tokens. A sentence may have {room} of them.")
    if cut := sum(length > room for length in lengths):
        say(f"{cut:,} longer pairs are cut short. --window makes more room.")
    text = {"input": reader.to_json(), "output": writer.to_json()}
    features, targets = ([name] if name else [] for name in columns)
    return Translate(Card("translate", features=features, targets=targets, window=room, text=text), parts)


def _split_by_source(pairs: list[Pair], request: Request) -> dict[Part, list[Pair]]:
    """All translations of a sentence go to one part, and so does the same sentence with other case or punctuation."""
    of_source = defaultdict(list)
    for pair in pairs:
        of_source[" ".join(re.findall(r"\w+", pair[0].casefold())) or pair[0]].append(pair)
    if len(of_source) < _FEWEST_SENTENCES:
        raise EdgernnError(
            f"{request.data} has {len(of_source)} different sentences, but it takes {_FEWEST_SENTENCES}."
        )
    order = sorted(of_source, key=lambda key: hashlib.sha256(f"{request.seed} {key}".encode()).digest())
    chosen: dict[Part, list[str]] = {}
    for part, (share, most) in _HELD_OUT.items():
        if part != "test" or request.test is None:
            chosen[part] = [order.pop() for _ in range(min(int(share * len(of_source)), most))]
    chosen["train"] = order
    return {part: [pair for key in keys for pair in of_source[key]] for part, keys in chosen.items()}


@dataclass(frozen=True)
class _Pair:
    source: np.ndarray
    target: np.ndarray  # between two boundaries
    texts: Pair


class Translate(Task):
    def __init__(self, card: Card, parts: dict[Part, list[Pair]]) -> None:
        assert card.window
        self.card, self.room = card, card.window
        self.reader, self.writer = tokenizers(card)
        self.parts = {part: [self._pair(texts) for texts in pairs] for part, pairs in parts.items()}
        batch_size = int(np.clip(len(parts["train"]) // 32, 8, 64))
        self.defaults = Design(
            units=(128,),
            bidirectional=True,
            dropout=0.25,
            epochs=epochs_for(5000, len(parts["train"]), batch_size, most=40),
            batch_size=batch_size,
            learning_rate=7e-3,
        )

    def _pair(self, texts: Pair) -> _Pair:
        target = np.array([BOUNDARY, *self.writer.encode(texts[1]), BOUNDARY], np.int32)
        return _Pair(self.reader.encode_sentence(texts[0])[: self.room], target[: self.room + 1], texts)

    @staticmethod
    def loss(tokens: Any, logits: Any) -> Any:
        """Cross-entropy with smoothed labels, without ever making a one-hot row."""
        true = tf.gather(logits, tokens, batch_dims=2)
        plain = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens, logits)
        return plain + _SMOOTHING * (true - tf.reduce_mean(logits, axis=-1))

    def build(self, design: Design, training: bool) -> keras.Model:
        if design.learned_state:
            raise EdgernnError("--learned-state is refused: the decoder starts from the state of the encoder.")
        layers = keras.layers
        source, target = (keras.Input((None,), dtype="int32", name=name) for name in ("source", "target"))
        mask = keras.Input((None,), dtype="bool", name="mask") if training else None

        def dropped(x: Any) -> Any:
            return layers.Dropout(design.dropout)(x)

        encoded, decoded = (
            embedded(source, len(self.reader), _EMBEDDING),
            embedded(target, len(self.writer), _EMBEDDING),
        )
        for depth, units in enumerate(design.units, 1):
            encoded, states = _encode(dropped(encoded), design, units, f"encoder_{depth}", mask)
            decoder = cell_layer(design, encoded.shape[-1], return_sequences=True, name=f"decoder_{depth}")
            decoded = decoder(dropped(decoded), initial_state=states)
            if design.layer_norm:
                decoded = layers.LayerNormalization(name=f"decoder_{depth}_norm")(decoded)
        if design.attention:
            context = layers.Attention(name="attention")([decoded, encoded], mask=[None, mask] if training else None)
            decoded = layers.Concatenate(name="with_context")([decoded, context])
        hidden = layers.Dense(design.units[-1], activation="tanh", name="combined")(decoded)
        y = layers.Dense(len(self.writer), name="y")(dropped(hidden))
        return keras.Model((source, target, mask) if training else (source, target), y, name=self.card.task)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        pairs, size = self.parts[part], design.batch_size
        longer = [max(pair.source, pair.target[1:], key=len) for pair in pairs]
        for members, steps in by_length(longer, size, rng):
            chosen = [pairs[index] for index in members]
            source, mask = pad_with_mask([pair.source for pair in chosen], size, steps)
            target = pad([pair.target for pair in chosen], (size, steps + 1), np.int32, -1)
            weights, target = (target[:, 1:] >= 0).astype(np.float32), np.maximum(target, 0)
            yield (source, target[:, :-1], mask), target[:, 1:], weights

    def evaluate(self, model: keras.Model, part: Part) -> Evaluation:
        pairs = self.parts[part]
        written = _translate(model, [pair.source for pair in pairs], self.room)
        sources, references = zip(*(pair.texts for pair in pairs), strict=True)
        figures = {}
        if any(isinstance(layer, keras.layers.Attention) for layer in model.layers):
            by_size = sorted(range(len(pairs)), key=lambda index: len(pairs[index].source))
            shown = dict.fromkeys(by_size[int(share * len(pairs))] for share in np.linspace(0.5, 0.9, _PICTURES))
            maps = [self._attention(model, pairs[index].source, written[index]) for index in shown]
            figures["Attention"] = partial(_draw_attention, maps=maps)
        return Evaluation(
            metrics={"bleu": bleu([self.writer.decode(tokens) for tokens in written], references)},
            baseline={"bleu": bleu(sources, references)},
            baseline_name="copying the source",
            figures=figures,
        )

    def _attention(self, model: keras.Model, source: np.ndarray, written: list[int]) -> _AttentionMap:
        target = np.array([BOUNDARY, *written], np.int32)
        queries, keys = keras.Model(model.input, model.get_layer("attention").input)((source[None], target[None]))
        weights = keras.ops.softmax(queries[0] @ keras.ops.transpose(keys[0])).numpy()
        read = [self.reader.spell(token) or "(unknown)" for token in source]
        return _AttentionMap(read, [*map(self.writer.spell, written), "(end)"], weights)

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        pairs = self.parts["train"]
        chosen = [pairs[index] for index in rng.permutation(len(pairs))[:_CALIBRATION_PAIRS]]
        return {"source": [pair.source for pair in chosen], "target": [pair.target[:-1] for pair in chosen]}


def _encode(x: Any, design: Design, units: int, name: str, mask: Any) -> tuple[Any, list[Any]]:
    """Every step's output, and the last states. Two directions have half of the units each."""
    options = {"return_sequences": True, "return_state": True}
    if not design.bidirectional:
        outputs, *states = cell_layer(design, units, name=name, **options)(x, mask=mask)
        return outputs, states
    both = keras.layers.Bidirectional(cell_layer(design, -(-units // 2), **options), name=name)
    outputs, *states = both(x, mask=mask)
    each = len(states) // 2
    return outputs, [keras.layers.Concatenate()(states[index::each]) for index in range(each)]


def _translate(model: keras.Model, sources: Sequence[np.ndarray], most: int) -> list[list[int]]:
    """In batches of one length, which need no padding."""
    tokens = tf.TensorSpec((None, None), "int32")
    last = tf.function(lambda *x: model(x)[:, -1], input_signature=(tokens, tokens), autograph=False)
    of_length = defaultdict(list)
    for index, source in enumerate(sources):
        of_length[len(source)].append(index)
    written: dict[int, list[int]] = {}
    for members in of_length.values():
        for batch in np.array_split(members, -(-len(members) // _SENTENCES_AT_ONCE)):
            chosen = [sources[index] for index in batch]
            found = translate_greedily(lambda *x: last(*map(np.array, x)).numpy(), chosen, most)
            written.update(zip(batch, found, strict=True))
    return [written[index] for index in range(len(sources))]


@dataclass(frozen=True)
class _AttentionMap:
    read: list[str]
    written: list[str]
    weights: np.ndarray  # [written, read]


def _draw_attention(figure: Figure, maps: Sequence[_AttentionMap]) -> None:
    for axes, one in zip(figure.subplots(1, len(maps), squeeze=False)[0], maps, strict=True):
        axes.imshow(one.weights, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set_xticks(range(len(one.read)), one.read, rotation=90)
        axes.set_yticks(range(len(one.written)), one.written)
    figure.supxlabel("source")
    figure.supylabel("translation")
