"""Writing `<name>.py`, and the `pyproject.toml` that lets pip install the folder."""

import textwrap
from functools import cache
from pprint import pformat
from typing import Any

from edgernn.backends.native import binding_source
from edgernn.backends.plan import Files, Plan, as_bytes
from edgernn.backends.templates import fill
from edgernn.runtime.folder import fingerprint, signature_of
from edgernn.runtime.pi.carry import carry

# What the template and the description in it refer to.
_NEEDED = {
    "edgernn.card": ["Card"],
    "edgernn.ir.model": ["Port"],
    "edgernn.ir.schedule": ["Read", "Stage", "Timeline"],
    "edgernn.runtime.stream": ["Signature"],
    "edgernn.runtime.pi.wrapper": ["Contents", "Wrapper"],
    "edgernn.runtime.pi.command": ["main"],
}


@cache
def _carried() -> str:
    roots = {name: (module, name) for module, names in _NEEDED.items() for name in names}
    return carry({**roots, "BaseStream": ("edgernn.runtime.stream", "Stream")})


def _literal(value: Any) -> str:
    return textwrap.indent(pformat(value, width=112, compact=True, sort_dicts=False), " " * 8)


def render(plan: Plan, files: Files, tflite: dict[str, Any] | None) -> Files:
    """`files` are the export's others, and `tflite` is its manifest's section on the flatbuffers."""
    prints = {
        path: fingerprint(as_bytes(content))
        for path, content in sorted(files.items())
        if path.startswith("src/") or path.endswith(".tflite")
    }
    has_c = f"src/{plan.name}.c" in prints
    contents = {
        "signature": signature_of(plan),
        "files": prints,
        "max_steps": plan.max_steps,
        "tflite": tflite and {key: tflite[key] for key in ("stages", "ports")},
        "binding": binding_source(plan) if has_c else None,
    }
    literals = {field: _literal(value) for field, value in contents.items()}
    return {
        f"{plan.name}.py": fill("pi/wrapper.py.j2", name=plan.name, carried=_carried(), contents=literals),
        "pyproject.toml": fill(
            "pi/pyproject.toml.j2",
            name=plan.name,
            build=fingerprint(repr(prints).encode())[:8],
            data=sorted({path.partition("/")[0] for path in prints}),
        ),
    }
