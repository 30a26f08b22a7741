"""Recurrent layers. LSTM, GRU and SimpleRNN are read as RNN around a cell, which is how Keras saves their weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, concatenate
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import Options, rule, weights_named
from edgernn.importers.keras.rules.activations import activate
from edgernn.importers.keras.tensor import Tensor
from edgernn.importers.keras.wiring import leaves
from edgernn.ir.builder import Value
from edgernn.ir.graph import Array
from edgernn.layers import pooling, recurrent

_CELL_WEIGHTS = weights_named("kernel", "recurrent_kernel", bias="use_bias")
_CELL_OPTIONS = ("units", "activation", "recurrent_activation", "use_bias", "unit_forget_bias", "reset_after")

# A cell's rule takes the input at each step, the initial states that are still unused, and the mask.
# It returns its output and then its states.
Starts = list[Value] | None


def _start(starts: Starts, units: int) -> Value | None:
    if starts is not None and (not starts or starts[0].size != units):
        raise EdgernnError(f"its initial state does not have {units} values for each state")
    return starts.pop(0) if starts else None


def _read_cell(
    call: Call, x: Value, gates: int, units: int, activations: tuple[Any, Any], biases: int = 1, cudnn: bool = False
) -> tuple[recurrent.Cell, Array]:
    """Return the cell, and the recurrent product's own bias. cuDNN stores each gate's matrix transposed."""
    kernel = call.weight("kernel", x.size, gates * units).T
    memory = call.weight("recurrent_kernel", units, gates * units).T
    if cudnn:
        kernel = np.vstack([gate.T.reshape(units, -1) for gate in np.split(kernel, gates)])
        memory = np.vstack([gate.T for gate in np.split(memory, gates)])
    bias = call.optional_weight(
        "bias", *([2, gates * units] if biases == 2 and not cudnn else [biases * gates * units])
    )
    rows = np.zeros((2, gates * units), np.float32)
    if bias is not None:
        rows[:biases] = bias.reshape(biases, -1)

    def function(name: Any) -> recurrent.Activation:
        return lambda g, value: activate(call, Tensor(call.scope, value, (value.size,)), name).value

    return recurrent.Cell(kernel, memory, rows.sum(axis=0), *map(function, activations)), rows[1]


@rule("SimpleRNNCell", weights=_CELL_WEIGHTS)
def simple_cell(
    call: Call,
    x: Value,
    starts: Starts,
    keep: Value | None,
    units: int,
    activation: Any = "tanh",
    use_bias: bool = True,
) -> list[Value]:
    cell, _ = _read_cell(call, x, 1, units, (None, activation))
    return [recurrent.rnn(call.g, x, cell, _start(starts, units), keep)] * 2


@rule("GRUCell", weights=_CELL_WEIGHTS)
def gru_cell(
    call: Call,
    x: Value,
    starts: Starts,
    keep: Value | None,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    reset_after: bool = False,  # files from before the option existed do not have it
    cudnn: bool = False,
) -> list[Value]:
    after = bool(reset_after or cudnn)
    cell, second_bias = _read_cell(call, x, 3, units, (recurrent_activation, activation), 1 + after, cudnn)
    candidate_bias = second_bias[2 * units :]
    cell.bias[2 * units :] -= candidate_bias
    return [recurrent.gru(call.g, x, cell, candidate_bias if after else None, _start(starts, units), keep)] * 2


@rule("LSTMCell", weights=_CELL_WEIGHTS)
def lstm_cell(
    call: Call,
    x: Value,
    starts: Starts,
    keep: Value | None,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "sigmoid",
    use_bias: bool = True,
    unit_forget_bias: bool = True,
    cudnn: bool = False,
) -> list[Value]:
    cell, _ = _read_cell(call, x, 4, units, (recurrent_activation, activation), 1 + cudnn, cudnn)
    h, c = recurrent.lstm(call.g, x, cell, _start(starts, units), _start(starts, units), keep)
    return [h, h, c]


@rule("StackedRNNCells", inner=lambda options: {"cells": options.pop("cells")})
def stacked_cells(call: Call, x: Value, starts: Starts, keep: Value | None) -> list[Value]:
    states = []
    for folder in call.layer.inner:
        x, *more = call.inner(folder, x, starts, keep)
        states += more
    return [x, *states]


def _own_cell(kind: str, options: Options, **more: Any) -> dict[str, Any]:
    config = {key: options.pop(key) for key in _CELL_OPTIONS if key in options}
    return {"cell": {"class_name": kind, "config": config | more}}


def _recurrent_layer(kind: str, inner: Callable[[Options], dict[str, Any]]) -> Callable[..., Any]:
    return rule(kind, inner=inner, only={"time_major": False, "constants": None, "num_constants": 0})


def _arguments(
    call: Call, inputs: Any, initial_state: Any, mask: Tensor | None
) -> tuple[Tensor, list[Any], Tensor | None]:
    """The sequence, the initial states, which Keras 2 saves as further inputs, and the mask that is obeyed."""
    x, *starts = leaves(inputs)
    starts = starts or [start for start in leaves(initial_state) if start is not None]
    return x, starts, mask if starts and call.release.initial_states_hide_masks else x.mask


@_recurrent_layer("RNN", lambda options: {"cell": options.pop("cell")})
@_recurrent_layer("SimpleRNN", partial(_own_cell, "SimpleRNNCell"))
@_recurrent_layer("GRU", partial(_own_cell, "GRUCell"))
@_recurrent_layer("LSTM", partial(_own_cell, "LSTMCell"))
@_recurrent_layer("CuDNNGRU", partial(_own_cell, "GRUCell", cudnn=True))
@_recurrent_layer("CuDNNLSTM", partial(_own_cell, "LSTMCell", cudnn=True))
def rnn(
    call: Call,
    inputs: Any,
    initial_state: Any = None,
    mask: Tensor | None = None,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    zero_output_for_mask: bool = False,
) -> list[Tensor]:
    g, (given, initial, obeyed) = call.g, _arguments(call, inputs, initial_state, mask)
    if given.rank != 2:
        raise EdgernnError(f"it needs steps of features, but its input has the shape {given.shape}")
    if stateful and initial:
        raise EdgernnError("it is stateful and is also given an initial state")
    if stateful:
        call.scope.stateful.add(g.current_layer)
    x = given.along(0)
    steps, keep = x.value, obeyed.along(0, x.timeline).value if obeyed else None
    if keep and keep.size != 1:
        raise EdgernnError("its mask has more than one value for each step")
    if go_backwards:
        steps, keep = g.reverse(steps), keep and g.reverse(keep)
    starts = [start.static().value if isinstance(start, Tensor) else g.const(start) for start in initial] or None
    y, *states = call.inner("cell", steps, starts, keep)
    if starts:
        raise EdgernnError("it is given more initial states than it has states")
    if keep and zero_output_for_mask:
        y = g.select(keep, y, 0)
    elif keep and initial and (unroll or not call.release.masked_start_shows_state):
        y = g.select(pooling.running_extreme(g, keep), y, 0)

    def last(value: Value) -> Tensor:
        return Tensor(call.scope, g.last(value), (value.size,))

    passed_on = given.mask if call.release.sequence_layers_pass_masks else None
    output = x.holding(y, (x.shape[0], y.size)).masked(passed_on) if return_sequences else last(y)
    return [output, *(map(last, states) if return_state else ())]


def _both_directions(options: Options) -> dict[str, Any]:
    forward = options.pop("layer")
    backward = {**forward, "config": {**forward["config"], "go_backwards": not forward["config"].get("go_backwards")}}
    return {"forward_layer": forward, "backward_layer": options.pop("backward_layer", None) or backward}


_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "concat": lambda a, b: concatenate([a, b], a.rank - 1),
    "sum": partial(combine, Value.__add__),
    "mul": partial(combine, Value.__mul__),
    "ave": partial(combine, lambda a, b: (a + b) / 2),
}


@rule("Bidirectional", inner=_both_directions, only={"constants": None, "num_constants": 0})
def bidirectional(
    call: Call, inputs: Any, initial_state: Any = None, mask: Tensor | None = None, merge_mode: str | None = "concat"
) -> list[Tensor]:
    given, starts, obeyed = _arguments(call, inputs, initial_state, mask)
    x, half = given.along(0).masked(given.mask), len(starts) // 2
    sequences = bool(call.layer.inner["forward_layer"].options.get("return_sequences"))
    zeroes = sequences and call.release.bidirectional_zeroes_masked_steps
    forward, *states = call.inner("forward_layer", x, starts[:half], mask=obeyed, zero_output_for_mask=zeroes)
    backward, *more = call.inner("backward_layer", x, starts[half:], mask=obeyed, zero_output_for_mask=zeroes)
    if sequences:
        backward = backward.holding(call.g.reverse(backward.value))
    outputs = [forward, backward] if merge_mode is None else [_MERGES[merge_mode](forward, backward)]
    return [*(y.masked(forward.mask) for y in outputs), *states, *more]
