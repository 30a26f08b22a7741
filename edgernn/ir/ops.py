"""The operators and their meaning on real numbers. `fixed.py` gives their meaning on integers.

Each takes its node, for the size and the attributes, and then its inputs as `[batch, size]` arrays.
Three more have no inputs: `input` (name), `const` (value) and `state` (name, initial, optional bounds).
"""

import math
from collections.abc import Callable

import numpy as np

from edgernn.ir.graph import Array, Node
from edgernn.ir.log_mel import log_mel_of

Meaning = Callable[..., Array]

SOURCES = frozenset({"input", "const", "state"})
# Element i of the result depends on element i of each input; an input of size 1 stands for every element.
ELEMENTWISE = frozenset(
    {"add", "sub", "mul", "div", "max", "min", "hypot", "greater", "select", "mix", "clip"}
    | {"sigmoid", "tanh", "function", "shift", "narrow"}
)

# What `function` can tabulate over its input's range. Prefer exact operators: a table has 256 straight pieces.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "log": lambda x: np.log(np.maximum(x, 1e-30)),
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
    "softplus": lambda x: np.logaddexp(x, 0),
}


def in_groups(x: Array, groups: int) -> Array:
    return x.reshape(len(x), groups, -1)


def table_rows(node: Node, tokens: Array) -> Array:
    """A token outside the table takes the nearest row, so a table of two rows tells zero from the rest."""
    return np.clip(tokens[:, 0], 0, len(node["table"]) - 1)


def matvec(node: Node, matrix: Array, vector: Array) -> Array:
    """The matrix is row-major: `[size, len(vector)]`, or `[len(vector), size]` if `transposed`."""
    if node["transposed"]:
        return np.einsum("bkr,bk->br", in_groups(matrix, vector.shape[1]), vector)
    return np.einsum("brk,bk->br", in_groups(matrix, node.size), vector)


def _linear(node: Node, *parts: Array) -> Array:
    """`weights` is `[size, columns]`, over the inputs side by side."""
    return (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)) @ node["weights"].T + node["bias"]


def _select(node: Node, flag: Array, a: Array, b: Array) -> Array:
    return np.where(flag != 0, a, b)


def _softmax(node: Node, x: Array, mask: Array | None = None) -> Array:
    """Within each of `groups` equal runs. Elements whose mask is zero get zero, even if all of them are."""
    grouped = in_groups(x if mask is None else np.where(mask != 0, x, -1e30), node["groups"])
    powers = np.exp(grouped - grouped.max(axis=2, keepdims=True))
    shares = (powers / powers.sum(axis=2, keepdims=True)).reshape(x.shape)
    return shares if mask is None else shares * (mask != 0)


def _copy(node: Node, x: Array) -> Array:
    """Onto a slower clock."""
    return x


def _concat(node: Node, *parts: Array) -> Array:
    return np.concatenate(parts, axis=1)


def _slice(node: Node, x: Array) -> Array:
    return x[:, node["start"] : node["start"] + node.size]


def _gather(node: Node, x: Array) -> Array:
    return x[:, node["indices"]]


# These only move elements, so they mean the same on integers.
MOVES: dict[str, Meaning] = {"copy": _copy, "concat": _concat, "slice": _slice, "gather": _gather}
REAL: dict[str, Meaning] = {
    **MOVES,
    "linear": _linear,
    "lookup": lambda node, token: node["table"][table_rows(node, token)],
    "matvec": matvec,
    "add": lambda node, a, b: a + b,
    "sub": lambda node, a, b: a - b,
    "mul": lambda node, a, b: a * b,
    "div": lambda node, a, b: a / b,
    "max": lambda node, a, b: np.maximum(a, b),
    "min": lambda node, a, b: np.minimum(a, b),
    "hypot": lambda node, a, b: np.hypot(a, b),
    "greater": lambda node, a, b: (a > b).astype(a.dtype),
    "select": _select,
    "mix": lambda node, share, a, b: b + share * (a - b),  # share must lie in [0, 1]
    "clip": lambda node, x: np.minimum(np.maximum(x, node["low"]), node["high"]),
    "sigmoid": lambda node, x: 0.5 * np.tanh(0.5 * x) + 0.5,
    "tanh": lambda node, x: np.tanh(x),
    "function": lambda node, x: FUNCTIONS[node["name"]](x),
    # A reduction has one result for each of `size` equal runs.
    "reduce_sum": lambda node, x: in_groups(x, node.size).sum(axis=2) * node["factor"],
    "reduce_max": lambda node, x: in_groups(x, node.size).max(axis=2),
    "softmax": _softmax,
    "rms_normalize": lambda node, x: x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + node["epsilon"]),
    "log_mel": lambda node, frame: log_mel_of(node).real(frame).astype(frame.dtype),
}
