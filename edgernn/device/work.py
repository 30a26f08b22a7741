"""Counting the kinds of work in a model's C, without generating it. `estimate.py` puts a price on each kind."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edgernn.backends.c.fusion import Fusion, Sweep
from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS
from edgernn.backends.c.memory import Lifetime, find_homes, share
from edgernn.backends.c.products import is_sparse, kept_share
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.interpret import is_integer
from edgernn.ir.model import Model
from edgernn.passes.affine import fold_affine
from edgernn.passes.products import absorb_constants, separate_operands, split_gates
from edgernn.passes.rewrite import rebuild

Counts = defaultdict[str, float]

# Operators that cost about the same for each element. A float graph has no shifts, so none are counted.
_KINDS = {"sigmoid": "gate", "tanh": "gate", "mul": "mul", "mix": "mul", "shift": "", "linear": ""}
_KINDS |= {"softmax": "softmax", "rms_normalize": "normalize", "log_mel": "log_mel", "lookup": "move"}
_KINDS |= dict.fromkeys(("function", "div", "hypot"), "scalar") | dict.fromkeys(("concat", "gather", "input"), "move")
_KINDS |= dict.fromkeys(("matvec", "reduce_sum", "reduce_max"), "reduce")


def _counts() -> Counts:
    return defaultdict(float)


def _up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@dataclass
class Work:
    """Of one graph. `time` is for a step on which every clock fires, and `output_time` the part that only y needs."""

    time: Counts = field(default_factory=_counts)
    output_time: Counts = field(default_factory=_counts)
    flash: Counts = field(default_factory=_counts)
    stack: Counts = field(default_factory=_counts)
    state_bytes: int = 0


def thinned(weights: Array, sparsity: float) -> Array:
    """With that share of its blocks zeroed, evenly spread, as `train --sparsity` would leave it."""
    rows, columns = np.arange(len(weights))[:, None], np.arange(weights.shape[1])
    block = rows // SPARSE_ROWS * -(-weights.shape[1] // SPARSE_COLUMNS) + columns // SPARSE_COLUMNS
    return weights * (np.floor((block + 1) * sparsity) == np.floor(block * sparsity))


def as_if_quantized(model: Model, graph: Graph, bits: int, sparsity: float) -> Graph:
    """A float graph in the shape that quantization would give it. Its numbers mean nothing."""
    if is_integer(graph):
        return graph
    folded = fold_affine(split_gates(graph), {}, {port.name for port in model.outputs})[0]
    cells = {node.layer for node in graph.nodes if node.op == "state" and node["name"] == "h"}
    narrowed: dict[int, int] = {}

    def emit(new: Graph, _: int, node: Node) -> int:
        if node.op != "linear":
            return new.add(node)
        for part in node.inputs:
            if part not in narrowed:
                narrowed[part] = new.add(replace(new.nodes[part], op="narrow", inputs=(part,), attrs={"bits": bits}))
        weights = np.asarray(node["weights"])
        if sparsity and node.layer in cells:
            parts = np.split(weights, np.cumsum([new.nodes[part].size for part in node.inputs])[:-1], axis=1)
            weights = np.hstack([thinned(part, sparsity) for part in parts])
        return new.add(replace(node, inputs=tuple(narrowed[part] for part in node.inputs), attrs={"weights": weights}))

    return rebuild(separate_operands(absorb_constants(folded)), emit)


class _Counter:
    """`tile` has the instruction set's LANES, BLOCK, TILE_ROWS and TILE_COLUMNS at the model's precision."""

    def __init__(self, graph: Graph, tile: Mapping[str, int]) -> None:
        self.fusion, self.tile, self.work = Fusion(graph), tile, Work()
        self.nodes = self.fusion.graph.nodes

    def _products(self, sweep: Sweep, time: Counts) -> None:
        flash, tile, units = self.work.flash, self.tile, sweep.size
        calls: dict[object, list[Node]] = defaultdict(list)
        for index in sweep.nodes:
            if (node := self.nodes[index]).op == "linear":
                sparse = is_sparse(node["weights"], [self.nodes[part].size for part in node.inputs])
                calls[index if sparse else node.inputs].append(node)
        blocks, rest = divmod(units, tile["BLOCK"])
        buffers, shapes = 0, set()
        for key, gates in calls.items():
            parts = [self.nodes[part].size for part in gates[0].inputs]
            columns = sum(_up(part, tile["TILE_COLUMNS"]) for part in parts)
            rows = blocks * tile["BLOCK"] * len(gates) + _up(rest * len(gates), tile["TILE_ROWS"])
            kind, multiplies = "dense", rows * columns
            if isinstance(key, int):
                kind, rows = "sparse", _up(units, SPARSE_ROWS)
                multiplies = rows * sum(_up(part, SPARSE_COLUMNS) for part in parts)
                multiplies = round(multiplies * kept_share(gates[0]["weights"], parts))
            for counts in (time, flash):
                counts[f"{kind} multiplies"] += multiplies
                counts[f"{kind} rows"] += rows
            time[f"{kind} calls"] += blocks + bool(rest)
            time[f"{kind} columns"] += (blocks + bool(rest)) * columns
            flash[f"{kind} calls"] += 1
            flash[f"has {kind}"] = 1
            shapes.add((kind, columns))
            buffers += 2 * _up(len(gates) * min(units, tile["BLOCK"]), tile["TILE_ROWS"])
        operands = [self.nodes[part] for part in {part for gates in calls.values() for part in gates[0].inputs}]
        time["operands"] += sum(_up(node.size, tile["TILE_COLUMNS"]) for node in operands)
        time["operand tails"] += sum(node.size % max(tile["LANES"], tile["TILE_COLUMNS"]) > 0 for node in operands)
        flash["operands"] += len(operands)
        flash["shapes"] += len(shapes)
        flash["unrolled columns"] += sum(min(columns, 64) for _, columns in shapes)
        buffers += sum(_up(node.size, tile["TILE_COLUMNS"]) * (1 if node["bits"] <= 8 else 2) for node in operands)
        self.work.stack["buffers"] = max(self.work.stack["buffers"], buffers)
        self.work.stack["all buffers"] += buffers
        self.work.stack["calls"] = max(self.work.stack["calls"], len(calls))
        self.work.stack["has sparse"] = self.work.flash["has sparse"]

    def _operator(self, node: Node, sweep: Sweep, time: Counts) -> None:
        flash = self.work.flash
        if kind := _KINDS.get(node.op, "add" if sweep.fused else "move"):
            widest = max(node.size, *(self.nodes[source].size for source in node.inputs), 1)
            time[kind] += _up(node.size, self.tile["LANES"]) if sweep.fused else widest
            time[f"{kind} calls"] += kind in ("softmax", "normalize")
            flash[kind] += 1
            flash[f"has {kind}"] = 1
            self.work.stack[f"has {kind}"] = 1
        if node.op == "log_mel":
            self.work.stack["frame"] = flash["frame"] = self.nodes[node.inputs[0]].size
        elif "table" in node.attrs:
            table = np.asarray(node["table"])
            flash["table bytes"] += table.nbytes if node.format else table.size * (2 if node.op == "function" else 1)

    def count(self) -> Work:
        work = self.work
        for sweep in self.fusion.sweeps:
            time = _counts()
            for index in sweep.nodes:
                self._operator(self.nodes[index], sweep, time)
            if sweep.fused:
                self._products(sweep, time)
                time["units"] += _up(sweep.size, self.tile["LANES"])
                time["lane tails"] += sweep.size % self.tile["LANES"] > 0
                work.flash["lane tails"] += sweep.size % self.tile["LANES"] > 0
                work.flash["block tails"] += sweep.size > self.tile["BLOCK"] and sweep.size % self.tile["BLOCK"] > 0
            time["sweeps"] += 1
            work.flash["sweeps"] += 1
            for kind, amount in time.items():
                work.time[kind] += amount
                work.output_time[kind] += amount * sweep.output_only
        homes = find_homes(self.fusion)
        work.stack["scratch"] = 2 * share(homes.scratch)[1]
        for state, value in self.fusion.updates:
            work.time["move"] += self.nodes[state].size * (homes.states.get(self.fusion.views[value].root) != state)
        clocks = len({node.clock for node in self.nodes}) - 1
        work.state_bytes = 4 * clocks + sum(2 * node.size for node in self.nodes if node.op == "state")
        work.flash["table bytes"] += sum(2 * node.size for node in self.nodes if node.op == "const" and node.size > 1)
        return work


def count_work(graph: Graph, tile: Mapping[str, int]) -> Work:
    return _Counter(graph, tile).count()


def stored_bytes(model: Model, steps: int) -> int:
    """What the stages of a model that cannot stream keep for later ones."""
    ports = {port.name for port in model.outputs}
    lives: dict[str, Lifetime] = {}
    for position, (stage, graph) in enumerate(zip(model.stages, model.graphs, strict=True)):
        for read in stage.reads.values():
            if read.tensor in lives:
                lives[read.tensor] = lives[read.tensor]._replace(last=position)
        for name, timeline in stage.writes.items():
            if name not in ports:
                rows = int(timeline.length(steps)) if timeline else 1
                lives[name] = Lifetime(position, position, rows * graph.nodes[graph.outputs[name]].size)
    return 2 * share(lives)[1]
