"""The files that make an export folder a library for each build system, and the harness that profiles it."""

from pathlib import Path

from edgernn.backends.c.listing import source_names
from edgernn.backends.plan import Files, Plan
from edgernn.backends.projects.memory import Memory
from edgernn.backends.templates import fill
from edgernn.files import FIRMWARE

_PROJECTS, _HARNESS = FIRMWARE / "projects", FIRMWARE / "harness"
# An Arduino sketch builds only what lies beside it, so that is the harness's home for every build system.
HARNESS_FOLDER = "examples/Profile"
STORED_SAMPLES = 4  # that the program whose flash is counted steps through


def _fill(template: Path, plan: Plan) -> str:
    memory, name, streams = Memory(plan), plan.name, plan.model.streams

    def buffer_arguments(owner: str, length: str = "") -> list[str]:
        """What `<name>_step` or `<name>_run` takes after the state. Each axis has `length`, or the one in memory."""
        lengths = [] if streams else [length or f"{owner}steps[{axis}]" for axis in range(memory.steps.count)]
        inputs, outputs = ([owner + buffer.name for buffer in buffers] for buffers in (memory.inputs, memory.outputs))
        return [*inputs, *lengths, *outputs]

    return fill(
        template.relative_to(FIRMWARE).as_posix(),
        name=name,
        NAME=name.upper(),
        description=f"The recurrent network {name}, in integer C99.",
        sources=[f"src/{each}" for each in source_names(plan)],
        harness=HARNESS_FOLDER,
        streams=streams,
        window=plan.window if streams else None,
        tokens=all(port.kind == "token" for port in plan.model.inputs),
        memory=memory,
        stored_samples=STORED_SAMPLES,
        buffer_arguments=buffer_arguments,
    )


def harness_files(plan: Plan) -> Files:
    """By file name. With `src/` they need only a board."""
    fixed = {path.name: path.read_text("utf-8") for path in sorted(_HARNESS.glob("*.[ch]"))}
    return {**fixed, "edgernn_model.c": _fill(_HARNESS / "edgernn_model.c.j2", plan)}


def footprint_source(plan: Plan) -> str:
    return _fill(_HARNESS / "footprint.c.j2", plan)


def render(plan: Plan) -> Files:
    files: Files = {f"{HARNESS_FOLDER}/{name}": content for name, content in harness_files(plan).items()}
    for template in sorted(_PROJECTS.rglob("*.j2")):
        files[template.relative_to(_PROJECTS).with_suffix("").as_posix()] = _fill(template, plan)
    return files
