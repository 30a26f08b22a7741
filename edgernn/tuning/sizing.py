"""What a design would cost before it is trained, and so how wide it can be."""

import tempfile
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from edgernn.backends.c.layouts.rows import SPARSE_ROWS
from edgernn.device.budget import overruns
from edgernn.device.estimate import estimate
from edgernn.errors import EdgernnError
from edgernn.importers.reading import read_model
from edgernn.ir.model import Model
from edgernn.training.options import Design
from edgernn.training.saving import save
from edgernn.training.task import Task

# The kernels work on four rows or more at a time, so the widths between these cost as much as the next.
WIDTHS = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 256)


@dataclass(frozen=True)
class Family:
    """Designs that differ only in width."""

    cell: str
    depth: int
    sparsity: float
    precision: str

    @property
    def widths(self) -> list[int]:
        return [width for width in WIDTHS if not self.sparsity or width % (2 * SPARSE_ROWS) == 0]

    def design(self, defaults: Design, width: int) -> Design:
        return replace(defaults, cell=self.cell, units=(width,) * self.depth, sparsity=self.sparsity)


@dataclass
class Sizer:
    task: Task
    defaults: Design
    target: str
    budget: dict[str, int]
    _untrained: dict[Design, Model] = field(default_factory=dict)

    def cost(self, family: Family, width: int) -> dict[str, Any]:
        design = replace(family.design(self.defaults, width), sparsity=0.0)
        if design not in self._untrained:
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "model.keras")
                save(path, self.task.build(design, training=False), self.task.card, {}, "")
                self._untrained[design] = read_model(path)
        model = self._untrained[design]
        return estimate(model, self.target, family.precision, family.sparsity, model.window, max_steps=model.window)

    def widths_that_fit(self, family: Family) -> list[int]:
        """Up to twice the task's usual width: more would seldom score better, and would take the search's time."""
        widths = [width for width in family.widths if width <= 2 * max(self.defaults.units)]
        return widths[: bisect_left(widths, True, key=lambda w: bool(overruns(self.cost(family, w), self.budget)))]

    def refuse_if_nothing_fits(self, cells: tuple[str, ...]) -> None:
        # At int16, since that is what a default export may need.
        least = [self.cost(Family(cell, 1, 0.0, "int16"), WIDTHS[0]) for cell in cells]
        if all(overruns(cost, self.budget) for cost in least):
            cost = min(least, key=lambda each: each["instructions"])
            raise EdgernnError(
                f"no model for this data fits that budget on {self.target}. The smallest needs "
                f"{', and '.join(overruns(cost, self.budget))} (estimated).\nThe smallest budget that could be met is "
                f"--flash {cost['flash']} --ram {cost['ram']} --cycles {cost['cycles'] or cost['instructions']}."
            )
