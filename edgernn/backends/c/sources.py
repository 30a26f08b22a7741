"""The folder `src`: a model's header and code from templates, its weights, and the kernels that they include."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from edgernn import __version__
from edgernn.backends.c import text
from edgernn.backends.c.arrays import PortArray, port_arrays
from edgernn.backends.c.constants import Constants
from edgernn.backends.c.instruction_sets import INSTRUCTION_SETS, KERNELS, PORTABLE, InstructionSet
from edgernn.backends.c.layouts.chords import tanh_chords
from edgernn.backends.c.self_test import self_test, token_count
from edgernn.backends.c.stages import Driver
from edgernn.backends.c.step import Wiring, write_step
from edgernn.backends.c.vocabulary import text_facts
from edgernn.backends.fingerprint import fingerprint
from edgernn.backends.plan import Files, Plan
from edgernn.backends.templates import fill
from edgernn.ir.fixed import EXP_TABLE, TANH_TABLE
from edgernn.ir.model import Model

_MICROCONTROLLER_WEIGHTS = 4 << 20  # beyond this, their layouts would only make the folder larger


def layer_names(model: Model) -> list[str]:
    """What the numbers that a profiled step reports stand for."""
    return list(dict.fromkeys(node.layer for graph in model.graphs for node in graph.nodes if node.op != "input")) or [
        ""
    ]


def _kernel_files(headers: Iterable[str], known: Files) -> Files:
    """These kernels and all that they include."""
    files, pending = dict(known), list(headers)
    while pending:
        if (name := pending.pop()) not in files:
            files[name] = source = (KERNELS / name).read_text(encoding="utf-8")
            pending += re.findall(r'^#\s*include "(.+)"', source, re.MULTILINE)
    return dict(sorted(files.items()))


def tables() -> str:
    # A vector core gathers two neighbours as one word, so the last entry needs one after it.
    tables = {"tanh_table": np.append(TANH_TABLE, TANH_TABLE[-1]), "tanh_chords": tanh_chords(), "exp_table": EXP_TABLE}
    return fill(
        "templates/c/tables.h.j2",
        **{name: text.array(f"ernn_{name}", each, "ERNN_FLASH") for name, each in tables.items()},
    )


def _chosen(names: Collection[str] | None, constants: Constants) -> list[InstructionSet]:
    if names is None:
        large = constants.weight_count > _MICROCONTROLLER_WEIGHTS
        return [each for each in INSTRUCTION_SETS if not (large and each.microcontroller)]
    if unknown := set(names) - {each.name for each in INSTRUCTION_SETS}:
        raise KeyError(f"no such instruction set: {sorted(unknown)}")
    return [each for each in INSTRUCTION_SETS if each.name in names or each is PORTABLE]


def _stream(plan: Plan, x: PortArray, y: PortArray, constants: Constants) -> dict[str, Any]:
    model, graph = plan.model, plan.model.graphs[0]
    inputs = {name: x.pointers[read.tensor] for name, read in model.stages[0].reads.items()}
    step = write_step(graph, Wiring(inputs, y.pointers, "y", x.has_tokens), constants, layer_names(model))
    clock = graph.nodes[graph.outputs[model.outputs[0].name]].clock
    # With strides, a window's last output may come a few steps before the window ends.
    last_output = (plan.window or 1) - 1 - ((plan.window or 1) - 1 - clock.first) % clock.period
    parameters = [f"{plan.name}_state_t *state", x.parameter, y.parameter]
    return {
        "verb": "step",
        "parameters": parameters,
        "x": x,
        "y": y,
        "step": step,
        "clock": clock,
        "last_output": last_output,
    }


def render(plan: Plan, instruction_sets: Collection[str] | None = None) -> Files:
    """Naming `instruction_sets` leaves out the weights for all others but the portable one."""
    name, model, constants = plan.name, plan.model, Constants()
    inputs, outputs = port_arrays(name, model)
    facts: dict[str, Any] = {
        **{"name": name, "NAME": name.upper(), "version": __version__, "plan": plan, "model": model, "text": text},
        **{"inputs": inputs, "outputs": outputs, "layers": layer_names(model), "fingerprint": fingerprint(plan)},
        "conversions": [(each, each.conversion(constants)) for each in inputs + outputs if each.has_reals],
    }
    if model.streams:
        facts |= _stream(plan, inputs[0], outputs[0], constants)
    else:
        driver = Driver(plan, inputs + outputs, constants, layer_names(model))
        facts |= {"driver": driver, "verb": "run", "parameters": driver.parameters(inputs + outputs, driver.axes)}
    facts |= {"memory": facts["parameters"][0], "arguments": text.arguments(facts["parameters"])}
    chosen = _chosen(instruction_sets, constants)
    facts |= {"headers": sorted(constants.headers), "instruction_sets": chosen}
    facts |= text_facts(model) if model.card.text else {}
    kind = "stream" if model.streams else "whole"
    sources = {
        f"{name}.h": fill(f"templates/c/{kind}.h.j2", **facts),
        f"{name}.c": fill(f"templates/c/{kind}.c.j2", **facts),
        f"{name}_self_test.c": fill(
            "templates/c/self_test.c.j2", **facts, test=self_test(plan), token_count=token_count
        ),
    }
    files: Files = {path: text.wrapped(source) for path, source in sources.items()}
    if model.card.text:
        files[f"{name}_text.c"] = fill("templates/text/text.c.j2", **facts)
        constants.headers.add("text.h")
    files[f"{name}_weights.h"] = fill("templates/c/weights.h.j2", **facts, definitions=constants.definitions())
    for each in chosen:
        layout = fill(
            "templates/c/layout.h.j2", **facts, kernel=each.name, definitions=constants.weight_definitions(each)
        )
        files[f"{name}_weights/{each.name}.h"] = layout
    headers = [*(f"{each.name}.h" for each in chosen), "ports.h", "vectors.h", *constants.headers]
    files |= {f"{name}_kernels/{path}": each for path, each in _kernel_files(headers, {"tables.h": tables()}).items()}
    return {f"src/{path}": source for path, source in files.items()}
