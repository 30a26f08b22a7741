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
from edgernn.backends.c.listing import layer_names
from edgernn.backends.c.self_test import self_test, token_count
from edgernn.backends.c.stages import Driver
from edgernn.backends.c.step import Wiring, write_step
from edgernn.backends.c.vocabulary import text_facts
from edgernn.backends.fingerprint import fingerprint
from edgernn.backends.plan import Files, Plan
from edgernn.backends.templates import fill
from edgernn.ir.fixed import EXP_TABLE, TANH_TABLE

_MICROCONTROLLER_WEIGHTS = 4 << 20  # beyond this, their layouts would only make the folder larger
_AVR_CONSTANT_BYTES = 60_000  # LPM reaches the first 64 kB of flash, where the tables and the firmware's own go too


def _fill(template: str, /, **facts: Any) -> str:
    return fill(f"templates/c/{template}.j2", **facts)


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
    arrays = {"tanh_table": np.append(TANH_TABLE, TANH_TABLE[-1]), "tanh_chords": tanh_chords(), "exp_table": EXP_TABLE}
    return _fill("tables.h", **{name: text.array(f"ernn_{name}", each, "ERNN_FLASH") for name, each in arrays.items()})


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
    last_step = (plan.window or 1) - 1
    return {
        "verb": "step",
        "parameters": [f"{plan.name}_state_t *state", x.parameter, y.parameter],
        "x": x,
        "y": y,
        "step": step,
        "clock": clock,
        "last_output": last_step - (last_step - clock.first) % clock.period,
    }


def _whole(plan: Plan, arrays: list[PortArray], constants: Constants) -> dict[str, Any]:
    driver = Driver(plan, arrays, constants, layer_names(plan.model))
    return {"verb": "run", "parameters": driver.parameters(arrays, driver.axes), "driver": driver}


def _facts(plan: Plan, constants: Constants) -> dict[str, Any]:
    """What the templates are filled with. Writing the code is what gathers the constants."""
    model = plan.model
    inputs, outputs = port_arrays(plan.name, model)
    conversions = [(each, each.conversion(constants)) for each in inputs + outputs if each.has_reals]
    code = (
        _stream(plan, inputs[0], outputs[0], constants) if model.streams else _whole(plan, inputs + outputs, constants)
    )
    return {
        "name": plan.name,
        "NAME": plan.name.upper(),
        "version": __version__,
        "fingerprint": fingerprint(plan),
        "plan": plan,
        "model": model,
        "layers": layer_names(model),
        "inputs": inputs,
        "outputs": outputs,
        "conversions": conversions,
        "memory": code["parameters"][0],
        "arguments": text.arguments(code["parameters"]),
        "headers": sorted(constants.headers),
        "text": text,
        **code,
        **(text_facts(model) if model.card.text else {}),
    }


def _weight_files(name: str, constants: Constants, chosen: list[InstructionSet]) -> Files:
    files: Files = {}
    for each in chosen:
        streams = constants.weights(each)
        definitions = [text.array(*stream) for stream in streams.items()]
        files[f"{name}_weights/{each.name}.h"] = _fill("layout.h", name=name, kernel=each.name, definitions=definitions)
    # The portable layout comes last, and is the one that an AVR takes.
    portable_bytes = constants.shared_bytes + sum(stream.nbytes for stream in streams.values())
    files[f"{name}_weights.h"] = _fill(
        "weights.h",
        name=name,
        NAME=name.upper(),
        instruction_sets=chosen,
        definitions=constants.definitions(),
        fits_avr=portable_bytes <= _AVR_CONSTANT_BYTES,
    )
    return files


def render(plan: Plan, instruction_sets: Collection[str] | None = None) -> Files:
    """Naming `instruction_sets` leaves out the weights for all others but the portable one."""
    name, constants = plan.name, Constants()
    facts, kind = _facts(plan, constants), "stream" if plan.model.streams else "whole"
    chosen = _chosen(instruction_sets, constants)
    code = {
        f"{name}.h": _fill(f"{kind}.h", **facts),
        f"{name}.c": _fill(f"{kind}.c", **facts),
        f"{name}_self_test.c": _fill("self_test.c", **facts, test=self_test(plan), token_count=token_count),
    }
    files: Files = {path: text.wrapped(source) for path, source in code.items()}
    headers = [*(f"{each.name}.h" for each in chosen), "ports.h", "vectors.h", *constants.headers]
    if plan.model.card.text:
        files[f"{name}_text.c"] = fill("templates/text/text.c.j2", **facts)
        headers.append("text.h")
    files |= _weight_files(name, constants, chosen)
    files |= {f"{name}_kernels/{path}": each for path, each in _kernel_files(headers, {"tables.h": tables()}).items()}
    return {f"src/{path}": source for path, source in files.items()}
