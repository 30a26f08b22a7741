"""Dense, Embedding, masks, TimeDistributed, and the layers that act only in training."""

from functools import partial
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.keras.algebra import combine, fold, project
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import rule, weights_named
from edgernn.importers.keras.rules.activations import activate
from edgernn.importers.keras.tensor import Tensor, checked
from edgernn.ir.graph import Array
from edgernn.layers import masks


@rule("Dense", weights=weights_named("kernel", bias="use_bias"), keeps_mask=True)
def dense(call: Call, x: Tensor, units: int, activation: Any = None, use_bias: bool = True) -> Tensor:
    kernel = call.weight("kernel", x.shape[-1], units)
    return activate(call, project(x, kernel, call.optional_weight("bias", units)), activation)


@rule("Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout", keeps_mask=True)
def dropout(call: Call, x: Tensor, rate: float, noise_shape: Any = None) -> Tensor:
    return x


@rule("GaussianNoise", keeps_mask=True)
def noise(call: Call, x: Tensor, stddev: float) -> Tensor:
    return x


@rule("ActivityRegularization", keeps_mask=True)
def penalty(call: Call, x: Tensor, l1: float = 0, l2: float = 0) -> Tensor:
    return x


@rule("Identity")
def identity_layer(call: Call, x: Tensor) -> Tensor:
    return x.masked(x.mask if call.release.is_keras_3 else None)


@rule("ops.ConvertToTensor", keeps_mask=True)
@rule("ops.StopGradient", "tf.identity", "tf.stop_gradient")
def identity(call: Call, x: Tensor) -> Tensor:
    return x.masked(None)


def look_up(call: Call, tokens: Tensor, table: Array) -> Tensor:
    """A row of the table for each token, on a new last axis."""
    checked((*tokens.shape, table.shape[1]))
    rows = (call.g.lookup(table, token) for token in call.g.split(tokens.value, tokens.value.size))
    return tokens.holding(call.g.concat(*rows), (*tokens.shape, table.shape[1]))


def note_tokens(call: Call, x: Tensor, vocabulary: int) -> None:
    name = call.scope.input_behind(x.value)
    if name is None:
        raise EdgernnError("its tokens are computed, and they must come straight from an input")
    vocabularies = call.scope.findings.vocabularies
    vocabularies[name] = min(vocabulary, vocabularies.get(name, vocabulary))


def differs(call: Call, x: Tensor, other: Any) -> Tensor:
    """1 where `x != other`, and 0 elsewhere."""
    if call.scope.is_token(x.value) and not isinstance(other, Tensor):
        # Tokens past the end of a table take its last row.
        rows = checked([int(other) + 2])[0]
        return look_up(call, x, (np.arange(rows) != other)[:, None]).squeezed(x.rank)
    return combine(partial(masks.differs, call.g), x, other)


@rule("Embedding", weights=weights_named("embeddings"))
def embedding(call: Call, x: Tensor, input_dim: int, output_dim: int, mask_zero: bool = False) -> Tensor:
    table = call.weight("embeddings", input_dim, output_dim)
    note_tokens(call, x, len(table))
    return look_up(call, x, table).masked(differs(call, x, 0) if mask_zero else None)


@rule("ops.OneHot", "tf.one_hot", only={"axis": -1, "on_value": None, "off_value": None})
def one_hot(call: Call, x: Tensor, num_classes: int | None = None, depth: int | None = None) -> Tensor:
    classes, _ = checked([num_classes or depth] * 2)
    note_tokens(call, x, classes)
    return look_up(call, x, np.eye(classes))


@rule("Masking")
def masking(call: Call, x: Tensor, mask_value: float = 0.0) -> Tensor:
    mask = fold(differs(call, x, mask_value), [x.rank - 1], "max")
    y = combine(lambda flag, kept: call.g.select(flag, kept, 0), mask.expanded(mask.rank), x) if mask_value else x
    return y.masked(mask)


@rule("TimeDistributed", inner=lambda options: {"layer": options.pop("layer")})
def time_distributed(call: Call, x: Tensor) -> Tensor:
    if x.is_one_step:
        raise EdgernnError("it lies inside another TimeDistributed")
    steps = x.along(0)

    def inside(tensor: Tensor) -> Tensor:
        return Tensor(call.scope, tensor.along(0, steps.timeline).value, tensor.shape[1:])

    def outside(tensor: Tensor) -> Tensor:
        return Tensor(call.scope, tensor.value, (steps.shape[0], *tensor.shape), 0)

    y = call.inner("layer", inside(steps).masked(inside(x.mask) if x.mask else None))
    if call.release.is_keras_3:
        return outside(y).masked(x.mask if call.release.sequence_layers_pass_masks else None)
    if y.mask:
        return outside(y).masked(outside(y.mask))
    return outside(y).masked(fold(x.mask, range(1, x.mask.rank), "max") if x.mask else None)
