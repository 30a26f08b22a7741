import pytest

from edgernn.device.programs import build
from edgernn.files import FIRMWARE
from edgernn.targets import TARGETS
from tests.support import need_tools

PROGRAM = """
#include "board.h"
#include "edgernn_cycles.h"
int main(void) {
    static edgernn_board_t board;
#ifdef __riscv
    __asm__ volatile(".insn i 0x73, 6, x0, x1, 0x320"); /* stops mcycle, which is how an RP2350 leaves reset */
#endif
    if (!edgernn_use_cycle_counter(&board)) return 1;
    uint32_t readings[3];
    for (int i = 0; i < 3; i++) {
        for (volatile int spin = 0; spin < 1000 * i; spin++) {}
        readings[i] = board.counter();
    }
    board_write(readings, sizeof readings);
    return 0;
}
"""


@pytest.mark.parametrize("target", [name for name, target in TARGETS.items() if target.machine])
def test_each_core_finds_a_counter_that_counts_upwards(tmp_path, target):
    need_tools(*TARGETS[target].missing_tools)
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = [f"-I{FIRMWARE / 'harness'}", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    program = build(target, [tmp_path / "main.c"], tmp_path / "program", flags)
    start, middle, end = memoryview(program.run(emulator_options=["-icount", "shift=5"])).cast("I")
    assert middle > start and end - middle == pytest.approx(2 * (middle - start), rel=0.02)
