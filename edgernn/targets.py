"""The one table of targets: how to compile for each, what emulates it, and how to install those tools."""

import shutil
import sys
from dataclasses import dataclass, replace

from edgernn.errors import EdgernnError


@dataclass(frozen=True)
class Machine:
    """A bare-metal board that QEMU emulates, and where a program goes in its memory."""

    name: str
    startup: str  # in firmware_export/harness/emulator
    code: int
    constants: int
    ram: int
    ram_bytes: int


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    prefix: str = ""  # of gcc and binutils; empty for the host
    flags: tuple[str, ...] = ()  # select the core, in gcc and in clang
    triple: str = ""  # for clang
    libc: tuple[str, ...] = ()  # gcc's options for the C library
    emulator: tuple[str, ...] = ()
    machine: Machine | None = None  # None where programs run under an operating system
    packages: tuple[str, ...] = ()  # Debian's, for all of the tools above
    timing: str | None = None  # the table in device/timing.py; None where the maker publishes none
    megahertz: int | None = None  # a common clock, for the processor load when the user names none

    @property
    def is_host(self) -> bool:
        return not self.prefix

    @property
    def install_command(self) -> str:
        return "sudo apt install " + " ".join(self.packages)

    @property
    def missing_tools(self) -> list[str]:
        tools = [] if self.is_host else [self.prefix + "gcc", self.prefix + "objdump", self.emulator[0]]
        return [tool for tool in tools if not shutil.which(tool)]

    def require_tools(self) -> None:
        if missing := self.missing_tools:
            raise EdgernnError(
                f"the target {self.name} needs {' and '.join(missing)}, which cannot be found.\n"
                f"On Debian or Ubuntu: {self.install_command}"
            )


def _cortex_m(core: str, float_flags: str, machine: Machine, timing: str | None, megahertz: int) -> Target:
    return Target(
        name=core,
        description="Arm " + core.title().replace("Plus", "+"),
        prefix="arm-none-eabi-",
        flags=("-mthumb", f"-mcpu={core}", *float_flags.split()),
        triple="arm-none-eabi",
        libc=("--specs=nano.specs", "--specs=nosys.specs"),
        emulator=("qemu-system-arm",),
        machine=machine,
        packages=("gcc-arm-none-eabi", "libnewlib-arm-none-eabi", "qemu-system-arm"),
        timing=timing,
        megahertz=megahertz,
    )


def _pi(name: str, description: str, triple: str, flags: str, emulator: str, debian_arch: str) -> Target:
    return Target(
        name=name,
        description=description,
        prefix=triple + "-",
        flags=tuple(flags.split()),
        triple=triple,
        libc=("-static",),
        emulator=tuple(emulator.split()),
        packages=(f"gcc-{triple}", f"libc6-dev-{debian_arch}-cross", "qemu-user"),
    )


def _mps2(image: str) -> Machine:
    return Machine(f"mps2-{image}", "cortex_m.c", code=0, constants=0x21000000, ram=0x20000000, ram_bytes=4 << 20)


_AN500 = replace(_mps2("an500"), constants=0x60000000)
_AN505 = replace(_mps2("an505"), code=0x10000000, constants=0x80000000, ram=0x38000000)
_AN547 = Machine("mps3-an547", "cortex_m.c", code=0, constants=0x60000000, ram=0x21000000, ram_bytes=4 << 20)
_VIRT = Machine("virt", "riscv.c", code=0x80000000, constants=0x81000000, ram=0x80800000, ram_bytes=4 << 20)

_ARMV7 = _pi(
    "pi-armv7",
    "Raspberry Pi 2 to 5, 32-bit system",
    "arm-linux-gnueabihf",
    "-march=armv7-a -mfpu=neon-vfpv4 -mfloat-abi=hard",
    "qemu-arm -cpu cortex-a7",
    "armhf",
)
_AARCH64 = _pi(
    "pi-aarch64",
    "Raspberry Pi 3 to 5, 64-bit system",
    "aarch64-linux-gnu",
    "-march=armv8-a",
    "qemu-aarch64 -cpu cortex-a53",
    "arm64",
)

TARGETS: dict[str, Target] = {
    target.name: target
    for target in (
        Target("host", "this computer", flags=("-march=native",)),
        # QEMU has no M0+ with room for a model. Its M3 runs the same code, and is set to trap unaligned access.
        _cortex_m("cortex-m0plus", "-mfloat-abi=soft", _mps2("an385"), "cortex-m0plus", 48),
        _cortex_m("cortex-m4", "-mfloat-abi=hard -mfpu=fpv4-sp-d16", _mps2("an386"), "cortex-m4", 80),
        _cortex_m("cortex-m7", "-mfloat-abi=hard -mfpu=fpv5-sp-d16", _AN500, None, 400),
        _cortex_m("cortex-m33", "-mfloat-abi=hard -mfpu=fpv5-sp-d16", _AN505, None, 150),
        _cortex_m("cortex-m55", "-mfloat-abi=hard", _AN547, None, 400),
        Target(
            name="rv32",
            description="RISC-V RV32IMAC",
            prefix="riscv64-unknown-elf-",
            flags=("-march=rv32imac", "-mabi=ilp32"),
            triple="riscv32-unknown-elf",
            libc=("--specs=picolibc.specs",),
            emulator=("qemu-system-riscv32", "-bios", "none"),
            machine=_VIRT,
            packages=("gcc-riscv64-unknown-elf", "picolibc-riscv64-unknown-elf", "qemu-system-misc"),
            megahertz=160,
        ),
        _ARMV7,
        _AARCH64,
    )
}

# The same systems, built for the dot-product instructions of a Raspberry Pi 5.
VARIANTS: dict[str, Target] = {
    f"{base.name}+dotprod": replace(
        base,
        name=f"{base.name}+dotprod",
        description=f"Raspberry Pi 5, {bits}-bit system",
        flags=("-march=armv8.2-a+dotprod", *flags),
        emulator=(base.emulator[0], "-cpu", "max"),
    )
    for base, bits, flags in ((_ARMV7, 32, ("-mfpu=neon-fp-armv8", "-mfloat-abi=hard")), (_AARCH64, 64, ()))
}


def find_target(name: str | Target) -> Target:
    if isinstance(name, Target):
        return name
    if target := (TARGETS | VARIANTS).get(str(name).lower()):
        return target
    raise EdgernnError(f'there is no target "{name}". Choose one of: {", ".join(TARGETS | VARIANTS)}')


def host_compiler() -> list[str]:
    """The system's C compiler, or else the one that pip installs with edgernn."""
    found = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    return [found] if found else [sys.executable, "-m", "ziglang", "cc"]
