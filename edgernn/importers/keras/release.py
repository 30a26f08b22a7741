"""Where releases of Keras give different answers for the same saved layer."""

import re
from dataclasses import dataclass

from edgernn.errors import EdgernnError


@dataclass(frozen=True)
class Release:
    text: str
    number: tuple[int, int]

    @classmethod
    def parse(cls, text: str) -> "Release":
        found = re.match(r"(\d{1,4})\.(\d{1,4})[\w.+-]{0,40}$", text)
        if not found or found[1] not in ("2", "3"):
            raise EdgernnError(f"it was saved by Keras {text!r:.40}, and only Keras 2 and 3 can be read")
        return cls(text, (int(found[1]), int(found[2])))

    @property
    def is_keras_3(self) -> bool:
        return self.number >= (3, 0)

    @property
    def hard_sigmoid_slope(self) -> float:
        return 1 / 6 if self.is_keras_3 else 0.2

    @property
    def sequence_layers_pass_masks(self) -> bool:
        """From 3.16, recurrent layers and TimeDistributed obey a mask but do not hand it on."""
        return self.number < (3, 16)

    @property
    def initial_states_hide_masks(self) -> bool:
        """Keras 3 hands a tensor's mask to a layer's `mask` argument only if it is the call's one tensor argument."""
        return self.is_keras_3

    @property
    def lists_lose_masks(self) -> bool:
        """From 3.0 to 3.3, a layer that takes a list of tensors hands on none of their masks."""
        return (3, 0) <= self.number < (3, 4)

    @property
    def merges_unite_masks(self) -> bool:
        """From 3.4, a merged step counts if it does in any input, and Multiply and Maximum skip masked inputs."""
        return self.number >= (3, 4)

    @property
    def bidirectional_zeroes_masked_steps(self) -> bool:
        """TensorFlow's own Keras does, from 1.13. Keras 2.3 and older repeat the step before."""
        return self.number >= (2, 4) or (self.text.endswith("-tf") and self.number >= (2, 2))

    @property
    def masked_start_shows_state(self) -> bool:
        """Up to 2.2.4, masked steps at the start yield the initial state, unless unrolled. Later they yield zeros."""
        return self.number <= (2, 2) and self.text not in ("2.2.5", "2.2.4-tf")
