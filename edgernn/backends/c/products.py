"""The matrix products of one fused loop: their operands, their kernel calls, and their weights as one stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgernn.backends.c.instruction_sets import InstructionSet
from edgernn.backends.c.layouts.rows import SPARSE_COLUMNS, SPARSE_ROWS, Rows, padded
from edgernn.ir.graph import Array, Graph, Node
from edgernn.ir.verify import largest_sums

# A block of a sparse matrix costs up to 1.6 times what it costs in a dense one, so sparse wins below this share.
_MOST_BLOCKS_KEPT = 0.6
_MOST_SPARSE_COLUMNS = 1 << 14  # so that 16 bits can address an operand in bytes, however it is padded


def _padded_parts(weights: Array, parts: Sequence[int], multiple: int) -> Array:
    return np.hstack([padded(part, multiple, axis=1) for part in np.split(weights, np.cumsum(parts)[:-1], axis=1)])


def kept_share(weights: Array, parts: list[int]) -> float:
    """The share of a matrix's blocks that are not zero. `parts` are the sizes of its inputs."""
    whole = padded(_padded_parts(weights, parts, SPARSE_COLUMNS), SPARSE_ROWS)
    blocks = whole.reshape(len(whole) // SPARSE_ROWS, SPARSE_ROWS, -1, SPARSE_COLUMNS)
    return float(blocks.any(axis=(1, 3)).mean())


def is_sparse(weights: Array, parts: list[int]) -> bool:
    return (
        SPARSE_COLUMNS <= weights.shape[1] <= _MOST_SPARSE_COLUMNS and kept_share(weights, parts) <= _MOST_BLOCKS_KEPT
    )


def operand_width(bits: int) -> int:
    """Which of an instruction set's two kinds of operand has these bits."""
    return 8 if bits <= 8 else 16


def as_stored(rows: Rows, parts: Sequence[int], sparse: bool, instruction_set: InstructionSet) -> Rows:
    """With the columns that the kernel reads, as ERNN_COLUMNS and ERNN_LAST_COLUMNS count them."""
    tile = instruction_set.constants[f"TILE_COLUMNS_{operand_width(rows.bits)}"]
    last = tile if sparse else instruction_set.constants.get("LAST_TILE_COLUMNS", tile)
    weights = _padded_parts(rows.weights, parts, tile)
    return replace(rows, weights=weights[:, : weights.shape[1] - -parts[-1] % tile + -parts[-1] % last])


def _ragged_last(graph: Graph, node: Node) -> Node:
    """Of two parts, the one that leaves half a group empty goes last, where a kernel can stop short."""
    sizes = [graph.nodes[source].size for source in node.inputs]
    if [size % 4 in (1, 2) for size in sizes] != [True, False]:
        return node
    return replace(
        node, inputs=node.inputs[::-1], attrs=node.attrs | {"weights": np.roll(node["weights"], -sizes[0], 1)}
    )


@dataclass
class Product:
    """Gates that one kernel call computes: `linear` nodes with the same operands and shift."""

    indices: list[int]
    gates: list[Node]
    parts: list[int]  # the size of each operand
    bits: int
    sparse: bool

    @property
    def operands(self) -> tuple[int, ...]:
        return self.gates[0].inputs

    @property
    def shift(self) -> int:
        return int(self.gates[0]["shift"])

    @property
    def width(self) -> int:
        return operand_width(self.bits)

    @cached_property
    def rows(self) -> Rows:
        """Gate after gate, with no padding."""
        weights, bias, multiplier = (
            np.concatenate([gate[attr] for gate in self.gates]) for attr in ("weights", "bias", "multiplier")
        )
        # A row that was pruned away is a constant. The same one from a small bias keeps the others' sums short.
        smaller = 4 * (bias.astype(np.int64) * multiplier >> 16)
        constant = ~weights.any(axis=1) & (multiplier < 1 << 14)
        bias[constant], multiplier[constant] = smaller[constant], 1 << 14
        sum_bits = int(largest_sums(weights, bias, self.bits).max()).bit_length() + 1
        return Rows(weights, bias, multiplier, self.bits, sum_bits, self.shift)

    def blocks(self, instruction_set: InstructionSet, wanted: int) -> Iterator[bytes]:
        """The weights of each call. Its rows take the gates in turn, for as many units at a time as there are lanes."""
        constants, units = instruction_set.constants, self.gates[0].size
        rows = as_stored(self.rows, self.parts, self.sparse, instruction_set)
        order = np.argsort(np.arange(len(rows)) % units // constants["LANES"], kind="stable")
        pack = instruction_set.pack_sparse if self.sparse else instruction_set.pack
        step = block_units(wanted, constants["BLOCK"]) * len(self.gates)
        return (pack(rows.take(order[at : at + step])) for at in range(0, len(rows), step))


def group_products(graph: Graph, indices: list[int]) -> list[Product]:
    """The products among these nodes, those with the most operands first."""
    groups: dict[object, Product] = {}
    for index in indices:
        if graph.nodes[index].op == "linear":
            node = _ragged_last(graph, graph.nodes[index])
            parts = [graph.nodes[source].size for source in node.inputs]
            sparse = is_sparse(node["weights"], parts)
            alone = Product([], [], parts, graph.nodes[node.inputs[0]]["bits"], sparse)
            # A sparse block is rows of one gate, so those gates cannot take turns.
            product = groups.setdefault(index if sparse else (node.inputs, node["shift"]), alone)
            product.indices.append(index)
            product.gates.append(node)
    return sorted(groups.values(), key=lambda product: -len(product.operands))


def wanted_block(products: list[Product]) -> int:
    """Units for each call: more where the stack that they take is little, beside the layer or in itself."""
    units = products[0].gates[0].size
    if units >= 64 or units <= 12 or sum(len(each.rows) for each in products) <= 32:
        return 32
    if units >= 32:
        return 16
    return 12 if units >= 20 and not any(each.sparse for each in products) else SPARSE_ROWS


def block_units(wanted: int, multiple: int) -> int:
    """As ERNN_BLOCK_OF, where ERNN_BLOCK is `multiple`."""
    return max(wanted // multiple, 1) * multiple


def weight_stream(products: list[Product], instruction_set: InstructionSet) -> Array:
    """Words in the order in which the loop reads them: block by block, and within a block product by product."""
    calls = zip(*(product.blocks(instruction_set, wanted_block(products)) for product in products), strict=True)
    return np.frombuffer(b"".join(packed for block in calls for packed in block), np.dtype("<u4"))
