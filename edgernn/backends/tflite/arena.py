"""The arena that TensorFlow Lite Micro needs for a subgraph.

It is computed, not measured at export, so that an export is the same on every computer and covers 32-bit targets. The
steps are those of `tflite::MicroAllocator`. The sizes were measured on x86-64 and on a Cortex-M4, and are the larger
of the reference kernels' and CMSIS-NN's. `arena_used_bytes()` can be less: planning needs room of its own.
"""

from typing import NamedTuple

from edgernn.backends.lifetimes import Lifetime, share
from edgernn.backends.tflite.flatbuffer import ALIGNMENT
from edgernn.backends.tflite.subgraph import Operator, Subgraph, Tensor


class _Sizes(NamedTuple):
    allocator: int
    tensor: int
    operator: int
    port: int  # an input or output, which gets a whole TfLiteTensor
    planned_tensor: int  # while the plan is made


_SIZES = {32: _Sizes(160, 12, 32, 56, 24), 64: _Sizes(288, 24, 64, 104, 32)}
_PLANNED_BUFFER = 40
# What an operator keeps: its parsed options and its kernel's own data.
_KEPT = {
    "ADD": 64,
    "BATCH_MATMUL": 176,
    "CAST": 0,
    "CONCATENATION": 48,
    "DIV": 80,
    "FULLY_CONNECTED": 96,
    "GATHER": 32,
    "LOGISTIC": 32,
    "MAXIMUM": 0,
    "MAX_POOL_2D": 96,
    "MINIMUM": 0,
    "MUL": 56,
    "QUANTIZE": 40,
    "RESHAPE": 48,
    "SLICE": 0,
    "SOFTMAX": 2176,
    "SPLIT_V": 16,
    "SUB": 72,
    "TANH": 16,
}


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _scaled_rows(operator: Operator) -> int:
    return sum(len(tensor.row_scales) for tensor in operator.inputs[1:2] if tensor.row_scales is not None)


def _kept(operator: Operator) -> int:
    # Each row with a scale of its own has a multiplier and a shift, and with Helium a sum of its weights.
    size = _KEPT[operator.code] + 3 * _aligned(4 * _scaled_rows(operator))
    if operator.code == "BATCH_MATMUL":
        size += sum(_aligned(tensor.bytes) for tensor in operator.inputs)  # for transposing them
    return size


def _planned_bytes(subgraph: Subgraph) -> int:
    lives: dict[Tensor, list[int]] = {tensor: [0, 0] for tensor in subgraph.inputs}
    for time, operator in enumerate(subgraph.operators, 1):
        for tensor in (*operator.inputs, *operator.outputs):
            if tensor.data is None:
                lives.setdefault(tensor, [time, time])[1] = time
    for tensor in subgraph.outputs:
        lives[tensor][1] = len(subgraph.operators)
    buffers = [tensor for tensor in reversed(subgraph.tensors) if tensor in lives]
    return share({each: Lifetime(lives[each][0], lives[each][1], _aligned(each.bytes)) for each in buffers})[1]


def arena_bytes(subgraph: Subgraph) -> dict[int, int]:
    """By the width of a pointer in bits."""
    tensors, operators, planned = subgraph.tensors, subgraph.operators, _planned_bytes(subgraph)
    buffers, ports = sum(tensor.data is None for tensor in tensors), len(subgraph.inputs + subgraph.outputs)
    needs = {}
    for bits, sizes in _SIZES.items():
        kept = sizes.allocator + len(tensors) * sizes.tensor + sum(sizes.operator + _kept(each) for each in operators)
        preparing = 8 * sizes.port + 8 * max(map(_scaled_rows, operators))
        planning = 3 * sizes.port + len(tensors) * sizes.planned_tensor + buffers * _PLANNED_BUFFER
        need = kept + max(preparing, planning, planned + ports * sizes.port)
        needs[bits] = _aligned(need + need // 16)
    return needs
