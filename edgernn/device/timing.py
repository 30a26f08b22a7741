"""Cycles of each instruction at zero wait states, from the instruction summaries of Arm's reference manuals.

Arm publishes such tables for the Cortex-M0+ and the Cortex-M4, and none for the M7, M33 and M55.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Instruction(NamedTuple):
    size: int
    mnemonic: str  # with its condition, without its width or type
    operands: str
    function: str


_MULTIPLE = re.compile(r"v?(ldm|stm|push|pop)")
_SINGLE_LOAD = re.compile(r"vldr|ldr(?!d)")


def _words_moved(operands: str) -> int:
    """Of a register list such as `{r4, r5, lr}` or `{d8-d11}`."""
    words = 0
    for item in operands.partition("{")[2].partition("}")[0].replace(" ", "").split(","):
        first, _, last = item.partition("-")
        words += (int(last[1:]) - int(first[1:]) + 1 if last else 1) * (2 if first.startswith("d") else 1)
    return words


@dataclass(frozen=True)
class Timing:
    slow: dict[str, int]  # by a pattern for the mnemonic's start; the rest take one cycle
    refill: int  # of the pipeline, after a branch that is taken
    loads_overlap: bool  # a load straight after another saves a cycle

    def cycles(self, instruction: Instruction) -> int:
        if _MULTIPLE.match(instruction.mnemonic):
            return 1 + _words_moved(instruction.operands)
        return next((cost for pattern, cost in self.slow.items() if re.match(pattern, instruction.mnemonic)), 1)

    def saved(self, first: Instruction, second: Instruction) -> int:
        return int(self.loads_overlap and all(_SINGLE_LOAD.match(each.mnemonic) for each in (first, second)))


TIMINGS = {
    # With the single-cycle multiplier, which nearly all chips choose.
    "cortex-m0plus": Timing({"ldr|str|bl$": 2}, refill=1, loads_overlap=False),
    # Where the manual gives a range (1 to 3 for a refill, 2 to 12 for a division), this takes the middle.
    "cortex-m4": Timing(
        {"ldrd|strd|vn?ml[as]|vfn?m": 3, "v?ldr|tb[bh]": 2, "[su]div": 7, "vdiv|vsqrt": 14},
        refill=2,
        loads_overlap=True,
    ),
}
