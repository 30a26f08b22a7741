"""Spelling things in C: names, literals, comments, blocks and arrays. Users' text goes through here."""

import re
import textwrap
from collections.abc import Iterable
from itertools import count

import numpy as np

from edgernn.ir.graph import Array

Lines = list[str]

_WIDTH = 120
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
# The keywords of C and C++ that hold an underscore, type names, and the kernels' own names.
_TAKEN = re.compile(r"\w+_(t|cast|eq|assert|local|unqual)|co_\w+|(ernn|edgernn|sim|pgm)_\w+")


def word(text: str, fallback: str = "layer") -> str:
    """Some text as part of an identifier."""
    plain = "_".join(re.findall(r"[a-z0-9]+", text.lower()))[-40:].strip("_")
    return plain if plain[:1].isalpha() else f"{fallback}_{plain}".strip("_")


class Names:
    """Hands out identifiers that differ within one scope."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def new(self, stem: str) -> str:
        stem = f"the_{stem}_value" if _TAKEN.fullmatch(stem) else stem
        name = next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in self._taken)
        self._taken.add(name)
        return name


def remark(text: str) -> str:
    """Text that can neither end a comment, nor open one, nor continue its line."""
    return re.sub(r"[^ -~]|[*\\?]", "_", text)[:80]


def string(text: str) -> str:
    """A literal of UTF-8. Octal escapes have a fixed length, and an escaped `?` cannot start a trigraph."""
    plain = re.compile(rb'[^ -~]|["\\?]').sub(lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{plain.decode()}"'


def strings(texts: Iterable[str]) -> str:
    return f"{{{', '.join(map(string, texts))}}}"


def real(number: float) -> str:
    """The shortest literal that gives this float32."""
    return f"{np.float32(number)!s}f"


def plus(base: str, offset: int | str) -> str:
    return f"{base} + {offset}" if offset else base


def times(factor: int, what: str) -> str:
    return what if factor == 1 else f"{factor} * {what}"


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(str(each).lower() if type(each) is bool else str(each) for each in arguments)})"


def block(head: str, body: Iterable[str]) -> Lines:
    return [f"{head} {{".lstrip(), *(f"    {line}".rstrip() for line in body), "}"]


def arguments(parameters: Iterable[str]) -> list[str]:
    """The names of these parameters."""
    return [re.findall(r"\w+", parameter)[-1] for parameter in parameters]


def identifiers(lines: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", "\n".join(lines))))


def function(signature: str, body: Lines) -> str:
    """A definition, which tells the compiler about the parameters that it has no use for."""
    parameters = re.findall(r"(\w+)(?:,|\)$|\)\()", signature.replace("(int layer)", "("))
    used = identifiers(body)
    unused = [f"(void){name};" for name in parameters if name not in used]
    return "\n".join([signature, *block("", [*unused, *(body if body[0] else body[1:])])])


def wrapped(source: str) -> str:
    """Break the long statements and initializer macros of a file at their commas."""

    def fold(line: str) -> str:
        macro = line.startswith("#define")
        if len(line) <= _WIDTH or (not macro and line.lstrip()[0] in "#/*"):
            return line
        indent = " " * (len(line) - len(line.lstrip()) + (4 if macro else 8))
        first, *pieces = re.findall(r'(?:"[^"]*"|[^,])+,?', line)
        rows = [first]
        for piece in pieces:
            if len(rows[-1]) + len(piece) > _WIDTH - 2:
                rows.append(indent + piece.lstrip())
            else:
                rows[-1] += piece
        return (" \\\n" if macro else "\n").join(rows)

    return "\n".join(map(fold, source.split("\n")))


def _hex_rows(words: Array) -> str:
    """Formatted by NumPy, since a large model has millions."""
    cells = np.empty((len(words), 11), np.uint8)
    cells[:, :2], cells[:, -1] = np.frombuffer(b"0x", np.uint8), ord(",")
    octets = words.astype(">u4").view(np.uint8).reshape(-1, 4)
    cells[:, 2:10:2], cells[:, 3:10:2] = _HEX[octets >> 4], _HEX[octets & 15]
    flat = cells.tobytes().decode()
    return "\n".join(f"    {flat[at : at + 110]}" for at in range(0, len(flat), 110))


def array(name: str, values: Array, attributes: str = "ERNN_WEIGHTS") -> str:
    """The definition of a constant array. Words are in hexadecimal, since they pack smaller numbers."""
    kind = "float" if values.dtype.kind == "f" else f"{values.dtype.name}_t"
    if values.dtype == np.uint32:
        rows = _hex_rows(values)
    else:
        cells = list(map(real if kind == "float" else str, values.ravel().tolist()))
        across = (_WIDTH - 4) // (max(map(len, cells)) + 2)
        rows = "\n".join(", ".join(cells[at : at + across]) + "," for at in range(0, len(cells), across))
        rows = textwrap.indent(rows, "    ")
    return f"static const {kind} {name}[{values.size}] {attributes} = {{\n{rows}\n}};"
