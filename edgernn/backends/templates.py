"""Filling in the templates under `firmware_export`."""

from functools import cache
from typing import TYPE_CHECKING, Any

from edgernn.files import FIRMWARE

if TYPE_CHECKING:
    import jinja2


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    loader = jinja2.FileSystemLoader(FIRMWARE)
    return jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )


def fill(template: str, /, **facts: Any) -> str:
    """`template` is a path within `firmware_export`, with forward slashes."""
    return _environment().get_template(template).render(**facts)
