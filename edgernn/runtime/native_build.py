"""Compiling C into a library for this computer, once: the compiler is the ziglang wheel, and builds are cached."""

import hashlib
import os
import platform
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from numpy._core._multiarray_umath import __cpu_features__

from edgernn.backends.plan import Files, write_files
from edgernn.errors import EdgernnError
from edgernn.files import replacing

_KEPT_BUILDS = 200
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_SYSTEMS = {"linux": ("linux-gnu", ".so"), "darwin": ("macos", ".dylib"), "win32": ("windows-gnu", ".dll")}
_AVX2 = ("AVX2", "FMA3", "F16C")
_AVX512 = (*_AVX2, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL", "AVX512VNNI")
_UNREPORTED = "-bmi-bmi2-lzcnt-movbe"  # part of those levels, but not every NumPy looks for them
# For each architecture, best first: the features that NumPy must have found, and the compiler's name for exactly
# those. The compiler is never asked to look at the processor itself, so a build uses nothing that its key leaves out.
_PROCESSORS = {
    "x86_64": ((_AVX512, f"x86_64_v4+avx512vnni{_UNREPORTED}"), (_AVX2, f"x86_64_v3{_UNREPORTED}")),
    "aarch64": ((("ASIMDDP",), "generic+dotprod"),),
}


@dataclass(frozen=True)
class Host:
    """What a library is built for."""

    architecture: str
    system: str  # as in `sys.platform`
    processor: str

    @property
    def instruction_set(self) -> str:
        """The one kernel header that is worth generating."""
        if self.architecture == "aarch64":
            return "neon"
        return "portable" if self.processor == "baseline" else "x86"

    @classmethod
    def with_features(cls, machine: str, system: str, features: Mapping[str, bool]) -> "Host":
        architecture = _ARCHITECTURES.get(machine.lower(), machine.lower())
        choices = _PROCESSORS.get(architecture, ())
        best = next((name for needed, name in choices if all(map(features.get, needed))), "baseline")
        return cls(architecture, system, best)

    @classmethod
    def this(cls) -> "Host":
        if sys.platform not in _SYSTEMS or sys.maxsize < 2**32:
            raise EdgernnError(
                'the native back end needs 64-bit Linux, macOS or Windows. Use the back end "reference".'
            )
        # Windows reports the processor, not the Python that it may be emulating.
        machine = "x86_64" if __cpu_features__["SSE2"] else platform.machine()
        return cls.with_features(machine, sys.platform, __cpu_features__)


def cache_folder() -> Path:
    return Path(os.environ.get("EDGERNN_CACHE") or platformdirs.user_cache_dir("edgernn", appauthor=False)).absolute()


def _zig() -> Path:
    if not (spec := find_spec("ziglang")) or not spec.origin:
        raise EdgernnError('the native back end needs its compiler: pip install ziglang, or use the back end "tflite".')
    return Path(spec.origin).with_name("zig.exe" if os.name == "nt" else "zig")


def _link_options(host: Host) -> list[str]:
    """The library needs only memcpy and the like. To link all of MinGW, zig would first spend a minute building it."""
    if host.system == "win32":
        headers = _zig().parent / "lib" / "libc" / "include" / "any-windows-any"
        return ["-nostdlib", "-rtlib=compiler-rt", "-isystem", str(headers)]
    return ["-nostdlib", "-lc"] if host.system == "linux" else []


def compile_library(files: Files, main: str, host: Host, output: Path) -> None:
    """Compile the one file `main` of `files`, which may include the others."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        write_files(files, Path(scratch))
        system, suffix = _SYSTEMS[host.system]
        command = [str(_zig()), "cc", "-target", f"{host.architecture}-{system}", f"-mcpu={host.processor}"]
        command += ["-std=c99", "-O2", "-g0", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector", "-shared"]
        command += ["-ffp-contract=off", "-DERNN_UNFUSED=", *_link_options(host), main, "-o", f"library{suffix}"]
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"), "ZIG_LOCAL_CACHE_DIR": scratch}
        done = subprocess.run(
            command, cwd=scratch, env=os.environ | caches, input="", capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise EdgernnError(f"the model's C did not compile for this computer:\n{done.stderr[-4000:].strip()}")
        with replacing(output) as partial, partial.open("wb") as file:
            file.write(Path(scratch, f"library{suffix}").read_bytes())
            file.flush()
            os.fsync(file.fileno())  # loading a library that a power cut left short would crash


def _forget_old_builds(folder: Path, suffix: str) -> None:
    with suppress(OSError):  # another process may be using them, or removing them too
        for path in sorted(folder.glob("?" * 32 + suffix), key=os.path.getmtime)[:-_KEPT_BUILDS]:
            path.unlink()


def cached_library(identity: str, host: Host, build: Callable[[Path], None]) -> Path:
    """`identity` must change whenever the source would. `build` is called only if there is no such library yet."""
    compiler = _zig().stat()
    key = hashlib.sha256(repr((identity, host, compiler.st_size, compiler.st_mtime_ns)).encode()).hexdigest()
    library = cache_folder() / "native" / (key[:32] + _SYSTEMS[host.system][1])
    if library.is_file():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        build(library)
    except OSError as error:
        # Windows will not replace a library that another process has built and loaded in the meantime.
        if not library.is_file():
            raise EdgernnError(
                f"the model cannot be compiled into {library.parent}: {error}.\n"
                "Set EDGERNN_CACHE to a folder that you can write to."
            ) from None
    _forget_old_builds(library.parent, library.suffix)
    return library
