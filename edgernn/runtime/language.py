"""Text in and text out, for a stream whose model has a vocabulary. The export's C gives the same text."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from edgernn.data.decoding import Sampler, translate_greedily
from edgernn.data.tokens import Tokenizer, tokenizers
from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array


class TextVerbs:
    """A part of `Stream`, which supplies these four."""

    signature: Any
    reset: Any
    step: Any
    run_flat: Any

    def tokenize(self, text: str) -> Array:
        """The tokens that `step` and `run` take."""
        return self._tokenizers[0].encode(text)

    def generate(self, prompt: str = "", length: int = 300, temperature: float = 0.8, seed: int = 0) -> str:
        """The `length` tokens that follow the prompt. It starts from a fresh state, and leaves `step`'s after them."""
        return "".join(islice(self.write(prompt, temperature, seed), max(length, 0)))

    def write(self, prompt: str = "", temperature: float = 0.8, seed: int = 0) -> Iterator[str]:
        """`generate`, a token at a time and without end."""
        self._check_task("generate")
        (port,), tokenizer = self.signature.outputs, self._tokenizers[0]
        sampler = Sampler(port.scale[0], temperature, seed)
        *read, token = tokenizer.encode(prompt or "\n").tolist()
        self.reset()
        for earlier in read:
            self.step(earlier)
        while True:
            token = sampler.draw(port.to_integers(self.step(token)))
            yield tokenizer.spell(token)

    def translate(self, sentence: str) -> str:
        self._check_task("translate")
        (reader, writer), room = self._tokenizers, self.signature.card.window
        if len(source := reader.encode_sentence(sentence)) > room:
            raise EdgernnError(
                f"the sentence {sentence[:40]!r} has {len(source)} tokens, and this model has room for {room}.\n"
                "Translate it in parts, or train with a larger --window."
            )
        return writer.decode(self.translate_tokens(source))

    def translate_tokens(self, source: Array) -> list[int]:
        names, output = [port.name for port in self.signature.inputs], self.signature.outputs[0].name

        def next_scores(sources: list[Array], beginnings: list[Array]) -> list[Array]:
            tokens = (np.reshape(each[0], (-1, 1)).astype(np.int64) for each in (sources, beginnings))
            return [self.run_flat(dict(zip(names, tokens, strict=True)))[output][-1]]

        return translate_greedily(next_scores, [source], self.signature.card.window)[0]

    @cached_property
    def _tokenizers(self) -> tuple[Tokenizer, Tokenizer]:
        return tokenizers(self.signature.card)

    def _check_task(self, task: str) -> None:
        if self.signature.card.task != task:
            raise EdgernnError(f"this model cannot {task}. That takes one from `edgernn train --task {task}`.")
