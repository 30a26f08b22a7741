"""What a benchmark yields: tables, and whether each target holds."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        """Markdown that also lines up in a terminal. Columns of figures are set to the right."""
        columns = list(zip(self.header, *self.rows, strict=True))
        widths = [max(map(len, column)) for column in columns]
        figures = [all(cell[0].isdigit() for cell in column[1:]) for column in columns]
        rule = ["-" * (width - 1) + (":" if right else "-") for width, right in zip(widths, figures, strict=True)]

        def line(cells: list[str]) -> str:
            fitted = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(cells, widths, figures, strict=True))
            return "| " + " | ".join(fitted) + " |"

        return "\n".join(map(line, (self.header, rule, *self.rows)))


@dataclass(frozen=True)
class Target:
    what: str
    found: float
    at_least: float = 0
    at_most: float = float("inf")

    @property
    def holds(self) -> bool:
        return self.at_least <= self.found <= self.at_most

    @property
    def cells(self) -> list[str]:
        goal = f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:g}"
        return [
            self.what,
            goal,
            f"{self.found:.3f}" if self.found < 1 else f"{self.found:.2f}",
            "yes" if self.holds else "NO",
        ]


@dataclass
class Results:
    tables: dict[str, Table] = field(default_factory=dict)  # by title
    targets: list[Target] = field(default_factory=list)
    # For the chart: each model's speed as a multiple of the fastest peer's, by where it ran and then by precision.
    speedups: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    @property
    def verdicts(self) -> Table:
        return Table(["target", "goal", "found", "holds"], [target.cells for target in self.targets])
