"""Every way in which the C is built for the tests: an instruction set, a core that has it, a compiler and options."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from edgernn.backends.c.instruction_sets import INSTRUCTION_SETS
from edgernn.device.programs import build
from edgernn.targets import Target, find_target
from tests.support import need_tools

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror")
SANITIZE = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
CPU_INFO = Path("/proc/cpuinfo")
DEBUG = ("-O0", "-fno-omit-frame-pointer")


@dataclass(frozen=True)
class Core:
    kernel: str
    target: str | Target
    compiler: str = "gcc"
    flags: tuple[str, ...] = ()
    needs: str = ""  # a feature of this computer's processor, as Linux names it

    def __str__(self):
        return "-".join([self.kernel, find_target(self.target).name, self.compiler]) + "".join(self.flags[:2])

    @property
    def instruction_set(self):
        return next(each for each in INSTRUCTION_SETS if each.name == self.kernel)

    def but(self, *flags, compiler="gcc"):
        return replace(self, compiler=compiler, flags=(*self.flags, *flags))

    def build(self, sources, output, *flags):
        need_tools(*find_target(self.target).missing_tools, *(["clang"] if self.compiler == "clang" else []))
        if self.needs and not (CPU_INFO.exists() and self.needs in CPU_INFO.read_text().split()):
            pytest.skip(f"this processor has no {self.needs}")
        portable = ["-DERNN_PORTABLE"] if self.kernel == "portable" else []
        return build(self.target, sources, output, [*STRICT, *portable, *self.flags, *flags], self.compiler)


HOST = Core("portable", "host")
SANITIZED = HOST.but(*SANITIZE)

# One for each instruction set, as users build it. Whole models run on these.
CORES = [
    SANITIZED,
    Core("portable", "rv32"),
    Core("thumb1", "cortex-m0plus"),
    Core("dsp", "cortex-m4"),
    Core("helium", "cortex-m55"),
    Core("neon", "pi-aarch64"),
    Core("x86", "host", needs="avx2"),
]
# The kernel tester runs on these as well.
OTHER_BUILDS = [
    HOST.but("-O3", compiler="clang"),
    Core("thumb1", "cortex-m0plus", "gcc", (*DEBUG, "-fstack-protector-all")),
    Core("thumb1", "cortex-m0plus", "clang", ("-Os",)),
    Core("dsp", "cortex-m4", "gcc", DEBUG),
    Core("dsp", "cortex-m4", "clang", DEBUG),
    Core("dsp", "cortex-m7", "gcc", ("-Os", "-fno-omit-frame-pointer")),
    Core("dsp", "cortex-m33", "clang"),
    Core("helium", "cortex-m55", "gcc", ("-Og", "-fno-omit-frame-pointer")),
    Core("helium", "cortex-m55", "clang", ("-Os", "-fno-omit-frame-pointer")),
    Core("neon", "pi-aarch64+dotprod", "clang"),
    Core("neon", "pi-armv7", "gcc", DEBUG),
    Core("neon", "pi-armv7+dotprod", "clang"),
    Core("x86", "host", "clang", ("-march=haswell",), needs="avx2"),
    Core("x86", "host", "gcc", ("-march=haswell", "-mavxvnni", *SANITIZE), needs="avx_vnni"),
]
