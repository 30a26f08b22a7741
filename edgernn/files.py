"""Writing a file whole or not at all, and finding the C that ships with the package."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel holds this folder inside the package; a checkout has it beside the package.
FIRMWARE = next(path for path in (_PACKAGE / "firmware_export", _PACKAGE.parent / "firmware_export") if path.is_dir())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
