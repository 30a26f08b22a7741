"""A number that tells one export from another, so that firmware can be matched with its folder."""

import hashlib

import numpy as np

from edgernn.backends.plan import Plan


def fingerprint(plan: Plan) -> int:
    """32 bits over what the C computes. It survives storing the graphs, and a new version of the kernels."""
    digest = hashlib.sha256(f"{plan.window} {plan.hop} {plan.max_steps}".encode())
    for graph in plan.model.graphs:
        for node in graph.nodes:
            digest.update(node.op.encode())
            numbers = [node[key] for key in sorted(node.attrs) if not isinstance(node[key], str | dict | None)]
            for values in (node.inputs, node.size, node.clock.first, node.clock.period, *numbers):
                digest.update(np.asarray(values, "<f8").tobytes())
    return int.from_bytes(digest.digest()[:4], "little")
