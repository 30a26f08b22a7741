import pytest

from edgernn.device.programs import ProgramFailed, build
from edgernn.errors import EdgernnError
from edgernn.targets import TARGETS, VARIANTS, find_target
from tests.support import need_tools

# The first byte says what to do.
PROGRAM = """
#include <stdint.h>
#include <string.h>
#include "board.h"
static uint32_t words[64];
static volatile float gain = 2.0f;
int main(void) {
    unsigned char *bytes = (unsigned char *)words;
    size_t count = board_read(words, sizeof words);
    if (bytes[0] == 'f') __builtin_trap();
    if (bytes[0] == 'u') return (int)*(volatile uint32_t *)(bytes + count);
    while (*(volatile unsigned char *)bytes == 'h') {}
    for (size_t i = 1; i < count; i++) bytes[i] = (unsigned char)(bytes[i] * gain);
    board_write(bytes, count);
    return bytes[0] == 's' ? 3 : 0;
}
"""


def built(folder, target, compiler="gcc"):
    need_tools(*find_target(target).missing_tools, compiler)
    (folder / "main.c").write_text(PROGRAM)
    return build(target, [folder / "main.c"], folder / "a program", ["-Wall", "-Werror"], compiler)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("target", TARGETS | VARIANTS)
def test_bytes_go_in_and_come_out_and_a_fault_is_an_error(tmp_path, target, compiler):
    program = built(tmp_path, target, compiler)
    assert program.run(b"e\x00\x05\x0a\x7f") == b"e\x00\x0a\x14\xfe"
    with pytest.raises(ProgramFailed, match=r"faulted|SIG"):
        program.run(b"f")


def test_status_hang_and_unaligned_access_are_errors_on_the_m0plus(tmp_path):
    program = built(tmp_path, "cortex-m0plus")
    with pytest.raises(ProgramFailed, match="status 3"):
        program.run(b"s")
    with pytest.raises(ProgramFailed, match="unaligned"):
        program.run(b"u")
    with pytest.raises(ProgramFailed, match="did not finish"):
        program.run(b"h", timeout=0.5)


def test_a_missing_tool_gets_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EdgernnError, match="apt install gcc-riscv64-unknown-elf picolibc"):
        build("rv32", [], tmp_path / "program")


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(EdgernnError, match="cortex-m0plus, cortex-m4"):
        find_target("m4")
