"""Standalone C99: what goes under `src/` in an export. `sources.render` writes it."""
