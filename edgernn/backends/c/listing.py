"""What a build and a profile must know of a model's C, without generating it."""

from edgernn.backends.plan import Plan
from edgernn.ir.model import Model


def layer_names(model: Model) -> list[str]:
    """What the numbers that a profiled step reports stand for."""
    working = (node.layer for graph in model.graphs for node in graph.nodes if node.op != "input")
    return list(dict.fromkeys(working)) or [""]


def source_names(plan: Plan) -> list[str]:
    """The files of `src` that a build must compile."""
    return [f"{plan.name}{part}.c" for part in ("", "_self_test", *(["_text"] if plan.model.card.text else []))]
