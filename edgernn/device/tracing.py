"""Counting what a program executes, from QEMU's log of the blocks that it translates and runs."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import IO

from edgernn.device.programs import Program, run_tool
from edgernn.device.timing import TIMINGS, Instruction, Timing

_FUNCTION = re.compile(r"([0-9a-f]+) <(.+)>:$")
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t([^\s.]*)\S*\s*(.*)")
# `op` shows where each instruction starts even if QEMU's own disassembler does not know it, as with Helium.
_LOG_OPTIONS = ("-d", "op,exec,nochain", "-D", "/dev/stderr")


@dataclass(frozen=True)
class Span:
    """What ran from the entry of the function `mark` until that of the next marked function."""

    mark: str
    instructions: int
    cycles: int | None  # None where the core has no timing table
    by_function: Counter[str]  # cycles, or else instructions


@dataclass(eq=False)
class _Block:
    """Instructions that always run together: only the last can branch."""

    address: int
    length: int
    mark: str | None
    listing: dict[int, Instruction]
    timing: Timing | None

    @cached_property
    def code(self) -> list[Instruction]:
        code, address = [], self.address
        for _ in range(self.length):
            code.append(self.listing[address])
            address += code[-1].size
        return code

    @cached_property
    def end(self) -> int:
        return self.address + sum(instruction.size for instruction in self.code)

    @cached_property
    def own_cost(self) -> int:
        if not (timing := self.timing):
            return self.length
        return sum(map(timing.cycles, self.code)) - sum(timing.saved(*pair) for pair in pairwise(self.code))

    def cost(self, following: "_Block") -> int:
        if not (timing := self.timing):
            return self.own_cost
        refill = timing.refill if following.address != self.end else 0
        return self.own_cost + refill - timing.saved(self.code[-1], following.code[0])


def _disassemble(program: Program) -> tuple[dict[int, Instruction], dict[str, int]]:
    listing, entries, function = {}, {}, ""
    for line in run_tool(program.target, program.target.prefix + "objdump", "-dz", program.path).splitlines():
        if row := _INSTRUCTION.match(line):
            listing[int(row[1], 16)] = Instruction(len(row[2].replace(" ", "")) // 2, row[3], row[4], function)
        elif label := _FUNCTION.match(line):
            function = label[2]
            entries[function] = int(label[1], 16)
    return listing, entries


class _LogReader:
    def __init__(self, program: Program, marks: Collection[str]) -> None:
        self.listing, entries = _disassemble(program)
        self.marks = {entries[name]: name for name in marks if name in entries}
        self.timing = TIMINGS.get(program.target.timing or "")
        self.spans: list[Span] = []

    def _blocks(self, log: IO[bytes]) -> Iterable[_Block]:
        """A block is translated just before it first runs, and its line in the log is the same each time."""
        known: dict[bytes, _Block] = {}
        translated, held = 0, None
        for line in log:
            block = None if translated else known.get(line)
            if block is None and line.startswith(b"Trace"):
                address = int(line.split(b"/")[1], 16)
                block = known[line] = _Block(address, translated, self.marks.get(address), self.listing, self.timing)
                translated = 0
            if block:
                if held:
                    yield held
                held = block
            elif line.startswith(b" ----"):
                translated += 1
            elif line.startswith(b"OP:"):
                translated = 0
            elif line.startswith(b"Stopped execution"):  # before the block began: it will be logged again
                held = None

    def _close(self, mark: str, edges: dict[tuple[_Block, _Block], int]) -> None:
        costs: Counter[str] = Counter()
        for (block, following), count in edges.items():
            costs[self.listing[block.address].function] += count * block.cost(following)
        instructions = sum(count * block.length for (block, _), count in edges.items())
        self.spans.append(Span(mark, instructions, costs.total() if self.timing else None, costs))

    def __call__(self, log: IO[bytes]) -> bytes:
        mark, edges = None, dict[tuple[_Block, _Block], int]()
        for edge in pairwise(self._blocks(log)):
            edges[edge] = edges.get(edge, 0) + 1
            if edge[1].mark:
                if mark:
                    self._close(mark, edges)
                mark, edges = edge[1].mark, {}
        return b""


def trace(
    program: Program, marks: Collection[str], data: bytes = b"", timeout: float = 600
) -> tuple[list[Span], bytes]:
    """Run an emulated program, cut what it did at each entry into one of `marks`, and return that and its output."""
    reader = _LogReader(program, marks)
    output = program.run(data, timeout, _LOG_OPTIONS, reader)
    return reader.spans, output
