"""Counting the kinds of work in a model's C, without generating it. `estimate.py` puts a price on each kind."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from edgernn.backends.c.fusion import Fusion, Sweep
from edgernn.backends.c.layouts.dsp import sparse_run
from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS
from edgernn.backends.c.memory import find_homes
from edgernn.backends.c.products import Product, block_units, group_products, kept_share, wanted_block
from edgernn.backends.lifetimes import Lifetime, share
from edgernn.ir.fixed import TABLE_INPUTS
from edgernn.ir.graph import Graph, Node
from edgernn.ir.model import Model

Counts = defaultdict[str, float]

# Operators that cost about the same for each element. A float graph has no shifts, so none are counted.
_KINDS = {"sigmoid": "gate", "tanh": "gate", "mul": "mul", "mix": "mul", "shift": "", "linear": ""}
_KINDS |= {"softmax": "softmax", "rms_normalize": "normalize", "log_mel": "log_mel", "lookup": "move"}
_KINDS |= dict.fromkeys(("function", "div", "hypot"), "scalar") | dict.fromkeys(("concat", "gather", "input"), "move")
_KINDS |= dict.fromkeys(("matvec", "reduce_sum", "reduce_max"), "reduce")

# Kernels unroll up to about this many columns, and the widest take this many at once.
_UNROLLED_COLUMNS, _VECTOR_COLUMNS = 64, 16
_OPERAND_BYTES = (1, 2, 4)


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


class _Counter:
    """`tile` has the instruction set's LANES, BLOCK, TILE_ROWS and TILE_COLUMNS at the model's precision."""

    def __init__(self, graph: Graph, tile: Mapping[str, int]) -> None:
        self.fusion, self.tile, self.work = Fusion(graph), tile, Work()
        self.nodes, self.routines = self.fusion.graph.nodes, set[tuple[bool, int, int]]()

    def _product(self, product: Product, block: int, time: Counts) -> None:
        flash, tile, gates, units = self.work.flash, self.tile, len(product.gates), product.gates[0].size
        blocks, rest = divmod(units, block)
        columns = sum(_up(part, tile["TILE_COLUMNS"]) for part in product.parts[:-1])
        columns += _up(product.parts[-1], tile.get("LAST_TILE_COLUMNS", tile["TILE_COLUMNS"]))
        if product.sparse:
            kind, rows = "sparse", _up(units, SPARSE_ROWS)
            share_kept = kept_share(product.gates[0]["weights"], product.parts)
            multiplies = rows * sum(_up(part, SPARSE_COLUMNS) for part in product.parts) * share_kept
        else:
            kind, rows = "dense", blocks * block * gates + _up(rest * gates, tile["TILE_ROWS"])
            multiplies = rows * columns
            time["vector multiplies"] += rows * _up(columns, _VECTOR_COLUMNS)
            time["streamed multiplies"] += rows * max(columns - _UNROLLED_COLUMNS, 0)
            time["wide rows"] += rows * (columns > _UNROLLED_COLUMNS)
            flash["columns"] += min(columns, 2 * _UNROLLED_COLUMNS)
        unrolled = 4 * sparse_run(columns) if product.sparse else columns
        if (routine := (product.sparse, unrolled, product.shift)) not in self.routines:
            self.routines.add(routine)
            stretch = -(-unrolled // 4) // -(-unrolled // _UNROLLED_COLUMNS)
            flash[f"{kind} routines"] += 1
            flash["unrolled sparse columns" if product.sparse else "unrolled columns"] += 4 * stretch + unrolled % (
                4 * stretch
            )
        for counts in (time, flash):
            counts[f"{kind} multiplies"] += multiplies
            counts[f"{kind} rows"] += rows
        time[f"{kind} calls"] += blocks + bool(rest)
        time[f"{kind} columns"] += (blocks + bool(rest)) * columns
        time[f"{kind} products"] += 1
        flash[f"{kind} calls"] += 1
        flash[f"has {kind}"] = self.work.stack[f"has {kind}"] = 1

    def _products(self, products: list[Product], time: Counts, scratch: int) -> None:
        flash, stack, tile, units = self.work.flash, self.work.stack, self.tile, products[0].gates[0].size
        block = block_units(wanted_block(products), tile["BLOCK"])
        for product in products:
            self._product(product, block, time)
        sizes = [self.nodes[part].size for part in {part for product in products for part in product.operands}]
        columns = sum(_up(size, tile["TILE_COLUMNS"]) for size in sizes)
        time["operands"] += columns
        time["operand parts"] += len(sizes)
        time["operand tails"] += sum(size % tile["LANES"] for size in sizes)
        flash["operand parts"] += len(sizes)
        flash["operand tails"] += sum(size % max(tile["LANES"], 4) > 0 for size in sizes)
        flash["block loops"] += units > block
        flash["block tails"] += units > block and units % block > 0
        results = sum(2 * _up(len(product.gates) * min(units, block), tile["TILE_ROWS"]) for product in products)
        # Loops share their stack, and each instruction set has its own width for an operand.
        needs = {f"buffers at {width}": scratch + results + width * columns for width in _OPERAND_BYTES}
        for kind, amount in {**needs, "calls": len(products), "block loops": units > block}.items():
            stack[kind] = max(stack[kind], amount)
        stack["all buffers"] += results + columns

    def _lane_loop(self, sweep: Sweep, time: Counts) -> None:
        """A loop costs more than a single pass, and more again if it is ragged: if its last pass is not full."""
        flash, stack, lanes = self.work.flash, self.work.stack, self.tile["LANES"]
        operators = [op for index in sweep.nodes if (op := self.nodes[index].op) != "shift"]
        tail, loops = sweep.size % lanes > 0, sweep.size > lanes
        time["units"] += _up(sweep.size, lanes)
        time["ragged values"] += _up(sweep.size, lanes) * len(operators) * (tail and loops)
        time["ragged units"] += _up(sweep.size, lanes) * (tail and loops)
        for counts in (time, flash):
            counts["lane tails"] += tail
            counts["loops"] += loops
            counts["looped operators"] += len(operators) * loops
            counts["ragged operators"] += len(operators) * (tail and loops)
        held = {"looped operators": len(operators) * loops, "ragged operators": len(operators) * (tail and loops)}
        for kind, amount in {**held, "ragged mix": tail and loops and "mix" in operators}.items():
            stack[kind] = max(stack[kind], amount)

    def _operator(self, node: Node, sweep: Sweep, time: Counts) -> None:
        flash = self.work.flash
        if kind := _KINDS.get(node.op, "add" if sweep.fused else "move"):
            widest = max(node.size, *(self.nodes[source].size for source in node.inputs), 1)
            time[kind] += _up(node.size, self.tile["LANES"]) if sweep.fused else widest
            time[f"{kind} calls"] += kind in ("softmax", "normalize")
            flash[kind] += 1
            flash["operators with tails"] += sweep.fused and sweep.size % max(self.tile["LANES"], 2) > 0
            time["operators with tails"] += sweep.fused and sweep.size % self.tile["LANES"] > 0
            flash[f"has {kind}"] = 1
            self.work.stack[f"has {kind}"] = 1
        if node.op == "log_mel":
            self.work.stack["frame"] = flash["frame"] = self.nodes[node.inputs[0]].size
        elif node.op == "lookup" and not node.format:  # its width depends on the precision
            flash["embedding values"] += node["table"].size
        elif node.op == "lookup":
            flash["table bytes"] += node["table"].nbytes + 2 * np.size(node.attrs.get("multiplier", ()))
        elif node.op == "function":
            flash["table bytes"] += 2 * len(TABLE_INPUTS)

    def count(self) -> Work:
        work, homes = self.work, find_homes(self.fusion)
        work.stack["scratch"] = scratch = 2 * share(homes.scratch)[1]
        work.stack.update({f"buffers at {width}": scratch for width in _OPERAND_BYTES})
        # Until its first use, the compiler lends the scratch memory to others.
        scratch_from = min((life.first for life in homes.scratch.values()), default=0)
        for position, sweep in enumerate(self.fusion.sweeps):
            time = _counts()
            for index in sweep.nodes:
                self._operator(self.nodes[index], sweep, time)
            if sweep.fused:
                if products := group_products(self.fusion.graph, sweep.nodes):
                    self._products(products, time, scratch * (position >= scratch_from))
                self._lane_loop(sweep, time)
            time["sweeps"] += 1
            work.flash["sweeps"] += 1
            for kind, amount in time.items():
                work.time[kind] += amount
                work.output_time[kind] += amount * sweep.output_only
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
