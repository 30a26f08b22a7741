"""The front end that stands before a network which was trained on sound."""

from edgernn.errors import EdgernnError
from edgernn.ir.builder import TIME, Builder, Value
from edgernn.ir.log_mel import PCM_EXPONENT, LogMel
from edgernn.ir.model import Port


def pcm_input(g: Builder, name: str, bands: int, mel: LogMel) -> Value:
    """Add an input that takes a block of PCM at each step, and return the log mel energies of the latest frame."""
    if bands != mel.bands:
        raise EdgernnError(f"it takes {bands} values a step, but its audio front end gives {mel.bands}")
    with g.layer("log_mel"):
        port = Port(name, mel.hop, TIME, scale=(2.0**-PCM_EXPONENT,) * mel.hop, offset=(0.0,) * mel.hop, rate=mel.rate)
        recent = g.window(g.input(port), -(-mel.frame // mel.hop))
        return g.op("log_mel", [g.slice(recent, recent.size - mel.frame, mel.frame)], mel.bands, **mel.to_json())
