"""The two NumPy interpreters: float, which proves an import, and integer, which defines the C's result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgernn.ir.fixed import INTEGER
from edgernn.ir.graph import Array, Graph
from edgernn.ir.model import Model, Port
from edgernn.ir.ops import REAL
from edgernn.ir.schedule import Step, Tensor, run_stages

# By port name, one array for each sequence: `[steps, size]`, or `[size]` if the port has no timeline.
Sequences = Mapping[str, Sequence[Array]]
# Sees every node's value after a step (None where its clock did not fire) and which of the batch have not ended.
Observer = Callable[[list[Array | None], Array], None]

_BATCH_SEQUENCES = 256
_BATCH_STEPS = 1 << 16


class Interpreter:
    """Steps one graph over a batch. Calling it is a `schedule.Step`."""

    def __init__(self, graph: Graph, observer: Observer | None = None) -> None:
        self.graph, self.observer = graph, observer
        integer = graph.is_integer
        self.meanings = INTEGER if integer else REAL
        self.dtype: type = np.int64 if integer else np.float32
        self.nodes = [
            replace(node, attrs={**node.attrs, "weights": node["weights"].astype(np.float64)})
            if integer and node.op == "linear"
            else node
            for node in graph.nodes
        ]
        self.clocks = list(dict.fromkeys(node.clock for node in graph.nodes))
        self.clock_of = [self.clocks.index(node.clock) for node in graph.nodes]
        self.reset()

    def reset(self) -> None:
        self.time = 0
        self.held: dict[int, Array] = {}

    def __call__(self, inputs: Mapping[str, Array], alive: Array) -> dict[str, Array]:
        if not self.time:
            self.held = {
                index: np.broadcast_to(node[key].astype(self.dtype), (len(alive), node.size))
                for index, node in enumerate(self.nodes)
                if (key := {"const": "value", "state": "initial"}.get(node.op))
            }
        fired = [clock.fires(self.time) for clock in self.clocks]
        values: list[Array | None] = []
        # Sequences that have ended run on over padding, where they may overflow to no effect.
        with np.errstate(all="ignore"):
            for index, node in enumerate(self.nodes):
                if not fired[self.clock_of[index]]:
                    values.append(None)
                elif node.inputs:
                    values.append(self.meanings[node.op](node, *[values[source] for source in node.inputs]))
                else:
                    values.append(inputs[node["name"]] if node.op == "input" else self.held[index])
        if self.observer:
            self.observer(values, alive)
        for state, update in self.graph.updates.items():
            if values[state] is not None and (value := values[update]) is not None:
                self.held[state] = value
        self.time += 1
        return {name: value for name, index in self.graph.outputs.items() if (value := values[index]) is not None}


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Group sequences of like length, so that little work goes into padding."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        count = int(np.clip(_BATCH_STEPS // lengths[order[start]], 1, _BATCH_SEQUENCES))
        yield order[start : start + count]
        start += count


def _stack(sequences: list[Array], dtype: type) -> Tensor:
    lengths = np.array([len(sequence) for sequence in sequences])
    values: Array = np.zeros((len(sequences), lengths.max(), sequences[0].shape[1]), dtype)
    for row, sequence in zip(values, sequences, strict=True):
        row[: len(sequence)] = sequence
    return Tensor(values, lengths)


def to_integers(ports: Sequence[Port], sequences: Sequences) -> dict[str, list[Array]]:
    return {port.name: list(map(port.to_integers, sequences[port.name])) for port in ports}


def to_real(ports: Sequence[Port], sequences: Sequences) -> dict[str, list[Array]]:
    return {port.name: list(map(port.to_real, sequences[port.name])) for port in ports}


def run_raw(
    model: Model, inputs: Sequences, fresh_steps: Callable[[], list[Step]] | None = None
) -> dict[str, list[Array]]:
    """Run each sequence from a fresh state, in the graphs' own numbers: integers for an integer model."""
    integer = model.is_integer
    timed = [inputs[port.name] for port in model.inputs if port.timeline]
    count = len(inputs[model.inputs[0].name])
    results: dict[str, dict[int, Array]] = {port.name: {} for port in model.outputs}
    for batch in _batches([max((len(each[index]) for each in timed), default=1) for index in range(count)]):
        tensors, axes = {}, {}
        for port in model.inputs:
            chosen = [inputs[port.name][index] for index in batch]
            dtype = np.int64 if integer or port.kind == "token" else np.float32
            tensors[port.name] = _stack(chosen, dtype) if port.timeline else Tensor(np.array(chosen, dtype))
            if port.timeline:
                axes[port.timeline.axis] = tensors[port.name].lengths
        steps = fresh_steps() if fresh_steps else [Interpreter(graph) for graph in model.graphs]
        tensors = run_stages(model.stages, steps, tensors, axes)
        for port in model.outputs:
            tensor = tensors[port.name]
            for row, index in enumerate(batch):
                values = tensor.values[row]
                results[port.name][index] = values[: tensor.lengths[row]] if port.timeline else values
    return {name: [found[index] for index in range(count)] for name, found in results.items()}


def run(model: Model, inputs: Sequences, observers: Sequence[Observer] | None = None) -> dict[str, list[Array]]:
    """Run each sequence from a fresh state, in the source model's units. There is one observer for each graph."""
    watching: Sequence[Observer | None] = observers or [None] * len(model.graphs)

    def fresh_steps() -> list[Step]:
        return [Interpreter(graph, observer) for graph, observer in zip(model.graphs, watching, strict=True)]

    if not model.is_integer:
        return run_raw(model, inputs, fresh_steps)
    return to_real(model.outputs, run_raw(model, to_integers(model.inputs, inputs), fresh_steps))
