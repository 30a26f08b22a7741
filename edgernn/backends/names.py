"""An export's name becomes a C prefix, a header, a C++ namespace, a CMake target and a Python module."""

import keyword
import re
import sys
import unicodedata

from edgernn.errors import EdgernnError

_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_LONGEST = 48
_C_AND_CPP_KEYWORDS = """alignas alignof asm auto bitand bitor bool case catch char compl concept const consteval
    constexpr constinit decltype default delete do double enum explicit export extern false float friend goto inline
    int long mutable namespace new noexcept nullptr private protected public register requires restrict short signed
    sizeof static switch template this throw true typedef typeid typename typeof union unsigned using virtual void
    volatile xor"""
# `-Isrc` would put the export's header in front of these, and `<name>.py` in front of the modules.
_HEADERS_AND_MODULES = """alloca arduino arm_acle arm_mve arm_neon board complex ctype endian features fenv immintrin
    inttypes limits malloc memory setjmp stdarg stdbool stddef stdint stdio stdlib strings unistd wchar
    ai_edge_litert edgernn ernn flatbuffers numpy tensorflow tflite tflite_runtime"""
_BUILD_WORDS = "all app clean help install main package src std test tflm"
# Windows has no files of these names, whatever their suffix.
_DEVICES = "aux con nul prn " + " ".join(f"{port}{number}" for port in ("com", "lpt") for number in range(1, 10))
_TAKEN = frozenset(f"{_C_AND_CPP_KEYWORDS} {_HEADERS_AND_MODULES} {_BUILD_WORDS} {_DEVICES}".split())


def _is_taken(name: str) -> bool:
    return name.lower() in _TAKEN or name.lower() in sys.stdlib_module_names or keyword.iskeyword(name)


def name_from(text: str) -> str:
    """The nearest valid name."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[: _LONGEST - 6].rstrip("_") or "model"
    return f"model_{name}" if name[0].isdigit() else f"{name}_model" if _is_taken(name) else name


def check_name(name: str) -> str:
    if not _PATTERN.fullmatch(name) or len(name) > _LONGEST:
        why = f"must be up to {_LONGEST} ASCII letters, digits and single underscores, starting with a letter"
    elif _is_taken(name):
        why = "is a keyword, or a standard header, module, build target or device"
    else:
        return name
    raise EdgernnError(f"the name {name!r} {why}.\nTry --name {name_from(name)}.")
