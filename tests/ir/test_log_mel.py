import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from edgernn.errors import EdgernnError
from edgernn.ir.builder import Builder
from edgernn.ir.interpret import run
from edgernn.ir.log_mel import OUTPUT_EXPONENT, LogMel
from edgernn.layers.sound import pcm_input
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import quantize

RATES = [1000, 4000, 8000, 11025, 16000, 44100, 96000]


def test_a_stream_of_blocks_has_the_spectrum_that_scipy_finds():
    mel, samples = LogMel.for_rate(8000), np.random.default_rng(0).normal(0, 0.1, 1600)
    silence = np.zeros(mel.frame - mel.hop)
    options = {"window": "hann", "nperseg": mel.frame, "noverlap": len(silence), "boundary": None}
    spectrum = signal.stft(np.r_[silence, samples], **options)[2].T[:, :-1] * mel.frame / 2
    expected = np.log2(1 + np.abs(spectrum) ** 2 @ mel.filters)
    np.testing.assert_allclose(mel.real(mel.frames(mel.blocks(samples))), expected, atol=1e-9)


@pytest.mark.parametrize("rate", RATES)
def test_a_tone_is_loudest_in_its_own_band_and_an_offset_is_silent(rate):
    mel = LogMel.for_rate(rate)
    tones = np.sin(2 * np.pi * mel.edges[1:-1, None] * np.arange(mel.frame) / mel.frame) / 2
    assert mel.real(tones).argmax(axis=1).tolist() == list(range(mel.bands))
    assert mel.real(np.full(mel.frame, 0.5)).max() < 1e-6
    assert not mel.fixed(np.zeros(mel.frame, int)).any()


def test_bands_are_spaced_on_the_mel_scale():
    mel = LogMel.for_rate(16000)
    spacing = np.diff(2595 * np.log10(1 + mel.edges[10:] * mel.rate / mel.frame / 700))
    assert spacing.std() < 0.15 * spacing.mean()


@given(st.sampled_from(RATES), st.floats(-1, 5), st.integers(0, 2**32))
def test_integers_follow_the_floats_from_near_silence_to_clipping(rate, decades, seed):
    mel = LogMel.for_rate(rate)
    noise = np.random.default_rng(seed).normal(0, 10**decades, (4, mel.frame))
    counts = np.clip(noise, -32768, 32767).astype(np.int64)
    np.testing.assert_allclose(mel.fixed(counts) * 2.0**-OUTPUT_EXPONENT, mel.real(counts / 32768), atol=0.02)


def test_a_quiet_calibration_does_not_make_loud_sound_saturate():
    mel, g, rng = LogMel.for_rate(8000), Builder(), np.random.default_rng(0)
    model = g.build({"y": pcm_input(g, "x", mel.bands, mel)})
    integer = quantize(calibrate(model, {"x": rng.normal(0, 1e-3, (4, 5, mel.hop))}), "int8")
    loud = {"x": rng.uniform(-1, 1, (1, 5, mel.hop))}
    np.testing.assert_allclose(run(integer, loud)["y"], run(model, loud)["y"], atol=0.02)


@pytest.mark.parametrize("change", [{"frame": 300}, {"hop": 0}, {"bands": 127}, {"rate": "8000"}, {"extra": 1}])
def test_damaged_settings_are_refused(change):
    with pytest.raises(EdgernnError, match="front end are damaged"):
        LogMel.from_json(LogMel.for_rate(8000).to_json() | change)
