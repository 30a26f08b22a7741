"""RNN, GRU and LSTM nodes. The equations are in `layers/recurrent.py`; this reorders weights and handles the axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.tensors import (
    Tensor,
    Traced,
    constant,
    ids_of,
    is_uniform,
    shapes_of,
    sources_in,
    spans_all,
    tensor_of,
    transposed,
)
from edgernn.importers.onnx.trace import Manner, Trace
from edgernn.importers.onnx.walk import Call, operator
from edgernn.ir.builder import Builder, Operand, Value
from edgernn.ir.graph import Array
from edgernn.layers import activations, recurrent
from edgernn.layers.recurrent import Activation, Cell
from edgernn.layers.sequences import unroll

# Takes the input, the initial states and the mask. Returns the states, of which the first is the output.
Step = Callable[[Value, list[Operand], Value | None], list[Value]]

# With the defaults of alpha and beta, where it has them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "sigmoid": (Builder.sigmoid, ()),
    "tanh": (Builder.tanh, ()),
    "relu": (activations.relu, ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "thresholdedrelu": (activations.thresholded_relu, (1.0,)),
    "elu": (activations.elu, (1.0,)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
    "affine": (lambda g, x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda g, x, alpha, beta: g.tanh(x * beta) * alpha, (1.0, 1.0)),
}
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_GATE_ORDER = {"RNN": [0], "GRU": [0, 1, 2], "LSTM": [0, 2, 3, 1]}  # ONNX has input, output, forget, candidate
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _activation(name: str, settings: tuple[Iterator[float], Iterator[float]]) -> Activation:
    if name.lower() not in _ACTIVATIONS:
        raise EdgernnError(f'its activation "{name}" is not supported')
    function, defaults = _ACTIVATIONS[name.lower()]
    values = [next(given, default) for given, default in zip(settings, defaults, strict=False)]
    return lambda g, x: function(g, x, *values)


def _clipped(function: Activation, limit: float | None) -> Activation:
    return function if limit is None else lambda g, x: function(g, g.clip(x, -limit, limit))


@dataclass(frozen=True)
class _Direction:
    """The weights of one direction, with gates along their first axis in the cells' order."""

    functions: list[Activation]
    kernel: Array
    recurrent: Array
    biases: Array  # [gate, for the input or the state, unit]
    peepholes: Array | None = None

    def step(self, g: Builder, op: str, clip: float | None, reset_after: bool) -> Step:
        bias, (gate, *others) = self.biases.sum(axis=1), self.functions
        if reset_after:
            bias[2] = self.biases[2, 0]
        candidate = _clipped(others[0] if others else gate, clip)
        cell = Cell(
            np.concatenate(self.kernel), np.concatenate(self.recurrent), bias.ravel(), _clipped(gate, clip), candidate
        )
        if op == "RNN":
            return lambda x, start, mask: [recurrent.rnn(g, x, cell, start[0], mask)]
        if op == "GRU":
            own_bias = self.biases[2, 1] if reset_after else None
            return lambda x, start, mask: [recurrent.gru(g, x, cell, own_bias, start[0], mask)]
        return lambda x, start, mask: [*recurrent.lstm(g, x, cell, start[0], start[1], mask, others[1], self.peepholes)]


def _over_time(t: Trace, step: Step, backwards: bool, x: Value, start: list[Operand], length: Value | None) -> Array:
    """The ids of the output at one step, and then of the final states."""
    assert x.timeline
    turn = t.g.reverse if backwards else lambda value: value
    valid = length and t.g.elementwise("greater", length, t.g.step_number(x.timeline))
    states = step(turn(x), start, valid and turn(valid))
    output = turn(states[0]) if valid is None else t.g.select(valid, turn(states[0]), 0)
    return np.concatenate([ids_of(value) for value in (output, *map(t.g.last, states))])


def _within_step(t: Trace, step: Step, backwards: bool, steps: Array, start: list[Any]) -> Array:
    """The ids of the output at every step, and then of the final states, for a model that takes a block in a call."""
    outputs = []
    with t.g.single_step():
        for place, ids in enumerate(steps[::-1] if backwards else steps):
            if place < 2 or t.manner is not Manner.SKETCH:
                start = step(t.g.vector(ids), start, None)
            outputs.append(start[0])
    return np.concatenate([ids_of(value) for value in (*(outputs[::-1] if backwards else outputs), *start)])


def _run(t: Trace, steps: list[Step], backwards: list[bool], x: Tensor, starts: list[Tensor], lengths: Any) -> Any:
    """`x` is `[steps, batch, inputs]`, and each start `[directions, batch, units]`."""
    x = x if x.time_on(0) and not t.time.counter else t.time.within_step(x, [0, 2])
    rows, batch, inputs = x.ids.shape
    directions, _, units = starts[0].ids.shape
    time = x.time_on(0)
    timeline = time.timeline if time else t.time.own_timeline(x, 0)
    if lengths is not None and spans_all(lengths, x, 0):
        lengths = None
    if lengths is not None and not timeline:
        raise EdgernnError("it has sequence lengths, but does not step along the model's time")
    if timeline:
        t.time.recurrent.add(timeline.axis)
    columns = [x.ids.swapaxes(0, 1), *(start.ids.swapaxes(0, 1) for start in starts)]
    columns += [] if lengths is None else [t.time.spread(tensor_of(lengths)).ids]
    columns = [part.reshape(len(part), -1) for part in columns]

    def one_sample(row: Array) -> Array:
        ids, *rest = np.split(row, np.cumsum([part.shape[1] for part in columns])[:-1])
        ids, length = ids.reshape(rows, inputs), None if lengths is None else t.g.vector(rest.pop())
        if timeline:
            same = is_uniform(ids, 0)
            value = t.g.vector(ids[0]) if same else unroll(t.g, t.g.vector(ids), rows, timeline)
            run = partial(_over_time, x=t.time.stepping(value, timeline), length=length)
        else:
            run = partial(_within_step, steps=ids)
        initial = [[t.g.operand(part.reshape(directions, units)[way]) for part in rest] for way in range(directions)]
        return np.concatenate([run(t, steps[way], backwards[way], start=initial[way]) for way in range(directions)])

    table = np.hstack([np.broadcast_to(part, (batch, part.shape[1])) for part in columns])
    results = t.rowwise(table, lambda distinct: np.stack([*map(one_sample, distinct)]))
    ids = results.reshape(batch, directions, -1, units).transpose(2, 1, 0, 3)
    outputs, finals = ids[: -len(starts)], ids[-len(starts) :]
    if timeline:
        return [Tensor(outputs, t.time.on(0, timeline)), *map(Tensor, finals)]
    across = x.time and t.time.on(2, x.time.timeline), x.time and t.time.on(1, x.time.timeline)
    return [Tensor(outputs, across[0]), *(Tensor(final, across[1]) for final in finals)]


def _start(t: Trace, given: Traced | None, layout: int, shape: tuple[int, int, int], x: Tensor) -> Tensor:
    if given is None:
        return tensor_of(np.zeros((shape[0], 1, shape[2]), np.float32))
    start = tensor_of(transposed(given, [1, 0, 2]) if layout else given)
    if shapes_of(start)[0].tolist() != list(shape):
        raise EdgernnError(f"its initial state is {shapes_of(start)[0].tolist()}, not {list(shape)}")
    if x.time and x.time.axis == 1 and not start.time and is_uniform(start.ids, 1):
        return Tensor(start.ids[:, :1])
    return start if start.time == x.time and start.time_on(1) else t.time.spread(start)


@operator("RNN", "GRU", "LSTM")
def cells(
    t: Trace,
    x: Traced,
    w: Traced,
    r: Traced,
    b: Traced | None = None,
    lengths: Traced | None = None,
    h0: Traced | None = None,
    c0: Traced | None = None,
    p: Traced | None = None,
    *,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
    call: Call,
) -> list[Tensor]:
    op, backwards = call.node.op, _BACKWARDS[direction]
    order, ways = _GATE_ORDER[op], len(backwards)
    if (op != "LSTM" and (input_forget or len(call.node.inputs) > 6)) or (op != "GRU" and linear_before_reset):
        raise EdgernnError("it has an input or an attribute of another kind of cell")
    kernel, state = constant(w, "weights"), constant(r, "weights")
    units, x = state.shape[-1], tensor_of(transposed(x, [1, 0, 2]) if layout else x)
    _, batch, inputs = shapes_of(x)[0].tolist()
    rows = len(order) * units
    if (kernel.shape, state.shape, hidden_size or units) != ((ways, rows, inputs), (ways, rows, units), units):
        raise EdgernnError(f"its weights {list(kernel.shape)} and {list(state.shape)} do not fit its size and input")
    bias = np.zeros((ways, 2 * rows)) if b is None else constant(b, "bias")
    by_gate = [
        kernel.reshape(ways, -1, units, inputs)[:, order],
        state.reshape(ways, -1, units, units)[:, order],
        bias.reshape(ways, 2, len(order), units).swapaxes(1, 2)[:, order],
        *([] if p is None else [constant(p, "peephole").reshape(ways, 3, units)[:, [0, 2, 1]]]),
    ]
    each = len(_DEFAULT_ACTIVATIONS[op])
    names, settings = activations or _DEFAULT_ACTIVATIONS[op] * ways, (iter(activation_alpha), iter(activation_beta))
    # An RNN's default has two, whatever the direction.
    if len(names) != each * ways and (op, len(names)) != ("RNN", 2):
        raise EdgernnError(f"it has {len(names)} activations, not {each * ways}")
    if input_forget:
        if {name.lower() for name in names[::each]} != {"sigmoid"}:
            raise EdgernnError("it couples gates that are not sigmoids")
        for part in by_gate:  # 1 - sigmoid(x) = sigmoid(-x)
            part[:, 1] = -part[:, 0]
    functions, steps = [_activation(name, settings) for name in names], []
    for way in range(ways):
        own = _Direction(functions[way * each :][:each], *(part[way] for part in by_gate))
        steps.append(own.step(t.g, op, clip, bool(linear_before_reset)))
    starts = [_start(t, given, layout, (ways, batch, units), x) for given in ((h0, c0) if op == "LSTM" else (h0,))]
    t.initial_sources.append({source for start in starts for source in np.unique(sources_in(start.ids)).tolist()})
    y, *finals = _run(t, steps, backwards, x, starts, lengths)
    return [transposed(y, [2, 0, 1, 3]), *(transposed(h, [1, 0, 2]) for h in finals)] if layout else [y, *finals]
