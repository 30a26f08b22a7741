"""A class for each step, learned by truncated backpropagation with the state carried from piece to piece."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from edgernn.card import Card
from edgernn.console import say
from edgernn.data.examples import Examples, whole, windows
from edgernn.data.recordings import UNLABELLED
from edgernn.errors import EdgernnError
from edgernn.training.batching import epochs_for, lanes, some
from edgernn.training.classify import LONGEST_CLIP, OVERLAP, Classify
from edgernn.training.framework import keras
from edgernn.training.labelling import label_weights
from edgernn.training.network import normalized, recurrent_stack
from edgernn.training.options import Design, Request
from edgernn.training.parts import divide, read
from edgernn.training.task import Batch, Part, Task
from edgernn.training.variation import vary_gain

PIECE = 128  # steps that a gradient is followed back, unless --window says otherwise
LANES = 16
# The state is reset between epochs, so on small data an epoch makes several laps, for it to grow old in training too.
_LEAST_BATCHES = {"train": 32, "validation": 16}
_SCORED_STEPS = 1 << 16  # the longest unbroken run in the test, which bounds its memory
_LONG_SAMPLES, _LONG_SAMPLE_STEPS, _SHORT_SAMPLES = 4, 4096, 200


def prepare(request: Request) -> Task:
    dataset = read(request)
    parts = divide(dataset, request)
    piece, longest = request.window or PIECE, max(len(one.x) for own in parts.recordings.values() for one in own)
    clips = max(len(one.x) for one in dataset.recordings) <= LONGEST_CLIP and len(dataset.recordings) >= LANES
    if request.bidirectional and not clips:
        clips, longest = True, min(piece, longest)
        examples = {
            part: whole(windows(own, longest, -(-longest // OVERLAP) if part == "train" else longest, keep_short=True))
            for part, own in parts.recordings.items()
        }
    else:
        examples = {part: whole(own) for part, own in parts.recordings.items()}
    for part, own in examples.items():
        if not any(np.any(labels != UNLABELLED) for labels in own.targets):
            raise EdgernnError(f"{dataset.source}: no step of the {part} part has a label.")
    if clips:
        say(f"Each sequence starts afresh, so the model is valid for {longest} steps after a reset.")
        return TagClips(replace(parts.card, window=longest), examples)
    return TagStream(parts.card, examples, piece)


class TagClips(Classify):
    each_step = True


class TagStream(Classify):
    each_step = True
    carries_state = True
    causal_because = "a tagger for an endless stream would have to see the future, which a device cannot."

    def __init__(self, card: Card, parts: dict[Part, Examples], piece: int) -> None:
        test = Examples(
            _in_pieces(parts["test"].inputs, _SCORED_STEPS), _in_pieces(parts["test"].targets, _SCORED_STEPS)
        )
        super().__init__(card, {**parts, "test": test})
        self.piece = piece
        pieces = max(sum(map(len, parts["train"].inputs)) // piece, _LEAST_BATCHES["train"] * LANES)
        self.defaults = replace(self.defaults, batch_size=LANES, epochs=epochs_for(1500, pieces, LANES))

    def build(self, design: Design, training: bool) -> keras.Model:
        x = keras.Input((None, len(self.scaling[0])), design.batch_size if training else None, name="x")
        hidden = recurrent_stack(
            normalized(x, *self.scaling), design, sequences=True, stateful=training, memory=self.piece
        )
        return keras.Model(x, self.head(hidden), name=self.card.task)

    def batches(self, part: Part, design: Design, rng: np.random.Generator) -> Iterator[Batch]:
        examples = self.parts[part]
        order = rng.permutation(len(examples))
        starts = np.cumsum([0, *(len(examples.inputs[index]) for index in order)])
        for positions in lanes(starts[-1], design.batch_size, self.piece, rng, _LEAST_BATCHES[part]):
            x = np.empty((*positions.shape, len(self.scaling[0])), np.float32)
            labels = np.empty(positions.shape, np.int32)
            owners = np.searchsorted(starts, positions, "right") - 1
            for owner in np.unique(owners):
                rows = positions[owners == owner] - starts[owner]
                x[owners == owner] = examples.inputs[order[owner]][rows]
                labels[owners == owner] = examples.targets[order[owner]][rows]
            if part == "train" and design.variation:
                x = vary_gain(x, np.ones(labels.shape, bool), design.variation, rng)
            yield x, np.maximum(labels, 0), label_weights(labels, self.counts, design.class_weights)

    def calibration(self, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
        """Short pieces for variety, and long ones since a state can take thousands of steps to reach its range."""
        samples = []
        for count, steps in ((_LONG_SAMPLES, _LONG_SAMPLE_STEPS), (_SHORT_SAMPLES, self.piece)):
            pieces = _in_pieces(self.parts["train"].inputs, steps)
            longest = max(map(len, pieces))
            samples += some([one for one in pieces if 2 * len(one) > longest], count, rng)
        return {"x": samples}


def _in_pieces(arrays: Iterable[np.ndarray], steps: int) -> list[np.ndarray]:
    return [array[start : start + steps] for array in arrays for start in range(0, len(array), steps)]
