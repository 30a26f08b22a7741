"""Attention of one query over rows that lie side by side in a vector, as `whole`, `window` or `collect` leave them."""

from numpy.typing import ArrayLike

from edgernn.ir.builder import Builder, Value


def dot_scores(g: Builder, query: Value, keys: Value) -> Value:
    return g.matvec(keys, query)


def additive_scores(g: Builder, query: Value, keys: Value, weights: ArrayLike) -> Value:
    """`tanh(query + key) @ weights` for each key."""
    return g.matvec(g.tanh(keys + query), g.const(weights))


def attend(g: Builder, scores: Value, values: Value, mask: Value | None = None) -> tuple[Value, Value]:
    """Return the weighted sum of the rows, and the weights. A row whose mask is 0 has no weight."""
    shares = g.softmax(scores, mask=mask)
    return g.matvec(values, shares, transposed=True), shares
