"""Attention over a sequence. The query steps; the keys and values lie side by side in a vector."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, project
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import Options, rule
from edgernn.importers.keras.tensor import Tensor, checked
from edgernn.ir.builder import Value
from edgernn.layers import attention, sequences


@dataclass(frozen=True)
class _Memory:
    """The steps that a query attends to."""

    query: Tensor
    source: Tensor  # any sequence with those steps
    rows: int
    gather: Callable[[Value], Value]
    present: Value | None  # which rows hold a step that the query may see, where not all do

    @classmethod
    def of(cls, call: Call, query: Tensor, values: Tensor, causal: bool, scores_wanted: bool) -> "_Memory":
        g, scope = call.g, call.scope
        if values.rank != 2 or query.rank not in (1, 2):
            raise EdgernnError(f"it attends from the shape {query.shape} to {values.shape}, and not over one sequence")
        query = query.static() if query.shape[0] == 1 or query.rank == 1 else query.along(0)
        source = values.along(0)
        source = source.sized() if source.shape[0] or scores_wanted else source
        timeline = source.timeline
        if timeline is None:
            raise EdgernnError("its values are not a sequence")
        rows = source.shape[0] or int(timeline.length(scope.longest()))
        checked([rows, source.shape[1]])
        scope.bounded_axes.add(timeline.axis)
        scope.collecting.add(g.current_layer)
        sliding = causal and query.timeline == timeline and not scores_wanted

        def gather(x: Value) -> Value:
            if sliding:
                return g.window(x, rows)
            waits = scope.findings.cannot_stream or causal or query.timeline
            return g.whole(x, rows) if waits else sequences.collect(g, x, rows)

        present = None
        if values.mask:
            present = gather(values.mask.along(0, timeline).value)
        elif sliding or source.shape[0] is None:
            present = gather(sequences.ones_along(g, source.value))
        if causal and not sliding:
            now = g.step_number(query.timeline) if query.timeline else g.const(0)
            past = g.elementwise("greater", now + 1, list(range(rows)))
            present = g.elementwise("min", past, present) if present else past
        return cls(query, source, rows, gather, present)

    def steps_of(self, x: Tensor) -> Value:
        return x.along(0, self.source.timeline).value

    def result(self, value: Value, *shape: int) -> Tensor:
        return self.query.holding(value, (*self.query.shape[:-1], *shape))


def _attend(
    call: Call,
    inputs: list[Tensor],
    score: Callable[[Value, Value], Value],
    causal: bool,
    scores_wanted: bool,
) -> list[Tensor]:
    query, values, keys = inputs if len(inputs) == 3 else (*inputs, inputs[1])
    if query.shape[-1] != keys.shape[-1]:
        raise EdgernnError(f"its queries have {query.shape[-1]} values and its keys {keys.shape[-1]}")
    if query.rank != values.rank:
        raise EdgernnError("its inputs have different ranks, so it would mix the samples of a batch")
    memory = _Memory.of(call, query, values, causal, scores_wanted)
    rows = memory.gather(memory.steps_of(values))
    scores = score(memory.query.value, rows if keys is values else memory.gather(memory.steps_of(keys)))
    context, shares = attention.attend(call.g, scores, rows, memory.present)
    y = memory.result(context, context.size)
    if query.mask:
        y = combine(lambda flag, kept: call.g.select(flag, kept, 0), query.mask.expanded(1), y)
    return [y.masked(query.mask), *([memory.result(shares, shares.size)] if scores_wanted else [])]


def _dot_weights(options: Options) -> list[str]:
    return ["scale"] * bool(options.get("use_scale")) + ["score_weight"] * (options.get("score_mode") == "concat")


@rule("Attention", weights=_dot_weights)
def dot_attention(
    call: Call,
    inputs: list[Tensor],
    use_scale: bool = False,
    score_mode: str = "dot",
    causal: bool = False,
    use_causal_mask: bool = False,
    return_attention_scores: bool = False,
) -> list[Tensor]:
    g, scale = call.g, call.optional_weight("scale")

    def scaled(x: Value) -> Value:
        return x if scale is None else x * scale

    def concat(query: Value, keys: Value) -> Value:
        return attention.additive_scores(g, scaled(query), scaled(keys), [call.weight("score_weight")] * query.size)

    score = {"dot": lambda query, keys: attention.dot_scores(g, scaled(query), keys), "concat": concat}[score_mode]
    return _attend(call, inputs, score, causal or use_causal_mask, return_attention_scores)


@rule(
    "AdditiveAttention",
    weights=lambda options: ["scale"] * bool(options.get("use_scale", True)),
    only={"score_mode": "dot"},
)
def additive_attention(
    call: Call,
    inputs: list[Tensor],
    use_scale: bool = True,
    causal: bool = False,
    use_causal_mask: bool = False,
    return_attention_scores: bool = False,
) -> list[Tensor]:
    def score(query: Value, keys: Value) -> Value:
        return attention.additive_scores(
            call.g, query, keys, call.weight("scale", query.size) if use_scale else [1] * query.size
        )

    return _attend(call, inputs, score, causal or use_causal_mask, return_attention_scores)


def _projections(options: Options) -> list[str]:
    names = ("kernel", "bias") if options.get("use_bias", True) else ("kernel",)
    return [f"{part}_dense/{name}" for part in ("query", "key", "value", "output") for name in names]


@rule(
    "MultiHeadAttention",
    weights=_projections,
    only={
        "use_gate": False,
        "sliding_window": None,
        "attention_mask": None,
        "attention_axes": [1],
        "flash_attention": False,
    },
)
def multi_head_attention(
    call: Call,
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    *,
    num_heads: int,
    key_dim: int,
    value_dim: int | None = None,
    use_bias: bool = True,
    output_shape: Any = None,
    query_shape: Any = None,
    key_shape: Any = None,
    value_shape: Any = None,
    query_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    use_causal_mask: bool = False,
    return_attention_scores: bool = False,
) -> list[Tensor]:
    g, key, value_dim = call.g, key or value, value_dim or key_dim
    # It began to look at masks in 2.10.
    if call.release.number >= (2, 10) and any((query.mask, value.mask, key.mask, query_mask, key_mask, value_mask)):
        raise EdgernnError("it has a mask, and what it yields for masked steps differs between releases of Keras")
    if query.rank != 2:
        raise EdgernnError(f"its query has the shape {query.shape}, and is not a sequence")
    memory = _Memory.of(call, query, value.masked(None), use_causal_mask, return_attention_scores)

    def heads(part: str, x: Value, size: int, gain: float = 1) -> list[Value]:
        kernel = call.weight(f"{part}_dense/kernel", x.size, num_heads, size).reshape(x.size, -1)
        bias = call.optional_weight(f"{part}_dense/bias", num_heads, size)
        return g.split(g.linear(kernel.T * gain, x, None if bias is None else bias * gain), num_heads)

    queries = heads("query", memory.query.value, key_dim, 1 / math.sqrt(key_dim))
    keys, values = heads("key", memory.steps_of(key), key_dim), heads("value", memory.steps_of(value), value_dim)
    attended = [
        attention.attend(g, attention.dot_scores(g, q, memory.gather(k)), memory.gather(v), memory.present)
        for q, k, v in zip(queries, keys, values, strict=True)
    ]
    contexts, shares = (g.concat(*parts) for parts in zip(*attended, strict=True))
    shape = checked([output_shape] if isinstance(output_shape, int) else output_shape or query.shape[-1:])
    kernel = call.weight("output_dense/kernel", num_heads, value_dim, *shape).reshape(contexts.size, -1)
    y = project(memory.result(contexts, contexts.size), kernel, call.optional_weight("output_dense/bias", *shape))
    scores = [memory.result(shares, num_heads, memory.rows).moved(1, 0)] if return_attention_scores else []
    return [memory.result(y.value, *shape), *scores]
