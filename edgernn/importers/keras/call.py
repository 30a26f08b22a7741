"""Running the rules, layer by layer. A layer that fails is noted, and the others go on, so that all are reported."""

from dataclasses import dataclass
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.registry import RULES, Layer, Output, Wiring
from edgernn.importers.keras.release import Release
from edgernn.importers.keras.scope import Blocked, Scope
from edgernn.importers.keras.tensor import Tensor
from edgernn.importers.keras.wiring import leaves, map_leaves
from edgernn.ir.builder import Builder
from edgernn.ir.graph import Array

# What Python raises when saved JSON has the wrong types or lacks a part.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Call:
    """What a rule gets first."""

    scope: Scope
    layer: Layer

    @property
    def g(self) -> Builder:
        return self.scope.g

    @property
    def release(self) -> Release:
        return self.scope.release

    def weight(self, name: str, *shape: int) -> Array:
        found = self.layer.weights[name]
        if found.shape != shape:
            raise EdgernnError(f"its {name} has the shape {found.shape}, but its options and input call for {shape}")
        return found

    def optional_weight(self, name: str, *shape: int) -> Array | None:
        return self.weight(name, *shape) if name in self.layer.weights else None

    def inner(self, folder: str, *args: Any, **kwargs: Any) -> Any:
        return apply(self.scope, self.layer.inner[folder], *args, **kwargs)


def _with_masks(inputs: Any, masks: Any) -> Any:
    """A mask that is passed as an argument replaces the one that a tensor carries."""
    if isinstance(inputs, Tensor):
        return inputs.masked(leaves(masks)[0] or inputs.mask)
    masks = leaves(masks)
    return [x.masked(masks[index] or x.mask) if index < len(masks) else x for index, x in enumerate(leaves(inputs))]


def apply(scope: Scope, layer: Layer, /, *args: Any, mask: Any = None, **kwargs: Any) -> Any:
    """Return the layer's output, or a list of them."""
    scope.effort.spend(calls=1)
    if layer.faults:
        raise Blocked
    if mask is not None:
        args = (_with_masks(args[0], mask), *args[1:])
    if layer.wiring:
        outputs = run_network(scope, layer.wiring, leaves([*args, kwargs.get("inputs") or []]))
        return outputs[0] if len(outputs) == 1 else outputs
    rule = RULES[layer.kind]
    scope.other_floats |= layer.other_floats
    if len(layer.weights) != len(rule.weights(layer.options)):
        raise Blocked  # a neighbour's fault hides which weights in a `.h5` file are this layer's
    for array in layer.weights.values():
        scope.parameters.setdefault(id(array), (scope.g.current_layer, array.size))
    if mask is not None and "mask" in rule.accepts:
        kwargs["mask"] = leaves(mask)[0]
    y = rule.lower(Call(scope, layer), *args, **{**layer.options, **kwargs})
    if scope.release.lists_lose_masks and args and isinstance(args[0], list):
        return map_leaves(lambda output: output.masked(None), y)
    return y.masked(args[0].mask) if rule.keeps_mask else y


def run_network(scope: Scope, wiring: Wiring, inputs: list[Tensor]) -> list[Tensor]:
    if len(inputs) != len(wiring.inputs):
        raise EdgernnError(f"it takes {len(wiring.inputs)} inputs, but is given {len(inputs)}")
    results = {end[:2]: [x] for end, x in zip(wiring.inputs.values(), inputs, strict=True)}

    def resolve(leaf: Any) -> Any:
        if not isinstance(leaf, Output):
            return leaf
        if leaf[:2] not in results:
            raise Blocked
        return results[leaf[:2]][leaf.position]

    for use in wiring.uses:
        label = "/".join(filter(None, (scope.g.current_layer, use.layer.name)))
        try:
            with scope.g.layer(label):
                args, kwargs = map_leaves(resolve, [use.args, use.kwargs])
                results[use.layer.name, use.number] = leaves(apply(scope, use.layer, *args, **kwargs))
        except Blocked:
            pass
        except EdgernnError as error:
            scope.obstacles.append(f'layer "{label}" ({use.layer.kind}): {error}')
        except MALFORMED as error:
            scope.obstacles.append(
                f'layer "{label}" ({use.layer.kind}): its options do not fit its input ({error!s:.200})'
            )
    return [resolve(end) for _, end in wiring.outputs]
