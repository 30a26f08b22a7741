"""The C of each operator that does not fuse: one call to a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgernn.backends.c.constants import Constants
from edgernn.backends.c.layouts.rows import padded
from edgernn.backends.c.text import Lines, block, call, plus, word
from edgernn.ir.graph import Array, Node
from edgernn.ir.log_mel import log_mel_of


@dataclass(frozen=True)
class Site:
    """A node with the C pointers to its result and its inputs."""

    node: Node
    result: str
    inputs: list[str]
    sizes: list[int]
    constants: Constants

    def constant(self, role: str, values: Array) -> str:
        return self.constants.add(f"{word(self.node.layer)}_{role}", values)

    def kernel(self, name: str, *arguments: object) -> Lines:
        """Kernels take the result and its size first."""
        return [f"{call(name, self.result, self.node.size, *arguments)};"]

    def strided(self) -> list[object]:
        """Each input with 1, or with 0 if its one element stands for all."""
        return [item for x, size in zip(self.inputs, self.sizes, strict=True) for item in (x, int(size > 1))]


def copy(to: str, source: str, size: int | str, token: bool = False) -> str:
    return f"{call('ernn_copy_tokens' if token else 'ernn_copy', to, size, source)};"


def _concat(site: Site) -> Lines:
    starts = np.cumsum([0, *site.sizes[:-1]]).tolist()
    parts = zip(starts, site.inputs, site.sizes, strict=True)
    return [copy(plus(site.result, start), x, size, site.node.format is None) for start, x, size in parts]


def _gather(site: Site) -> Lines:
    wide = site.sizes[0] > 32767
    indices = site.constant("indices", site.node["indices"].astype(np.int32 if wide else np.int16))
    element = f"({site.inputs[0]})[ernn_read{32 if wide else 16}({indices} + i)]"
    return block(f"for (size_t i = 0; i < {site.node.size}; i++)", [f"({site.result})[i] = {element};"])


def _lookup(site: Site) -> Lines:
    node, table = site.node, site.node["table"]
    if "multiplier" not in node.attrs:
        return site.kernel("ernn_lookup", site.constant("table", table), len(table), *site.inputs)
    words = site.constant("table", padded(table.ravel(), 4).view("<u4"))
    return site.kernel(
        "ernn_scaled_lookup", words, site.constant("multipliers", node["multiplier"]), len(table), *site.inputs
    )


def _matvec(site: Site) -> Lines:
    (matrix, vector), columns = site.inputs, site.sizes[1]
    strides = (1, site.node.size) if site.node["transposed"] else (columns, 1)
    return site.kernel("ernn_matvec", matrix, *strides, vector, columns, site.node["shift"])


def _softmax(site: Site) -> Lines:
    x, mask = (*site.inputs, "NULL")[:2]
    return site.kernel("ernn_softmax", x, mask, site.node.size // site.node["groups"], site.node["shift"])


def _log_mel(site: Site) -> Lines:
    mel = log_mel_of(site.node)
    site.constants.headers.add("log_mel.h")
    tables = (site.constant(role, getattr(mel, role).astype(np.int16)) for role in ("cosines", "edges", "slopes"))
    return block(
        "",
        [
            f"const ernn_log_mel_t mel = {{{mel.frame}, {mel.bands}, {', '.join(tables)}}};",
            f"ernn_complex_t spectrum[{mel.frame // 2}];",
            f"{call('ernn_log_mel', '&mel', *site.inputs, 'spectrum', site.result)};",
        ],
    )


OPERATORS: dict[str, Callable[[Site], Lines]] = {
    "input": lambda site: site.kernel("ernn_shorten", *site.inputs),
    "const": lambda site: site.kernel("ernn_copy_constant", site.constant("constant", site.node["value"])),
    "concat": _concat,
    "gather": _gather,
    "lookup": _lookup,
    "div": lambda site: site.kernel("ernn_div", *site.strided(), site.node["shift"]),
    "hypot": lambda site: site.kernel("ernn_hypot", *site.strided()),
    "function": lambda site: site.kernel("ernn_function", *site.inputs, site.constant("table", site.node["table"])),
    "matvec": _matvec,
    "reduce_sum": lambda site: site.kernel(
        "ernn_reduce_sum", *site.inputs, site.sizes[0] // site.node.size, site.node["multiplier"], site.node["shift"]
    ),
    "reduce_max": lambda site: site.kernel("ernn_reduce_max", *site.inputs, site.sizes[0] // site.node.size),
    "softmax": _softmax,
    "rms_normalize": lambda site: site.kernel(
        "ernn_rms_normalize", *site.inputs, site.node["gain"], f"UINT64_C({site.node['epsilon']})"
    ),
    "log_mel": _log_mel,
}
