"""The arrays that firmware passes to a model: their types, the macros that describe them, and their real values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from edgernn.backends.c.constants import Constants
from edgernn.backends.c.text import Lines, Names, block, call, plus, real, remark, word
from edgernn.ir.graph import Array
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Timeline

_LONGEST_REPEATED_LIST = 256


@dataclass(frozen=True)
class PortArray:
    """One step of some ports, end to end."""

    model: str
    stem: str  # "input" or "output", and its port's name if there are several arrays
    argument: str
    ports: Sequence[Port]

    @property
    def macro(self) -> str:
        return f"{self.model}_{self.stem}".upper()

    @property
    def type(self) -> str:
        return f"{self.model}_{self.stem}_t"

    @property
    def is_input(self) -> bool:
        return self.stem.startswith("input")

    @property
    def has_tokens(self) -> bool:
        return any(port.kind == "token" for port in self.ports)

    @property
    def has_reals(self) -> bool:
        return any(port.kind != "token" for port in self.ports)

    @property
    def size(self) -> int:
        return sum(port.size for port in self.ports)

    @property
    def starts(self) -> list[tuple[Port, int]]:
        return list(zip(self.ports, accumulate((port.size for port in self.ports), initial=0), strict=False))

    @property
    def pointers(self) -> dict[str, str]:
        return {port.name: plus(self.argument, start) for port, start in self.starts}

    @property
    def parameter(self) -> str:
        return f"{'const ' * self.is_input}{self.type} *{self.argument}"

    @property
    def rows(self) -> str:
        """A constant expression for the rows of a sequence, in terms of `steps`."""
        time = self.ports[0].timeline
        if time is None or time.count:
            return str(time.length(0) if time else 1)
        return (
            "(steps)"
            if time == Timeline(time.axis)
            else f"(((steps) + {time.period - 1} - {time.first}) / {time.period})"
        )

    @property
    def converter(self) -> str:
        return f"{self.model}_{self.stem}_{'from' if self.is_input else 'to'}_f32"

    @property
    def converter_signature(self) -> str:
        if self.is_input:
            return f"void {self.converter}(const float *real, {self.type} *x)"
        return f"void {self.converter}(const {self.type} *y, float *real)"

    def macros(self) -> Lines:
        lines, names = [f"#define {self.macro}_SIZE {self.size}"], Names()
        for port, start in self.starts:
            macro = self.macro
            if len(self.ports) > 1:
                macro += f"_{names.new(word(port.name, 'port')).upper()}"
                lines.append(f'#define {macro}_AT {start} /* where "{remark(port.name)}" starts */')
                lines.append(f"#define {macro}_SIZE {port.size}")
            if port.vocabulary:
                lines.append(f"#define {macro}_VOCABULARY {port.vocabulary}")
            for noun, values in (("SCALE", port.scale), ("OFFSET", port.offset)) if port.kind != "token" else ():
                literals = list(map(real, values or ()))
                if uniform := len(set(literals)) == 1:
                    lines.append(f"#define {macro}_{noun} ({literals[0]})")
                if not uniform or port.size <= _LONGEST_REPEATED_LIST:
                    lines.append(f"#define {macro}_{noun}S {{{', '.join(literals)}}}")
        return lines

    def conversion(self, constants: Constants) -> Lines:
        """The body of the converter."""

        def channel(role: str, values: Array) -> str:
            values = values.astype(np.float32)
            if (values == values[0]).all():
                return real(values[0])
            return f"ernn_read_float({constants.add(f'{self.stem}_{role}', values)} + i)"

        lines = []
        for port, start in self.starts:
            at, scale, offset = plus("i", start), np.array(port.scale or 1, np.float64), np.array(port.offset)
            if port.kind == "token":
                line = f"x[{at}] = ernn_token_from_real(real[{at}]);"
            elif self.is_input:
                scaling = (channel("offsets", offset), channel("gains", 1 / scale))
                convert, padding = ("", ()) if port.padding is None else ("_padded", (real(port.padding),))
                line = f"x[{at}] = {call(f'ernn_from{convert}_real', f'real[{at}]', *scaling, *padding)};"
            else:
                scaling = (channel("scales", scale), channel("offsets", offset))
                line = f"real[{at}] = {call('ernn_to_real', f'y[{at}]', *scaling)};"
            lines += block(f"for (size_t i = 0; i < {port.size}; i++)", [line])
        return lines


def port_arrays(name: str, model: Model) -> tuple[list[PortArray], list[PortArray]]:
    """The inputs and the outputs: one array for each side of a model that streams, and else one for each port."""

    def side(stem: str, argument: str, ports: list[Port]) -> list[PortArray]:
        if model.streams or len(ports) == 1:
            return [PortArray(name, stem, argument, ports)]
        names = Names()
        words = [names.new(word(port.name, "port")) for port in ports]
        return [
            PortArray(name, f"{stem}_{each}", f"{argument}_{each}", [port])
            for each, port in zip(words, ports, strict=True)
        ]

    return side("input", "x", model.inputs), side("output", "y", model.outputs)
