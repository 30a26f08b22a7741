"""Choosing the scale and offset of each channel that goes in or comes out.

Inside the graph a port's integer `q` is the number `q / 32768`, or `q` itself if it is a count.
"""

from dataclasses import replace

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.graph import Array
from edgernn.ir.model import Port
from edgernn.passes.affine import Affine, Intake

INPUT_HEADROOM = 4  # an input can go this far past its calibration before its 16 bits saturate


def port_exponent(port: Port) -> int:
    return 0 if port.kind == "count" else 15


def with_scales(port: Port, scale: Array, offset: Array) -> Port:
    """In float32, as the C holds them."""
    scales, offsets = (tuple(np.broadcast_to(np.float32(part), port.size).tolist()) for part in (scale, offset))
    return replace(port, scale=scales, offset=offsets)


def _centre_and_spread(low: Array, high: Array, centred: bool) -> tuple[Array, Array]:
    centre = (low + high) / 2 * centred
    spread = np.maximum(high - centre, centre - low)
    # A channel that never moved gets the room of the quietest one that did.
    quietest = spread[spread > 0].min() if spread.any() else 1.0
    return centre, np.where(spread > 0, spread, np.maximum(quietest, np.abs(centre) / 1024))


def _alike(low: Array, high: Array, within: float) -> bool:
    """Whether one scale with no offset leaves every channel at least `1 / within` of the range."""
    spread = (high - low) / 2
    return not spread.any() or np.maximum(-low, high).max() <= within * spread[spread > 0].min()


def _is_pcm(samples: Array) -> bool:
    """Whether these are 16-bit counts over 32768, which need no room past 1 and lose nothing at that scale."""
    counts = samples[:: len(samples) // 1024 + 1].astype(np.float64) * 32768
    odd = np.mean(counts % 2 == 1)  # about half, unless the grid is another one that happens to fit, as float16's does
    return bool(samples.min() >= -1 and samples.max() < 1 and not (counts % 1).any() and odd > 0.25)


def _raw_counts(port: Port, low: Array, high: Array, scale: Array) -> tuple[Port, Intake]:
    port = with_scales(port, scale, np.zeros(1))
    counts = np.maximum(-low, high) / port.scale
    if counts.max() > 32768.5:
        raise EdgernnError(
            f"channel {counts.argmax()} of the calibration data reaches {counts.max():,.0f} counts at this "
            "--input-scale, and an int16 holds 32,767.\nGive the sensor's units for one count, and data in those units."
        )
    gain = np.array(port.scale) * 32768
    centre, spread = _centre_and_spread(low / gain, high / gain, centred=True)
    # Both are exact in 16 bits, so that the matrix can undo them exactly.
    centre = np.clip(np.rint(centre * 32768), -32766, 32766) / 32768
    unit = 2.0 ** np.ceil(np.log2(1 / INPUT_HEADROOM / spread.min())) / 16384
    factor = np.maximum(np.rint(1 / INPUT_HEADROOM / spread / unit), 1) * unit
    return port, Intake(Affine(gain, np.zeros(port.size)), centre, factor)


def scale_input(port: Port, samples: Array, *, input_scale: Array | None, padded: bool) -> tuple[Port, Intake]:
    """`padded` says that rows outside the sequence are read, so the integer zero must be the number zero."""
    low, high = samples.min(axis=0).astype(np.float64), samples.max(axis=0).astype(np.float64)
    if port.kind == "count" or port.scale:
        port = with_scales(port, np.array(port.scale or 1.0), np.zeros(1))
    elif input_scale is not None:
        return _raw_counts(port, low, high, input_scale)
    # A wide input is a frame of one signal, whose channels differ by chance alone.
    elif _alike(low, high, within=8 if port.size > 128 else 2):
        reach = np.maximum(-low, high).max() or 1.0
        full_scale = min(reach * INPUT_HEADROOM, 1.0 if _is_pcm(samples) else np.inf)
        port = with_scales(port, np.array(full_scale / 32768), np.zeros(1))
    else:
        centre, spread = _centre_and_spread(low, high, centred=not padded)
        port = with_scales(port, spread * INPUT_HEADROOM / 32768, centre)
    return port, Intake(Affine(np.array(port.scale) * 2.0 ** port_exponent(port), np.array(port.offset)))


def even_out_output(low: Array, high: Array) -> Affine | None:
    """A scale and offset for each channel, where sharing one would leave some channel under ten bits."""
    if _alike(low, high, within=16):
        return None
    centre, spread = _centre_and_spread(low, high, centred=True)
    return Affine(spread, centre)
