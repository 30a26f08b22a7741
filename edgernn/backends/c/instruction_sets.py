"""The table of instruction sets. Each is one header in `firmware_export/kernels` and the layout that it reads."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from edgernn.backends.c.layouts import dsp, helium, neon, portable, thumb1, x86
from edgernn.backends.c.layouts.rows import Rows
from edgernn.files import FIRMWARE

KERNELS = FIRMWARE / "kernels"


@dataclass(frozen=True)
class InstructionSet:
    name: str  # of its header
    condition: str  # for the C preprocessor
    pack: Callable[[Rows], bytes]
    pack_sparse: Callable[[Rows], bytes]
    microcontroller: bool = False  # left out of a model that no microcontroller could hold

    @cached_property
    def constants(self) -> dict[str, int]:
        """The header's `#define ERNN_NAME number` lines: it alone states its lanes, block and tile."""
        text = (KERNELS / f"{self.name}.h").read_text(encoding="utf-8")
        return {name: int(value) for name, value in re.findall(r"^#define ERNN_(\w+) (\d+)\b", text, re.MULTILINE)}


# Assembly that takes every register cannot spare one for the base of position-independent data.
_OWNS_REGISTERS = "defined(__GNUC__) && !defined(__PIC__) && !defined(__ARM_RWPI)"
_DSP = f"{_OWNS_REGISTERS} && defined(__ARM_FEATURE_SIMD32) && __ARM_ARCH_PROFILE == 'M'"
_HELIUM = "defined(__GNUC__) && defined(__ARM_FEATURE_MVE) && defined(__OPTIMIZE__)"
_THUMB1 = f"{_OWNS_REGISTERS} && (defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__))"
PORTABLE = InstructionSet("portable", "", portable.pack, portable.pack_sparse)

# The first whose condition holds is compiled.
INSTRUCTION_SETS = (
    InstructionSet("x86", "defined(__AVX2__)", x86.pack, x86.pack_sparse),
    InstructionSet("neon", "defined(__GNUC__) && defined(__ARM_NEON)", neon.pack, neon.pack_sparse),
    InstructionSet("helium", _HELIUM, helium.pack, helium.pack_sparse, microcontroller=True),
    InstructionSet("dsp", _DSP, dsp.pack, dsp.pack_sparse, microcontroller=True),
    InstructionSet("thumb1", _THUMB1, thumb1.pack, thumb1.pack_sparse, microcontroller=True),
    PORTABLE,
)
