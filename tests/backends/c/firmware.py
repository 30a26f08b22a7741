"""Building models into one program, and comparing what it computes with the integer interpreter."""

from pathlib import Path

import jinja2
import numpy as np

from edgernn.backends.c.arrays import port_arrays
from edgernn.backends.c.sources import render
from edgernn.ir.interpret import run_raw
from tests.backends.c.models import STEPS

SKIP_EVERY = 5  # steps, at which y is NULL


def write_sources(plan, folder, instruction_sets=None):
    """Returns the C files and the option that finds the header."""
    for path, text in render(plan, instruction_sets).items():
        (folder / plan.name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / plan.name / path).write_text(text)
    return sorted((folder / plan.name / "src").glob("*.c")), f"-I{folder / plan.name / 'src'}"


def integers(port, rng, steps):
    """Far beyond calibration, with both extremes, and with tokens outside the vocabulary."""
    shape = (steps, port.size) if port.timeline else (port.size,)
    if port.kind == "token":
        return rng.integers(-2, port.vocabulary + 2, shape)
    return np.clip(rng.normal(size=shape) * rng.choice([3000, 30000], shape), -32768, 32767).astype(np.int64)


class Case:
    def __init__(self, plan, rng):
        self.plan, model = plan, plan.model
        self.steps = 40 if model.streams else STEPS - 3
        lengths = {axis: self.steps - 2 * position for position, axis in enumerate(model.fewest_steps)}
        given = {
            port.name: integers(port, rng, lengths.get(port.timeline and port.timeline.axis)) for port in model.inputs
        }
        found = {name: each[0] for name, each in run_raw(model, {name: [x] for name, x in given.items()}).items()}
        inputs, outputs = port_arrays(plan.name, model)
        values = [np.hstack([(given | found)[port.name] for port in each.ports]) for each in inputs + outputs]
        self.given = b"".join(
            x.astype("<i4" if each.has_tokens else "<i2").tobytes() for each, x in zip(inputs, values, strict=False)
        )
        self.arrays = [
            (each, each.size if model.streams else x.size) for each, x in zip(inputs + outputs, values, strict=True)
        ]
        self.arguments = [*(each.argument for each in inputs), *lengths.values(), *(each.argument for each in outputs)]
        if model.streams:
            time = model.outputs[0].timeline
            values[-1] = values[-1][np.arange(time.first, self.steps, time.period) % SKIP_EVERY != 0]
        self.expected = np.concatenate(values[len(inputs) :], axis=None)


class Firmware:
    """The sources of a program that runs all of these models, and what it must send back."""

    def __init__(self, plans, folder):
        rng = np.random.default_rng(1)
        self.cases, self.sources, self.includes = [Case(plan, rng) for plan in plans], [folder / "main.c"], []
        for plan in plans:
            sources, include = write_sources(plan, folder)
            self.sources += sources
            self.includes.append(include)
        template = jinja2.Template(Path(__file__).with_name("firmware.c.j2").read_text(), trim_blocks=True)
        self.sources[0].write_text(template.render(cases=self.cases, skip_every=SKIP_EVERY) + "\n")

    def check(self, core, folder):
        program = core.build(self.sources, folder / "firmware", *self.includes)
        found = np.frombuffer(program.run(b"".join(case.given for case in self.cases)), "<i2")
        for case in self.cases:
            own, found = np.split(found, [len(case.expected)])
            np.testing.assert_array_equal(own, case.expected, case.plan.name)
        assert not found.size
