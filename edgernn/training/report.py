"""The training report: one HTML file that needs no network."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import Any

from edgernn.training.figures import draw_curves, draw_gradients
from edgernn.training.fitting import Fitted
from edgernn.training.gradients import Reach
from edgernn.training.task import Evaluation


def render(
    result: dict[str, Any],
    fitted: Fitted,
    evaluation: Evaluation,
    reaches: dict[str, Reach],
    untrained: dict[str, Reach],
) -> str:
    import jinja2

    curves = partial(
        draw_curves,
        losses=[epoch.loss for epoch in fitted.history],
        validation=[epoch.validation_loss for epoch in fitted.history],
        kept=fitted.best.number if fitted.best else None,
    )
    after, before = ({name: reach.sizes for name, reach in own.items()} for own in (reaches, untrained))
    gradients = partial(draw_gradients, trained=after, untrained=before)
    text = resources.files(__package__).joinpath("report.html.j2").read_text(encoding="utf-8")
    return jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined).render(
        result=result,
        figures={title: _svg(draw) for title, draw in {**evaluation.figures, "Loss": curves}.items()},
        gradients=_svg(gradients),
    )


def _svg(draw: Callable[[Any], None]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # The browser draws the text, in any alphabet, and a dollar sign in a label is not mathematics.
    with rc_context({"svg.fonttype": "none", "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(8, 4), layout="constrained")
        draw(figure)
        picture = io.StringIO()
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return picture.getvalue()[picture.getvalue().index("<svg") :]
