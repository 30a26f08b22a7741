"""The harness in a program on this computer: native for the host, and under QEMU for the other targets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from edgernn.backends.c.sources import render
from edgernn.backends.plan import Plan, write_files
from edgernn.backends.projects import harness_files
from edgernn.device.programs import EMULATOR_SOURCES, Program, ProgramFailed, build, compile_object
from edgernn.device.protocol import END, Action, Greeting, Reply, Request, Status, decode, encode, join, split
from edgernn.device.workload import Workload
from edgernn.targets import Target

Scripts = Sequence[Sequence[Request]]


class LocalLink:
    """Each exchange is a fresh run of the program, with all of its requests given at once."""

    def __init__(self, plan: Plan, target: Target, folder: Path, profiled: bool = False) -> None:
        self.plan, self.target, self.folder = plan, target, folder
        self.stem = folder / ("profiled" if profiled else "plain")
        self.flags = [f"-I{folder / 'src'}", f"-I{folder}", *([f"-D{plan.name.upper()}_PROFILE"] if profiled else [])]

    def profiled(self) -> "LocalLink":
        """The same with the layers' marks, which are kept out of this build since they change its code."""
        return LocalLink(self.plan, self.target, self.folder, profiled=True)

    @cached_property
    def model_object(self) -> Path:
        source = self.folder / "src" / f"{self.plan.name}.c"
        return compile_object(self.target, source, self.stem.with_suffix(".o"), self.flags)

    @cached_property
    def program(self) -> Program:
        sources = [*sorted(self.folder.glob("edgernn_*.c")), EMULATOR_SOURCES / "harness_board.c", self.model_object]
        flags = [*self.flags, *(["-DEDGERNN_HOST"] if self.target.is_host else [])]
        return build(self.target, sources, self.stem.with_suffix(".exe"), flags)

    @cached_property
    def greeting(self) -> Greeting:
        greeting = Greeting.parse(self.exchange([[Request(Action.HELLO)]])[0][0])
        assert greeting, "the harness and protocol.py have different versions"
        return greeting

    def exchange(self, scripts: Scripts) -> list[list[Reply]]:
        data = self.input_for(scripts)
        # Far beyond what the slowest emulation needs, so that it only ever ends a hang.
        calls = sum(request.repeats for script in scripts for request in script)
        work = calls * (Workload.of(self.plan).multiplies_per_call + 1e4)
        return self.replies_in(self.program.run(data, timeout=min(60 + work * 1e-6, 1e6)), scripts)

    @staticmethod
    def input_for(scripts: Scripts) -> bytes:
        parts = (part for script in scripts for request in script for part in split(request))
        return b"".join(encode(number, part) for number, part in enumerate((Request(Action.HELLO), *parts)))

    def replies_in(self, output: bytes, scripts: Scripts) -> list[list[Reply]]:
        replies = filter(None, map(decode, output.split(END)[3::2]))  # past the greeting

        def reply_to(request: Request) -> Reply:
            parts = split(request)
            found = list(islice(replies, len(parts)))
            if len(found) < len(parts) or any(reply.status > Status.NEW_OUTPUT for reply in found):
                raise ProgramFailed(f"the program for {self.target.name} left a request unanswered")
            return join(parts, found)

        return [[reply_to(request) for request in script] for script in scripts]


@contextmanager
def open_local(plan: Plan, target: Target) -> Iterator[LocalLink]:
    """The C is generated from the graph: what lies in an export folder is never compiled."""
    target.require_tools()
    with TemporaryDirectory(prefix="edgernn-") as scratch:
        write_files(render(plan) | harness_files(plan), Path(scratch))
        yield LocalLink(plan, target, Path(scratch))
