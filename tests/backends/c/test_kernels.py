"""One tester for every instruction set: equal bits around each tile and at extremes, and no access past a buffer."""

from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import jinja2
import numpy as np
import pytest

from edgernn.backends.c.instruction_sets import INSTRUCTION_SETS, KERNELS
from edgernn.backends.c.layouts.rows import Rows
from edgernn.backends.c.loops import lane_operation
from edgernn.backends.c.products import as_stored, operand_width
from edgernn.backends.c.sources import tables
from edgernn.device.programs import ProgramFailed
from edgernn.ir.fixed import INTEGER
from edgernn.ir.graph import Format, Node
from edgernn.ir.verify import LARGEST_SUM, largest_sums
from tests.backends.c.cores import CORES, OTHER_BUILDS

HERE = Path(__file__).parent
EDGES = [-32768, -32767, -16385, -129, -1, 0, 1, 128, 16384, 32766, 32767]


def meaning(op, *inputs, **attrs):
    return INTEGER[op](Node(op, (), 0, attrs), *(np.asarray(x, np.int64)[None] for x in inputs))[0]


@dataclass
class ProductCase:
    rows: int
    parts: tuple
    width: int
    sparse: bool
    scaling: tuple
    arguments: tuple
    packed: bytes
    given: bytes
    expected: np.ndarray

    def __str__(self):
        return f"{self.rows} rows, parts {self.parts}, sparse={self.sparse}, {self.scaling}, {self.arguments}"


def product_case(instruction_set, rng, rows, parts, bits, sparse, extreme, full=False, shift_below=None):
    """With `full`, the biases take each row as far as the verifier lets a sum go."""
    width, columns = operand_width(bits), sum(parts)
    x = rng.integers(-32768, 32768, columns)
    weights = rng.integers(-127, 128, (rows, columns))
    if extreme:  # the first rows reach their bounds, of either sign
        x = rng.choice([-32768, 32767], columns)
        weights[:4] = (127 * np.sign(x) * np.array([[1], [-1], [-1], [1]]))[:rows]
    pieces = np.split(weights, np.cumsum(parts)[:-1], axis=1)
    for piece in pieces if sparse else ():
        piece *= np.kron(rng.random((rows, piece.shape[1])) < 0.4, np.ones((8, 4), int))[:rows, : piece.shape[1]]
        piece[8:16] = 0
    bias = rng.integers(-4 << bits + 4, 4 << bits + 4, rows).astype(np.int32)
    if full:
        signs = np.where(weights @ np.sign(x) < 0, -1, 1)
        bias = (signs * (LARGEST_SUM - largest_sums(weights, 0 * bias, bits))).astype(np.int32)
    multiplier = rng.choice([1, 32767, *rng.integers(1, 32768, 6)], rows).astype(np.int16)
    largest = int(largest_sums(weights, bias, bits).max())
    assert largest <= LARGEST_SUM
    shift = largest.bit_length() - (shift_below or int(rng.choice([16, 17, 20, 16, 17, 5])))
    narrowing = {"multiplier": 16384, "shift": 29 - bits + int(rng.integers(2)), "bits": bits}
    if rng.random() < 0.6:
        narrowing |= {"multiplier": int(rng.integers(16385, 32768)), "shift": 30 - bits}
    narrowed = meaning("narrow", x, **narrowing)
    expected = meaning("linear", narrowed, weights=weights, bias=bias, multiplier=multiplier, shift=shift)
    arguments = (bits, largest.bit_length() + 1, shift)
    stored = as_stored(Rows(weights.astype(np.int8), bias, multiplier, *arguments), parts, sparse, instruction_set)
    packed = (instruction_set.pack_sparse if sparse else instruction_set.pack)(stored)
    given = packed + x.astype("<i2").tobytes()
    return ProductCase(rows, parts, width, sparse, tuple(narrowing.values()), arguments, packed, given, expected)


def product_cases(instruction_set, rng):
    constants, cases = instruction_set.constants, []
    tile, block = constants["TILE_ROWS"], min(max(constants["BLOCK"], 8), 32)
    for bits, key in ((8, "TILE_COLUMNS_8"), (15, "TILE_COLUMNS_16")):
        across = max(constants[key], 4)
        rows = cycle([1, max(tile - 1, 2), tile, tile + 1, 3 * block, 2 * tile + 3, 4 * block])
        # The last two are too wide to unroll, and their sums need 24 bits and more.
        shapes = [(1,), (across - 1,), (across,), (across + 1, 2), (3, 16), (7, 33, 30), (498,), (5, 4104 // bits)]
        for parts, extreme in zip(shapes, [False, True, False, True, False, False, True, True], strict=True):
            cases.append(product_case(instruction_set, rng, next(rows), parts, bits, False, extreme))
        for count, parts, extreme in (
            (7, (3, 2), False),
            (block, (6, 64), True),
            (25, (41, 9), False),
            (20, (46,), False),
            (8, (1100,), False),
        ):
            cases.append(product_case(instruction_set, rng, count, parts, bits, True, extreme))
    for sparse in (False, True):
        cases.append(product_case(instruction_set, rng, 40, (6,), 15, sparse, True, full=True, shift_below=16))
    # Short sums that are shifted left take longer code, which moves where a sparse routine of dsp.h is entered.
    cases += [product_case(instruction_set, rng, 8, (60,), 8, True, False, shift_below=below) for below in (16, 22)]
    # Operands of other widths, and on each side of what Helium can hold in registers or reach with one offset.
    others = [(21, 12), (30, 6), (48, 15), (64, 15), (96, 8), (112, 8), (200, 8), (4400, 8), (2200, 10)]
    return cases + [product_case(instruction_set, rng, 5, (size,), bits, False, False) for size, bits in others]


@dataclass
class LaneCase:
    expression: str
    operands: str
    sizes: list
    given: bytes
    expected: np.ndarray

    def __str__(self):
        return self.expression


def lane_case(lanes, rng, op, count, reach=32768, **attrs):
    """With a `reach` below the full range, the operator is told that it cannot saturate."""
    edges = np.array(list(product(EDGES, repeat=count))).T
    sizes = [1, max(lanes - 1, 2), lanes, 2 * lanes + 1, edges.shape[1]]
    values = np.hstack([rng.integers(-32768, 32768, (count, sum(sizes[:-1]))), edges]) * reach // 32768
    if op in ("tanh", "sigmoid"):
        sizes, values = [32767, 32769], np.arange(-32768, 32768)[None]
    if op == "mix":
        values[0] &= 32767
    node = Node(op, (), 0, attrs, format=Format(0, -reach - 1, reach))
    calls = np.split(values.astype("<i2"), np.cumsum(sizes)[:-1], axis=1)
    given = b"".join(each.tobytes() for each in calls)
    return LaneCase(
        lane_operation(node, list("ABC"[:count])), "abc"[:count], sizes, given, meaning(op, *values, **attrs)
    )


def lane_cases(instruction_set, rng):
    def case(*arguments, **attrs):
        return lane_case(instruction_set.constants["LANES"], rng, *arguments, **attrs)

    return [
        *(case(op, 2) for op in ("add", "sub", "max", "min", "greater")),
        *(case(op, 2, 16000) for op in ("add", "sub")),
        *(case("mul", 2, shift=shift) for shift in (0, 1, 9, 14, 15, 16, 17, 30)),
        *(case("mul", 2, reach, shift=shift) for shift, reach in ((0, 180), (12, 11000), (15, 32766), (18, 32766))),
        *(case("shift", 1, bits=bits) for bits in (-15, -1, 1, 7, 15)),
        case("shift", 1, 4000, bits=-3),
        case("clip", 1, low=-5, high=20000),
        *(case(op, 3) for op in ("select", "mix")),
        *(case(op, 1) for op in ("tanh", "sigmoid")),
    ]


def test_every_instruction_set_is_tested():
    assert {core.kernel for core in CORES} == {each.name for each in INSTRUCTION_SETS}


@pytest.mark.parametrize("core", CORES + OTHER_BUILDS, ids=str)
def test_kernels_give_the_interpreters_bits_and_stay_within_their_buffers(core, tmp_path):
    rng = np.random.default_rng(0)
    products, lanes = product_cases(core.instruction_set, rng), lane_cases(core.instruction_set, rng)
    template = jinja2.Template((HERE / "kernel_tester.c.j2").read_text(), trim_blocks=True)
    (tmp_path / "main.c").write_text(template.render(kernel=core.kernel, products=products, lanes=lanes) + "\n")
    (tmp_path / "tables.h").write_text(tables())
    program = core.build(
        [tmp_path / "main.c"], tmp_path / "tester", *(f"-I{each}" for each in (KERNELS, HERE, tmp_path))
    )

    with pytest.raises(ProgramFailed):
        program.run(b"\1")
    found = np.frombuffer(program.run(b"".join([b"\0", *(case.given for case in products + lanes)])), "<i2")

    for case in products + lanes:
        own, found = np.split(found, [len(case.expected)])
        np.testing.assert_array_equal(own, case.expected, str(case))
    assert not found.size
