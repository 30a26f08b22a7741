"""One class for each clip of sound. The examples are blocks of PCM, and the network sees their log mel energies."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data.examples import Examples, whole, windows
from edgernn.data.recordings import moments
from edgernn.data.sound import read_sounds, side_of, usual_rate
from edgernn.errors import EdgernnError
from edgernn.ir.log_mel import LogMel
from edgernn.training.augmented import Augmented, shuffled_parts
from edgernn.training.batching import epochs_for, some
from edgernn.training.framework import keras
from edgernn.training.network import normalized, recurrent_stack
from edgernn.training.options import Design, Request
from edgernn.training.task import Part, Task

_SPEED, _GAIN = 0.12, 1.15  # the most that these are varied, as natural logarithms
_TILT = 0.4  # the most of each sample that is added to the next, which makes a clip duller or brighter
_QUIET_STEPS = 8  # the most that is put before a clip, and after it
_SCALING_CLIPS = 2000
_LONGEST_CLIP_SECONDS = 10  # longer recordings are cut into windows of a second


def prepare(request: Request) -> Task:
    request.refuse("sound files, whose folders name their classes", "label", "features", "group", "time")
    source = Path(request.data)
    mel = LogMel.for_rate(request.rate or usual_rate(source))
    found = read_sounds(source, mel)
    test = found.pop("test", None)
    dataset = replace(side_of(found, "train"), recordings=[one for part in found.values() for one in part.recordings])
    if not dataset.classes:
        raise EdgernnError(f"{source} must have a folder of sound files for each class, and at least two classes.")
    if request.test is not None:
        test = side_of(read_sounds(Path(request.test), mel, dataset.classes), "test")

    lengths, a_second = np.array([len(one.x) for one in dataset.recordings]), round(mel.rate / mel.hop)
    say(f"Read {lengths.sum() / a_second:,.0f} s of sound at {mel.rate:,} Hz. A step is {mel.hop} samples.")
    longest = _LONGEST_CLIP_SECONDS * a_second
    window = request.window or (a_second if np.median(lengths) > longest else None)
    parts = shuffled_parts(replace(dataset, precut=window is None), request, test, least=window or 1)
    examples = {}
    for part, clips in parts.recordings.items():
        size = window or longest
        hop = -(-size // 2) if part == "train" else size
        examples[part] = whole(windows(clips, size, hop, keep_short=True) if window or part != "test" else clips)
    window = window or min(int(np.quantile(lengths, 0.99, method="higher")), longest)
    return ClassifySound(replace(parts.card, window=window, audio=mel.to_json()), examples)


class ClassifySound(Augmented):
    def __init__(self, card: Card, parts: dict[Part, Examples]) -> None:
        super().__init__(card, parts)
        self.mel = LogMel.from_json(card.audio)
        epochs = epochs_for(2000, len(parts["train"]), Design.batch_size, most=100)
        self.defaults = Design(epochs=epochs, learning_rate=8e-3)

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """All bands share one deviation, or the hiss in a band that holds nothing would be magnified."""
        clips = some(self.parts["train"].inputs, _SCALING_CLIPS, np.random.default_rng(0))
        mean, deviation = moments(map(self.features, clips))
        return mean, np.full_like(mean, max(deviation.mean(), 1.0))

    def summary(self, design: Design, mask: Any) -> tuple[list[Any], Any]:
        """The maximum does not care where in the clip the sound lies, nor how much quiet surrounds it."""
        x = keras.Input((None, self.mel.bands), name="x")
        hidden = recurrent_stack(normalized(x, *self.scaling), replace(design, dropout=0), sequences=True, mask=mask)
        if mask is not None:
            hidden = keras.ops.where(mask[:, :, None], hidden, -1e4)
        pooled = keras.layers.GlobalMaxPooling1D(name="pooling")(hidden)
        return [x], keras.layers.Dropout(design.dropout, name="dropout")(pooled)

    def features(self, sequence: np.ndarray) -> np.ndarray:
        return self.mel.real(self.mel.frames(sequence)).astype(np.float32)

    def room_for(self, steps: int) -> int:
        return int(steps * np.exp(_SPEED)) + 2 * _QUIET_STEPS + 2

    def varied(self, sequence: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
        """At another speed and loudness, through another microphone, and half of the time within noise."""
        # Validation clips share the training clips' microphone, so they cannot show that tone and gain must vary.
        speed, tilt, gain = rng.uniform(-1, 1, 3) * (_SPEED * strength, _TILT, _GAIN * (1 + strength) / 2)
        samples = np.interp(np.arange(0, sequence.size, np.exp(speed)), np.arange(sequence.size), sequence.ravel())
        samples[1:] += tilt * samples[:-1]
        if rng.random() < 0.5:
            loudness = samples.std()
            samples = np.pad(samples, rng.integers(_QUIET_STEPS * self.mel.hop, size=2))
            samples += loudness * 10 ** rng.uniform(-3.5, -1) * rng.standard_normal(len(samples), np.float32)
        return self.mel.blocks(np.clip(samples * np.exp(gain), -1, 1))
