"""Flash and RAM: what a model adds to an empty program, and how deep its stack goes."""

from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from edgernn.backends.plan import Plan
from edgernn.backends.projects import footprint_source
from edgernn.backends.projects.memory import Memory
from edgernn.device.cost import CALLERS_STACK
from edgernn.device.local_link import LocalLink
from edgernn.device.programs import build
from edgernn.device.protocol import MEASURE_STACK, STACK_BEYOND_PAINT, Link
from edgernn.device.workload import Workload
from edgernn.errors import EdgernnError


def _stored_bytes(program: Path) -> int:
    with program.open("rb") as file:
        try:
            loaded = [each for each in ELFFile(file).iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        except ELFError:  # a macOS or Windows host
            return program.stat().st_size
    return sum(each["sh_size"] for each in loaded if each["sh_type"] != "SHT_NOBITS")


def flash_of(link: LocalLink) -> int:
    """Everything that the model pulls in counts, such as the compiler's helpers for division."""
    sizes = []
    for name, text in (("empty", "int main(void) { return 0; }\n"), ("footprint", footprint_source(link.plan))):
        source = link.folder / f"{name}.c"
        source.write_text(text)
        program = build(link.target, [source, link.model_object], source.with_suffix(".exe"), link.flags)
        sizes.append(_stored_bytes(program.path))
    return sizes[1] - sizes[0]


def _stack_of(link: Link, workload: Workload) -> int:
    """The deepest that one call goes, up to and just past the first output."""
    prepare, calls = workload.script(workload.calls_before_output + 1 + workload.plan.model.streams)
    painted = [call._replace(action=call.action | MEASURE_STACK) for call in calls[-1 - workload.stride :]]
    return max(
        reply.figure for reply in link.exchange([[*prepare, *calls[: -len(painted)], *painted]])[0][-len(painted) :]
    )


def buffer_bytes(plan: Plan) -> int:
    """The outputs, and a whole sequence's inputs. A single sample is in the sensor driver's buffer already."""
    memory = Memory(plan)
    return sum(buffer.bytes for buffer in memory.outputs + ([] if plan.model.streams else memory.inputs))


def ram_of(link: Link, workload: Workload) -> tuple[int, int]:
    """All RAM, and the part of it that is stack."""
    depth = _stack_of(link, workload)
    if depth == STACK_BEYOND_PAINT:
        raise EdgernnError(
            "the model goes deeper into the stack than the harness may look, so its RAM cannot be measured.\n"
            "Raise free_stack in the board's description (freeStack() in Profile.ino), if the stack has the room."
        )
    stack = depth + CALLERS_STACK
    return link.greeting.state_bytes + buffer_bytes(workload.plan) + stack, stack
