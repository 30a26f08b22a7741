"""The table of instruction sets. Each is one header in `firmware_export/kernels` and the layout that it reads."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from edgernn.backends.c.layouts import portable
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


PORTABLE = InstructionSet("portable", "", portable.pack, portable.pack_sparse)

# The first whose condition holds is compiled.
INSTRUCTION_SETS = (PORTABLE,)
