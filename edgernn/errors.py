"""The errors that users see. A message says what was found, where, and what to do."""

from collections.abc import Iterable


class EdgernnError(ValueError):
    """A fault in what the user gave or has installed. The command line prints it without a traceback."""


class UnsupportedModel(EdgernnError):
    """A well-formed model that cannot be exported correctly. Each obstacle names a layer and the reason."""

    def __init__(self, obstacles: Iterable[str]) -> None:
        self.obstacles = list(obstacles)
        super().__init__("this model cannot be exported:\n" + "\n".join(f"- {line}" for line in self.obstacles))
