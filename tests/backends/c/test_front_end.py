"""The log-mel kernel against its integer definition, on real compilers and emulated cores."""

import subprocess

import numpy as np
import pytest

from edgernn.backends.c.instruction_sets import KERNELS
from edgernn.backends.c.text import array
from edgernn.device.programs import build
from edgernn.ir.log_mel import LogMel
from edgernn.targets import find_target
from tests.support import need_tools

STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{KERNELS}"]
OVER_INPUT = """
#include "board.h"
int main(void) {
    while (board_read(pcm, sizeof pcm) == sizeof pcm) {
        ernn_log_mel(&mel, pcm, work, bands);
        board_write(bands, sizeof bands);
    }
    return 0;
}
"""
ON_AVR = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
int main(void) {
    UCSR0B = _BV(TXEN0);
    for (size_t at = 0; at < sizeof frames / sizeof pcm; at++) {
        memcpy_P(pcm, frames + at * mel.frame, sizeof pcm);
        ernn_log_mel(&mel, pcm, work, bands);
        const char *said = memcmp_P(bands, expected + at * mel.bands, sizeof bands) ? "wrong\\n" : "right\\n";
        for (; *said; UDR0 = *said++) loop_until_bit_is_set(UCSR0A, UDRE0);
    }
    cli();
    sleep_mode();
}
"""


def declarations(mel):
    tables = (array(role, getattr(mel, role).astype(np.int16), "ERNN_FLASH") for role in ("cosines", "edges", "slopes"))
    return f"""#include "log_mel.h"
{"".join(tables)}
static const ernn_log_mel_t mel = {{{mel.frame}, {mel.bands}, cosines, edges, slopes}};
static int16_t pcm[{mel.frame}], bands[{mel.bands}];
static ernn_complex_t work[{mel.frame // 2}];
"""


def hard_frames(size):
    """Silence, both rails, full-scale square waves, and noise at every level."""
    rng, time = np.random.default_rng(size), np.arange(size)
    squares = [np.where(time // period % 2, 32767, -32768) for period in (1, 2, 3, 4, size // 4)]
    noise = [rng.integers(-(2**bits), 2**bits, size) for bits in range(16)]
    return np.array([*(np.full(size, level) for level in (0, -32768, 32767)), *squares, *noise], "<i2")


@pytest.mark.parametrize(
    ("target", "rate"),
    [("host", rate) for rate in (1000, 8000, 22050, 96000)]
    + [(target, 16000) for target in ("cortex-m0plus", "cortex-m4", "cortex-m55", "rv32", "pi-armv7", "pi-aarch64")],
)
def test_the_kernel_equals_its_definition(tmp_path, target, rate):
    need_tools(*find_target(target).missing_tools)
    mel = LogMel.for_rate(rate)
    (tmp_path / "main.c").write_text(declarations(mel) + OVER_INPUT)
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if target == "host" else []
    frames = hard_frames(mel.frame)
    output = build(target, [tmp_path / "main.c"], tmp_path / "main", STRICT + checks).run(frames.tobytes())
    np.testing.assert_array_equal(np.frombuffer(output, "<i2").reshape(len(frames), -1), mel.fixed(frames))


def test_the_kernel_is_right_where_an_int_has_16_bits(tmp_path):
    need_tools("avr-gcc", "simavr")
    mel = LogMel.for_rate(8000)
    frames = hard_frames(mel.frame)
    cases = array("frames", frames, "PROGMEM") + array("expected", mel.fixed(frames).astype(np.int16), "PROGMEM")
    (tmp_path / "main.c").write_text(declarations(mel) + cases + ON_AVR)
    subprocess.run(["avr-gcc", "-mmcu=atmega2560", "-Os", *STRICT, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    command = ["simavr", "-m", "atmega2560", "-f", "16000000", "main"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ran.stdout + ran.stderr).count("right") == len(frames)
