"""Building the folder's C on the computer that runs the wrapper, once, with the compiler that it has."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from edgernn.backends.plan import write_files
from edgernn.errors import EdgernnError


def _processor_features() -> list[str]:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text(errors="replace").splitlines() if listing.exists() else []
    return next((line.partition(":")[2].split() for line in lines if line.startswith(("Features", "flags"))), [])


def processor_flags(machine: str, features: list[str], wide_pointers: bool) -> list[str]:
    """Compilers on Arm aim at the oldest core by default, and a 32-bit system may run on a 64-bit kernel."""
    if not machine.startswith(("arm", "aarch64")):
        return ["-march=native"] if "avx2" in features else []
    if "asimddp" in features:
        return ["-march=armv8.2-a+dotprod", *([] if wide_pointers else ["-mfpu=neon-fp-armv8"])]
    return ["-march=armv7-a", "-mfpu=neon"] if {"neon", "asimd"} & set(features) and not wide_pointers else []


def _compiler() -> list[str]:
    for command in [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]:
        if (words := shlex.split(command)) and shutil.which(words[0]):
            return words
    raise EdgernnError("there is no C compiler: sudo apt install gcc, or name one in CC.")


def _library_cache() -> Path:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "edgernn")
    return Path(os.environ.get("EDGERNN_CACHE") or usual).absolute() / "wrappers"


def built_library(sources: Mapping[str, bytes], main: str) -> Path:
    """A build is kept for these sources and this processor, so a card that moves to an older Pi builds again."""
    machine, features = platform.machine(), _processor_features()
    flags = ["-std=c99", "-O2", "-fPIC", "-shared", "-ffp-contract=off"]
    flags += processor_flags(machine, features, sys.maxsize > 2**32)
    key = hashlib.sha256(repr((machine, features, flags, sys.maxsize)).encode() + b"".join(sources.values()))
    library = _library_cache() / f"{key.hexdigest()[:32]}.so"
    if library.is_file():
        return library
    command = [*_compiler(), *flags, main, "-o", "library.so"]
    try:
        library.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            write_files(sources, Path(scratch))
            done = subprocess.run(command, cwd=scratch, input="", capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise EdgernnError(f"the C did not compile:\n{done.stderr[-2000:].strip()}")
            with Path(scratch, "library.so").open("r+b") as file:
                os.fsync(file.fileno())  # loading a library that a power cut left short would crash
            os.replace(file.name, library)
    except OSError as error:
        raise EdgernnError(
            f"the C cannot be built in {library.parent}: {error}.\nSet EDGERNN_CACHE to a folder that you can write to."
        ) from None
    return library
