"""The C driver of a model that cannot stream: its work area, and a loop over time for each stage."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgernn.backends.c.arrays import PortArray
from edgernn.backends.c.constants import Constants
from edgernn.backends.c.operators import copy
from edgernn.backends.c.step import Step, Wiring, write_step
from edgernn.backends.c.text import Lines, Names, arguments, block, call, identifiers, plus, times, word
from edgernn.backends.lifetimes import Lifetime, share
from edgernn.backends.plan import Plan
from edgernn.ir.model import Model
from edgernn.ir.schedule import Read, Timeline


@dataclass(frozen=True)
class StageCode:
    name: str
    parameters: list[str]
    step: Step
    decodes: bool  # its state lasts from one call of `next` to the other


@dataclass
class _Tensor:
    pointer: str
    size: int
    timeline: Timeline | None
    token: bool
    life: Lifetime | None = None  # in stages; None if it is the caller's array

    @property
    def type(self) -> str:
        return "int32_t" if self.token else "int16_t"


def decoder_axis(model: Model) -> str | None:
    """The axis of an encoder-decoder's outputs, if they can be computed a step at a time once the rest has run."""
    own = model.outputs[0].timeline
    if not own or own != Timeline(own.axis) or len(model.fewest_steps) < 2:
        return None
    times = {port.name: port.timeline for port in model.inputs}
    for stage in model.stages:
        decodes = bool(stage.timeline and stage.timeline.axis == own.axis)
        if decodes and {stage.timeline, *stage.writes.values()} != {own}:
            return None
        for read in stage.reads.values():
            if (time := times[read.tensor]) and time.axis == own.axis:
                if not decodes or time != own or (read.mode, read.offset) != ("row", 0):
                    return None
            elif decodes and read.mode not in ("fixed", "whole"):
                return None
        times |= stage.writes
    return own.axis if all(port.timeline == own for port in model.outputs) else None


class Driver:
    """The stages' code, and the body of `run`, which for an encoder-decoder calls `encode` and `decode`."""

    def __init__(self, plan: Plan, arrays: list[PortArray], constants: Constants, layers: list[str]) -> None:
        self.model = model = plan.model
        self.name, self.max_steps, self.constants, self.layers = plan.name, plan.max_steps or 1, constants, layers
        self.decoder, self.names = decoder_axis(model), Names(*(array.argument for array in arrays))
        several = len(model.fewest_steps) > 1
        self.axes = {
            axis: self.names.new(f"{word(axis, 'axis')}_steps") if several else "steps" for axis in model.fewest_steps
        }
        self.tensors = {
            port.name: _Tensor(array.argument, port.size, port.timeline, port.kind == "token")
            for array in arrays
            for port in array.ports
        }
        self.owned: list[_Tensor] = []
        self.stages: list[StageCode] = []
        self.encode, self.decode = Lines(), Lines()
        # What is decoded comes last, so that all it needs has been encoded.
        for index in sorted(range(len(model.stages)), key=lambda index: self.decodes(model.stages[index].timeline)):
            self._add_stage(index)
        self.arenas = self._declare_tensors()
        self.run = self._whole_run(arrays)

    def parameters(self, arrays: list[PortArray], axes: Iterable[str]) -> list[str]:
        inputs, outputs = ([each.parameter for each in arrays if each.is_input == side] for side in (True, False))
        return [f"{self.name}_work_t *work", *inputs, *(f"size_t {self.axes[axis]}" for axis in axes), *outputs]

    def _refusal(self, axes: Iterable[str]) -> Lines:
        wrong = []
        for axis in axes:
            most = self.model.step_limits.get(axis, [self.max_steps])[-1]
            bound = most if most < self.max_steps else f"{self.name.upper()}_MAX_STEPS"
            wrong.append(f"{self.axes[axis]} < {self.model.fewest_steps[axis]} || {self.axes[axis]} > {bound}")
        return block(f"if ({' || '.join(wrong)})", ["return false;"]) if wrong else []

    def _whole_run(self, arrays: list[PortArray]) -> Lines:
        encoded = [axis for axis in self.axes if axis != self.decoder]
        self.encode = [*self._refusal(encoded), *self.encode, "return true;"]
        if self.decoder is None:
            return self.encode
        stepped = [each for each in arrays if self.decodes(each.ports[0].timeline)]
        self.start_parameters = self.parameters([each for each in arrays if each not in stepped], encoded)
        self.next_parameters = self.parameters(stepped, [])
        rows = [plus(each.argument, times(each.size, "t")) for each in stepped]
        return [
            *self._refusal([self.decoder]),
            *block(f"if (!{call('encode', *arguments(self.start_parameters), 'mark')})", ["return false;"]),
            *block(
                f"for (size_t t = 0; t < {self.axes[self.decoder]}; t++)", [f"{call('decode', 'work', *rows, 'mark')};"]
            ),
            "return true;",
        ]

    def decodes(self, timeline: Timeline | None) -> bool:
        return timeline is not None and timeline.axis == self.decoder

    def length(self, timeline: Timeline | None) -> str:
        if timeline is None or timeline.count:
            return str(timeline.length(0) if timeline else 1)
        steps = self.axes[timeline.axis]
        return (
            steps
            if timeline == Timeline(timeline.axis)
            else call("ernn_length", steps, timeline.first, timeline.period)
        )

    def _own(self, stem: str, size: int, timeline: Timeline | None, token: bool) -> _Tensor:
        """Room in the work area, from the stage that is being written on."""
        rows = 1 if timeline is None or self.decodes(timeline) else max(int(timeline.length(self.max_steps)), 1)
        now = len(self.stages)
        self.owned.append(_Tensor(self.names.new(stem), size, timeline, token, Lifetime(now, now, rows * size)))
        return self.owned[-1]

    def _keep(self, tensor: _Tensor, decodes: bool, room: int = 0) -> None:
        if life := tensor.life:
            last = len(self.model.stages) if decodes else max(life.last, len(self.stages))
            tensor.life = Lifetime(life.first, last, max(life.size, room))

    def _read(self, read: Read, steps: Timeline | None) -> str:
        """The pointer to what a stage reads at step `t`, after whatever must be done before the stage."""
        tensor, decodes = self.tensors[read.tensor], self.decodes(steps)
        if self.decodes(tensor.timeline):
            self._keep(tensor, decodes)
            return tensor.pointer
        rows, size = self.length(tensor.timeline), tensor.size
        if not tensor.life and (read.mode == "whole" or decodes):  # the caller's array is too short, or does not last
            given, tensor = tensor, self._own("held_input", size, tensor.timeline, tensor.token)
            self.encode.append(copy(tensor.pointer, given.pointer, times(size, rows), tensor.token))
        self._keep(tensor, decodes, read.rows * size)
        if read.mode == "whole":
            self.encode.append(
                f"{call('ernn_clear_rows', tensor.pointer, f'sizeof({tensor.type}) * {size}', rows, read.rows)};"
            )
        if read.mode in ("whole", "fixed"):
            return tensor.pointer
        if read.mode == "reverse":
            row, inside = f"({rows} - 1 - t)", f"t < {rows}"
        elif read.offset < 0:
            row, inside = f"(t - {-read.offset})", f"t >= {-read.offset} && t - {-read.offset} < {rows}"
        else:
            row = f"(t + {read.offset})" if read.offset else "t"
            inside = f"{row} < {rows}"
        if tensor.timeline == steps and not read.offset:
            return plus(tensor.pointer, times(size, row))
        zeros = self._own("zeros", size, None, tensor.token)
        self.encode.append(f"memset({zeros.pointer}, 0, sizeof({zeros.type}) * {size});")
        return f"{inside} ? {plus(tensor.pointer, times(size, row))} : {zeros.pointer}"

    def _write(self, index: int, name: str) -> str:
        """The pointer to where an output goes if it is due at step `t`."""
        stage, graph = self.model.stages[index], self.model.graphs[index]
        node, timeline = graph.nodes[graph.outputs[name]], stage.writes[name]
        if name not in self.tensors:
            stem = f"{word(node.layer)}_{'rows' if timeline else 'result'}"
            self.tensors[name] = self._own(stem, node.size, timeline, node.format is None)
        tensor = self.tensors[name]
        self._keep(tensor, self.decodes(timeline))
        if timeline is None or self.decodes(timeline):
            return tensor.pointer
        row = "t" if timeline == stage.timeline else call("ernn_length", "t", node.clock.first, node.clock.period)
        return plus(tensor.pointer, times(node.size, row))

    def _add_stage(self, index: int) -> None:
        stage, graph = self.model.stages[index], self.model.graphs[index]
        name, decodes = f"stage_{len(self.stages) + 1}", self.decodes(stage.timeline)
        self.encode.append("")
        passed = [self._read(read, stage.timeline) for read in stage.reads.values()]
        passed += [self._write(index, output) for output in stage.writes]
        names = Names()
        inputs = {each: names.new("x") for each in stage.reads}
        outputs = {each: names.new("y") for each in stage.writes}
        step = write_step(graph, Wiring(inputs, outputs), self.constants, self.layers)
        parameters = [f"const {self.tensors[stage.reads[each].tensor].type} *{x}" for each, x in inputs.items()]
        parameters += [f"{self.tensors[each].type} *{y}" for each, y in outputs.items()]
        if step.members:
            passed.insert(0, f"&work->{name}" if decodes else f"&work->states.{name}")
            self.encode.append(f"reset_{name}({passed[0]});")
        advance = [f"{call(name, *passed, 'mark')};"]
        if decodes:
            self.decode += advance
        elif stage.timeline:
            self.encode += block(f"for (size_t t = 0; t < {self.length(stage.timeline)}; t++)", advance)
        else:
            self.encode += advance
        self.stages.append(StageCode(name, parameters, step, decodes))

    def _declare_tensors(self) -> Lines:
        """Name each tensor in the functions that use it. Returns the members of the work struct that hold them."""
        members, declarations = Lines(), dict[str, str]()
        for token, kind, arena in ((True, "int32_t", "tokens"), (False, "int16_t", "values")):
            offsets, size = share({each.pointer: each.life for each in self.owned if each.life and each.token == token})
            members += [f"{kind} {arena}[{size}];"] if size else []
            declarations |= {
                name: f"{kind} *const {name} = {plus(f'work->{arena}', at)};" for name, at in offsets.items()
            }
        for body in (self.encode, self.decode):
            used = identifiers(body)
            body[:0] = [line for name, line in declarations.items() if name in used]
        return members
