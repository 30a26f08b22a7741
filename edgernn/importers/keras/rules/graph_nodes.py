"""TensorFlow 1.14 to 2.3 save an operation between layers as a node of their graph, which names its kernel."""

from typing import Any

from edgernn.errors import EdgernnError
from edgernn.importers.keras.call import Call
from edgernn.importers.keras.registry import RULES, Options, rule
from edgernn.importers.keras.wiring import leaves

# The function whose rule takes the node's operands in their order, but for `_arguments`.
_FUNCTIONS = {
    "Add": "math.add",
    "AddV2": "math.add",
    "Sub": "math.subtract",
    "Mul": "math.multiply",
    "RealDiv": "math.truediv",
    "Maximum": "math.maximum",
    "Minimum": "math.minimum",
    "Neg": "math.negative",
    "Abs": "math.abs",
    "Square": "math.square",
    "Exp": "math.exp",
    "Tanh": "math.tanh",
    "Sigmoid": "math.sigmoid",
    "Relu": "nn.relu",
    "Softmax": "nn.softmax",
    "Sum": "math.reduce_sum",
    "Mean": "math.reduce_mean",
    "Max": "math.reduce_max",
    "Min": "math.reduce_min",
    "Identity": "identity",
    "ExpandDims": "expand_dims",
    "Reshape": "reshape",
    "Transpose": "transpose",
    "Squeeze": "squeeze",
    "ConcatV2": "concat",
    "StridedSlice": "__operators__.getitem",
}


def _slice_keys(attributes: Options, begin: list[int], end: list[int], strides: list[int]) -> list[Any]:
    def key(place: int) -> Any:
        def has(mask: str) -> bool:
            return bool(int(attributes[f"{mask}_mask"]["i"]) >> place & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return begin[place]
        start, stop = None if has("begin") else begin[place], None if has("end") else end[place]
        return slice(start, stop, None if strides[place] == 1 else strides[place])

    return [key(place) for place in range(len(begin))]


def _arguments(kernel: str, attributes: Options, operands: list[Any]) -> list[Any]:
    match kernel:
        case "Sum" | "Mean" | "Max" | "Min":
            return [*operands, attributes["keep_dims"]["b"]]
        case "Squeeze":
            return [*operands, [int(axis) for axis in attributes["squeeze_dims"]["list"]["i"]]]
        case "ConcatV2":
            return [operands[:-1], operands[-1]]
        case "StridedSlice":
            return [operands[0], _slice_keys(attributes, *operands[1:])]
    return operands


@rule("TensorFlowOpLayer")
def graph_node(call: Call, inputs: Any, node_def: Options, constants: dict[str, Any]) -> Any:
    operands, kernel = leaves(inputs), node_def["op"]
    if kernel not in _FUNCTIONS:
        raise EdgernnError(f"the TensorFlow operation {kernel!r:.40} is not supported")
    for place in sorted(constants, key=int):
        operands.insert(int(place), constants[place])
    return RULES[f"tf.{_FUNCTIONS[kernel]}"].lower(call, *_arguments(kernel, node_def["attr"], operands))
