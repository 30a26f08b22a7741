"""The audio front end: a frame of samples to log mel energies, in floating point and as the device computes it.

A band's value is log2(1 + energy / FLOOR), where the energy is a triangle-weighted sum over the power spectrum of the
Hann-windowed frame. Silence gives zero, and one unit is 3 dB.
"""

from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Node

PCM_EXPONENT = 15
OUTPUT_EXPONENT = 9

# The fixed-point scales, which firmware_export/kernels/log_mel.h shares.
_WEIGHT_BITS = 12
_FLOOR_BITS = 26
_SPECTRUM_BITS = 25
# Near the energy that four counts of white noise leave in one bin: quieter than any microphone's own hiss.
FLOOR = 2.0 ** (_FLOOR_BITS - _WEIGHT_BITS - 2 * _SPECTRUM_BITS)

# log2(1 + i / 32) in Q15.
LOG2_TABLE = np.round(np.log2(1 + np.arange(33) / 32) * 2**15).astype(np.int64)

MIN_RATE, MAX_RATE = 1_000, 384_000
_FRAMES = (32, 64, 128, 256, 512, 1024, 2048)


@dataclass(frozen=True)
class LogMel:
    rate: int  # samples a second
    frame: int  # samples in one spectrum
    hop: int  # samples between two spectra: the block of PCM that one step takes
    bands: int

    def __post_init__(self) -> None:
        if not (
            all(type(value) is int for value in asdict(self).values())
            and MIN_RATE <= self.rate <= MAX_RATE
            and self.frame in _FRAMES
            and 1 <= self.hop <= self.frame
            and 1 <= self.bands <= self.frame // 2 - 2
        ):
            raise EdgernnError(f"the settings of the audio front end are damaged: {asdict(self)}")

    @classmethod
    def for_rate(cls, rate: int) -> "LogMel":
        """Frames of about 32 ms, every 20 ms."""
        frame = min(_FRAMES, key=lambda size: abs(np.log(size / (0.032 * rate))))
        return cls(rate, frame, hop=min(rate // 50, frame), bands=min(frame // 8, 40))

    @classmethod
    def from_json(cls, fields: Any) -> "LogMel":
        try:
            return cls(**fields)
        except TypeError as error:
            raise EdgernnError(f"the settings of the audio front end are damaged: {error}") from error

    def to_json(self) -> dict[str, int]:
        return asdict(self)

    @cached_property
    def edges(self) -> np.ndarray:
        """Band b rises from bin edges[b] to edges[b + 1], then falls to edges[b + 2].

        The window spreads a constant over bins 0 and 1. Neither has any weight, so a microphone's offset is ignored.
        """
        low, high, bin_hertz = 1, self.frame // 2, self.rate / self.frame
        mel = np.linspace(np.log1p(low * bin_hertz / 700), np.log1p(high * bin_hertz / 700), self.bands + 2)
        bins = np.round(np.expm1(mel) * 700 / bin_hertz).astype(np.int64)
        index = np.arange(self.bands + 2)
        return np.maximum.accumulate(bins - index) + index  # at least one bin apart

    @cached_property
    def slopes(self) -> np.ndarray:
        """How much the weights of the rising and the falling band change from bin to bin, after each edge."""
        return 2**_WEIGHT_BITS // np.diff(self.edges)

    @cached_property
    def cosines(self) -> np.ndarray:
        """-cos over half a turn, in Q15, which holds -1 but not 1. It gives both the window and the twiddles."""
        turn = 2 * np.pi * np.arange(self.frame // 2 + 1) / self.frame
        return np.minimum(np.round(-np.cos(turn) * 2**15), 2**15 - 1).astype(np.int64)

    @cached_property
    def window(self) -> np.ndarray:
        return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(self.frame) / self.frame)

    @cached_property
    def filters(self) -> np.ndarray:
        """[frame / 2, bands], from the power in each bin of the unscaled transform to energy / FLOOR."""
        return self._triangles / (2**_WEIGHT_BITS * self.frame**2 * FLOOR)

    @cached_property
    def _triangles(self) -> np.ndarray:
        filters = np.zeros((self.frame // 2, self.bands), np.int64)
        for band in range(self.bands):
            start, peak, end = self.edges[band : band + 3]
            filters[start:peak, band] = self.slopes[band] * np.arange(peak - start)
            filters[peak:end, band] = self.slopes[band + 1] * np.arange(end - peak, 0, -1)
        return filters

    def blocks(self, samples: np.ndarray) -> np.ndarray:
        """A recording as [steps, hop]. Silence fills the last block."""
        return np.pad(samples, (0, -len(samples) % self.hop)).reshape(-1, self.hop)

    def frames(self, blocks: np.ndarray) -> np.ndarray:
        """The latest `frame` samples after each block, starting from silence."""
        stream = np.pad(blocks.ravel(), (self.frame - self.hop, 0))
        return np.lib.stride_tricks.sliding_window_view(stream, self.frame)[:: self.hop]

    def real(self, frames: np.ndarray) -> np.ndarray:
        """[..., frame] samples in [-1, 1) to [..., bands]."""
        spectrum = np.fft.rfft(frames * self.window)[..., :-1]
        return np.log2(1 + (spectrum.real**2 + spectrum.imag**2) @ self.filters)

    def fixed(self, frames: np.ndarray) -> np.ndarray:
        """[..., frame] counts of 16-bit PCM to [..., bands] at OUTPUT_EXPONENT, bit for bit as the C gives them."""
        half, rising = self.frame // 2, 2**15 + self.cosines[:-1]
        early, late = frames[..., :half] * rising >> 3, frames[..., half:] * (2**16 - rising) >> 3
        first_stage = np.stack([early + late, early - late], axis=-2)
        re, im = self._split(*self._fft(first_stage[..., 0::2], first_stage[..., 1::2]))
        return _log2((re * re + im * im) @ self._triangles[1:] + 2**_FLOOR_BITS)

    def _half_turned(self, re: np.ndarray, im: np.ndarray, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """-(re + i im) exp(-2 pi i angle / frame) / 2, for up to a quarter of a turn."""
        minus_cos, minus_sin = self.cosines[angle], self.cosines[self.frame // 4 - angle]
        return (re * minus_cos >> 16) + (im * minus_sin >> 16), (im * minus_cos >> 16) - (re * minus_sin >> 16)

    def _fft(self, re: np.ndarray, im: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decimation in time, on [..., frequency, interleaved sequence]. Each stage halves, so nothing overflows."""
        while (half := re.shape[-1] // 2) > 0:
            span = re.shape[-2]
            angle = np.arange(span)[:, None] * (self.frame // 2 // span)
            odd_re, odd_im = self._half_turned(re[..., half:], im[..., half:], angle % (self.frame // 4))
            further = angle >= self.frame // 4
            odd_re, odd_im = np.where(further, odd_im, odd_re), np.where(further, -odd_re, odd_im)
            re, im = re[..., :half] >> 1, im[..., :half] >> 1
            re, im = np.concatenate([re - odd_re, re + odd_re], -2), np.concatenate([im - odd_im, im + odd_im], -2)
        return re[..., 0], im[..., 0]

    def _split(self, re: np.ndarray, im: np.ndarray) -> tuple[np.ndarray, ...]:
        """The real frame's spectrum from bin 1 on, in Q25 and up to signs, from that of its samples taken in pairs."""
        bins = np.arange(1, self.frame // 4 + 1)
        even = (re[..., bins] + re[..., -bins]) >> 1, (im[..., bins] - im[..., -bins]) >> 1
        odd = self._half_turned(im[..., bins] + im[..., -bins], re[..., -bins] - re[..., bins], bins)
        return tuple(
            np.concatenate([(a - b)[..., :-1], (a + b)[..., ::-1]], -1) >> 5 for a, b in zip(even, odd, strict=True)
        )


_remembered = lru_cache(maxsize=8, typed=True)(LogMel)


def log_mel_of(node: Node) -> LogMel:
    """The settings of a `log_mel` node. Their tables are worked out once, not at every step."""
    return _remembered(node["rate"], node["frame"], node["hop"], node["bands"])


def _log2(energy: np.ndarray) -> np.ndarray:
    """log2(energy / 2**_FLOOR_BITS) in Q9, from the top 16 bits of each energy."""
    whole = np.searchsorted(1 << np.arange(63), energy, side="right") - 1
    fraction = (energy >> (whole - 15)) - 2**15
    low, high = LOG2_TABLE[fraction >> 10], LOG2_TABLE[(fraction >> 10) + 1]
    return ((whole - _FLOOR_BITS) << 9) + ((low + ((high - low) * (fraction & 1023) >> 10) + 32) >> 6)
