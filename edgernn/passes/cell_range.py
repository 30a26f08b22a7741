"""Trading the range of an LSTM's cell for its resolution (see `cells.py`), where that is measured to help."""

from edgernn.ir.interpret import Sequences
from edgernn.ir.model import Model
from edgernn.passes.calibrate import Calibration
from edgernn.passes.cells import NARROWEST
from edgernn.passes.exponents import HEADROOM, finest_exponent
from edgernn.passes.held_out import HeldOut
from edgernn.passes.quantize import quantize

_WORTHWHILE = 0.9  # of the error, for giving up half of the range


def tighten_cells(calibration: Calibration, source: Model, sequences: Sequences) -> None:
    """Halve the range of each wide cell that cannot be refined, for as long as that lowers the error."""
    if all(cell.parts for cells in calibration.wide_cells for cell in cells):
        return
    probe, limits = HeldOut(source, sequences).hardest, calibration.cell_limits
    least = probe.error(quantize(calibration, "int16"))
    for stage, cells in enumerate(calibration.wide_cells):
        for cell in (cell for cell in cells if not cell.parts):
            reach = 2.0 ** (15 - finest_exponent(HEADROOM * calibration.peaks[stage][cell.nodes].max()))
            while reach > NARROWEST:
                limits[stage, cell.state] = reach / 2
                if (error := probe.error(quantize(calibration, "int16"))) > _WORTHWHILE * least:
                    limits[stage, cell.state] = reach
                    break
                least, reach = error, reach / 2
