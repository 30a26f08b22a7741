"""Standalone C99: what goes under `src/` in an export."""

from edgernn.backends.c.sources import layer_names, render, source_names

__all__ = ["layer_names", "render", "source_names"]
