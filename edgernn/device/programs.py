"""Building C for any target and running it, with bytes in and bytes out (`harness/emulator/board.h`)."""

import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Literal

from edgernn.errors import EdgernnError
from edgernn.files import FIRMWARE
from edgernn.targets import Target, find_target, host_compiler

EMULATOR_SOURCES = FIRMWARE / "harness" / "emulator"
_FAULT_STATUS = 99  # as in semihosting.h
_OPTIMIZE = ("-O2", "-ffunction-sections", "-fdata-sections")

Compiler = Literal["gcc", "clang"]


class ProgramFailed(EdgernnError):
    """It faulted, ran out of time, or returned something other than zero from `main`."""


@dataclass(frozen=True)
class Program:
    target: Target
    path: Path

    def command(self, *emulator_options: str) -> list[str]:
        """On bare metal, it reads the file `input` and writes `output` in the working directory."""
        if machine := self.target.machine:
            isolated = ("-display", "none", "-monitor", "none", "-nic", "none", "-semihosting")
            return [*self.target.emulator, "-M", machine.name, *isolated, *emulator_options, "-kernel", str(self.path)]
        return [*self.target.emulator, *emulator_options, str(self.path)]

    def run(
        self,
        data: bytes = b"",
        timeout: float = 60,
        emulator_options: Sequence[str] = (),
        read_log: Callable[[IO[bytes]], bytes] = lambda log: log.read(),
    ) -> bytes:
        """Give `data` to `board_read` and return all that went to `board_write`.

        `read_log` takes standard error as it comes, and returns the part that is worth showing after a failure.
        """
        with tempfile.TemporaryDirectory(dir=self.path.parent) as scratch:
            source, sink = Path(scratch, "input"), Path(scratch, "output")
            source.write_bytes(data)
            command, started = self.command(*emulator_options), time.monotonic()
            with (
                source.open("rb") as stdin,
                sink.open("wb") as stdout,
                subprocess.Popen(command, cwd=scratch, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE) as process,
            ):
                assert process.stderr
                watchdog = threading.Timer(timeout, process.kill)
                watchdog.start()
                try:
                    log, status = read_log(process.stderr), process.wait()
                finally:
                    watchdog.cancel()
                    process.kill()
            if status:
                late = time.monotonic() - started >= timeout
                cause = f"did not finish within {timeout:.0f} s" if late else self._explain(status)
                details = log.decode(errors="replace")[-4000:]
                raise ProgramFailed(f"the program for {self.target.name} {cause}\n{details}".strip())
            return sink.read_bytes()

    def _explain(self, status: int) -> str:
        if status < 0:
            return f"was stopped by {signal.Signals(-status).name}"
        if status == _FAULT_STATUS and self.target.machine:
            return "faulted: a bad or unaligned address, or an instruction that the core does not have"
        return f"ended with status {status}"


def run_tool(target: Target, *command: object) -> str:
    """Run a compiler or one of its tools, and return what it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input="", capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise EdgernnError(f"{words[0]} cannot be found. Install it and put it on the PATH.") from None
    if not done.returncode:
        return done.stdout
    # Debian's cross compilers only recommend their C libraries.
    lacks_libc = target.packages and re.search(r"\.specs|std\w+\.h: No such|string\.h: No such|crt1\.o", done.stderr)
    advice = f"\nIts C library may be missing. On Debian or Ubuntu: {target.install_command}" if lacks_libc else ""
    raise EdgernnError(f"{Path(words[0]).name} failed for {target.name}:\n{done.stderr[-6000:].strip()}{advice}")


def _gcc(target: Target) -> list[str]:
    return [*(host_compiler() if target.is_host else [target.prefix + "gcc"]), *target.flags, *target.libc]


@cache
def _clang(target: Target) -> tuple[str, ...]:
    command = ["clang", *([f"--target={target.triple}"] if target.triple else []), *target.flags]
    if target.machine:  # clang brings no C library for bare metal, so it borrows gcc's
        headers = run_tool(target, *_gcc(target), "-M", "-include", "string.h", "-x", "c", "-").split()
        command += ["-isystem", str(next(Path(name).parent for name in headers if name.endswith("/string.h")))]
    return tuple(command)


def compile_object(
    target: str | Target, source: Path, output: Path, flags: Sequence[str] = (), compiler: Compiler = "gcc"
) -> Path:
    """Compile one file at -O2, or as `flags` say, for `build` to link."""
    target = find_target(target)
    target.require_tools()
    command = _clang(target) if compiler == "clang" else _gcc(target)
    run_tool(target, *command, *_OPTIMIZE, f"-I{EMULATOR_SOURCES}", *flags, "-c", source, "-o", output)
    return output


def preprocess(target: Target, source: Path, flags: Sequence[str] = ()) -> str:
    return run_tool(target, *_gcc(target), *_OPTIMIZE, *flags, "-E", source)


def _link_options(target: Target) -> list[object]:
    if not (machine := target.machine):
        apple = target.is_host and sys.platform == "darwin"
        return [EMULATOR_SOURCES / "hosted.c", "-Wl,-dead_strip" if apple else "-Wl,--gc-sections"]
    addresses = {
        "code_origin": machine.code,
        "constants_origin": machine.constants,
        "ram_origin": machine.ram,
        "stack_top": machine.ram + machine.ram_bytes,
    }
    symbols = [f"-Wl,--defsym={name}={address:#x}" for name, address in addresses.items()]
    script = EMULATOR_SOURCES / "link.ld"
    return [EMULATOR_SOURCES / machine.startup, "-nostartfiles", "-Wl,--gc-sections", *symbols, "-T", script]


def build(
    target: str | Target, sources: Sequence[Path], output: Path, flags: Sequence[str] = (), compiler: Compiler = "gcc"
) -> Program:
    """Build `sources`, C files or objects of which one has `int main(void)`, into the file `output`.

    `flags` come last, so they can add include paths and warnings, or override -O2 and the core's options.
    """
    target, output = find_target(target), output.resolve()
    target.require_tools()
    objects = [
        source
        if source.suffix == ".o"
        else compile_object(target, source, output.with_name(f"{output.name}.{index}.o"), flags, compiler)
        for index, source in enumerate(sources)
    ]
    linker = _clang(target) if compiler == "clang" and target.is_host else _gcc(target)
    runtimes = [flag for flag in flags if flag.startswith(("-fsanitize", "-l", "-Wl,"))]
    run_tool(target, *linker, *_OPTIMIZE, *_link_options(target), *objects, *runtimes, "-o", output)
    return Program(target, output)
