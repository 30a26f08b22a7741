"""How a saved model connects its layers, in the notations of Keras 2 and Keras 3."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.registry import Layer, Options, Output, Use, Wiring

# What `keras.ops` and TensorFlow call their operands, and what the rules do.
_OPERAND_NAMES = {"x1": "x", "x2": "y", "b": "y"}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, branch) for key, branch in tree.items()}
    return [map_leaves(function, branch) for branch in tree] if isinstance(tree, list) else function(tree)


def leaves(tree: Any) -> list[Any]:
    """In the order in which Keras flattens: a dictionary's by key."""
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list) else [tree]


def decode(saved: Any) -> Any:
    """Undo the JSON forms of tuples, slices, arrays and tensors. Saved layers and functions stay as they are."""
    if isinstance(saved, list):
        return [decode(entry) for entry in saved]
    match saved:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return Output(*history)
        case {"class_name": "__tuple__" | "TensorShape"}:
            return decode(saved["items" if "items" in saved else "config"])
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": value}} | {
            "type": "ndarray",
            "value": value,
        }:
            return value
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": bounds}:
            return slice(bounds["start"], bounds["stop"], bounds["step"])
        case {"start": start, "stop": stop, "step": step}:
            return slice(start, stop, step)
        case {"class_name": _}:
            return saved
        case dict():
            return {key: decode(entry) for key, entry in saved.items()}
    return saved


def _find_tensors(tree: Any, kwargs: Options) -> Any:
    """Keras 2 writes a tensor as `[layer, call, position]`, and may add the keyword arguments of its user."""
    match tree:
        case [str(layer), int(call), position, *rest] if len(rest) < 2:
            kwargs.update(_find_tensors(rest[0] or {}, {}) if rest else {})
            return position if layer == "_CONSTANT_VALUE" else Output(layer, call, position)
        case list():
            return [_find_tensors(branch, kwargs) for branch in tree]
        case dict():
            return {key: _find_tensors(branch, kwargs) for key, branch in tree.items()}
    return tree


def _arguments(layer: Layer, node: Any) -> tuple[list[Any], Options]:
    node, kwargs = decode(node), Options()
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"}:
        args, kwargs = list(node["args"]), dict(node["kwargs"])
    else:
        first = _find_tensors(node, kwargs)
        args = [first[0] if isinstance(first, list) and len(first) == 1 and "." not in layer.kind else first]
    return args, {_OPERAND_NAMES.get(key, key): value for key, value in kwargs.items()}


def chain(layers: list[Layer]) -> Wiring:
    """The wiring of a Sequential model."""
    start = latest = Output("", 0, 0)
    uses = []
    for layer in layers:
        if layer.kind != "InputLayer":
            uses.append(Use(layer, 0, [latest], {}))
            latest = Output(layer.name, 0, 0)
    return Wiring({"": start}, [(latest.layer, latest)], uses)


def _ends(saved: Any) -> list[tuple[str, Output]]:
    tree = _find_tensors(decode(saved), {})
    if isinstance(tree, dict) and all(isinstance(end, Output) for end in tree.values()):
        return sorted(tree.items())
    return [(end.layer, end) for end in leaves(tree)]


def _renumbering(layers: list[Layer], named: list[Output], is_keras_3: bool) -> tuple[set[str], set[str]]:
    """The nested models that count their own construction as call 0: in arguments, and in the list of outputs."""
    if is_keras_3:
        return set(), {layer.name for layer in layers if layer.kind == "Functional"}
    shifted = {layer.name for layer in layers if layer.wiring} - {end.layer for end in named if end.call == 0}
    return shifted, shifted


def connect(config: Options, layers: list[Layer]) -> Wiring:
    """The wiring of a functional model, without the layers that no output needs."""
    nodes = {
        (layer.name, number): (layer, node)
        for layer, saved in zip(layers, config["layers"], strict=True)
        for number, node in enumerate(saved["inbound_nodes"])
    }
    calls = {call: (layer, *_arguments(layer, node)) for call, (layer, node) in nodes.items()}
    inputs, outputs = _ends(config["input_layers"]), _ends(config["output_layers"])

    def sources(call: tuple[str, int]) -> list[Output]:
        return [leaf for leaf in leaves(list(calls[call][1:])) if isinstance(leaf, Output)]

    named = [*(source for call in calls for source in sources(call)), *(end for _, end in outputs)]
    shifted, shifted_outputs = _renumbering(layers, named, any("args" in node for _, node in nodes.values()))

    def renumber(leaf: Any, names: set[str] = shifted) -> Any:
        return leaf._replace(call=leaf.call - 1) if isinstance(leaf, Output) and leaf.layer in names else leaf

    outputs = [(name, renumber(end, shifted_outputs)) for name, end in outputs]
    given = {end[:2] for _, end in inputs}
    needs: dict[tuple[str, int], list[tuple[str, int]]] = {}
    pending = [end[:2] for _, end in outputs]
    while pending:
        if (call := pending.pop()) not in needs and call not in given:
            if call not in calls:
                raise EdgernnError(f'it uses the output of layer "{call[0]}", which is missing or is never called')
            needs[call] = [renumber(source)[:2] for source in sources(call)]
            pending.extend(needs[call])
    try:
        order = [call for call in TopologicalSorter(needs).static_order() if call not in given]
    except CycleError as error:
        raise EdgernnError(f'its layers form a cycle through "{error.args[1][0][0]}"') from error
    uses = [Use(calls[call][0], call[1], *map_leaves(renumber, list(calls[call][1:]))) for call in order]
    return Wiring(dict(inputs), outputs, uses)
