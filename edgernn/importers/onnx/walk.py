"""Visiting a graph's nodes in order. A node that fails marks its outputs, so that all obstacles are found at once."""

import inspect
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.importers.onnx.file import OnnxFile, OnnxGraph, OnnxNode, Reference
from edgernn.importers.onnx.limits import MAX_NESTING, TooLarge
from edgernn.importers.onnx.tensors import CASES, NEEDS_LENGTH, Tensor, Varying, elements_of, varying
from edgernn.importers.onnx.trace import Trace

_MOST_OBSTACLES = 50

Operator = Callable[..., Any]
OPERATORS: dict[str, Operator] = {}
_TAKE_LENGTHS: set[str] = set()
_ADVICE = {
    "ArgMax": "it is not supported. Export the scores, and pick the largest in your own code",
    **dict.fromkeys(
        ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "com.microsoft.DynamicQuantizeLSTM"),
        "the model is already quantized. Export the float model",
    ),
}


def operator(*names: str, takes_lengths: bool = False) -> Callable[[Operator], Operator]:
    """Register a function of the trace, the node's inputs and its attributes. Any other attribute is refused.

    It is also called on constants alone, to fold them, and once for each case of a `Varying` unless it
    `takes_lengths`. With a parameter named `call`, it is told about the node itself.
    """

    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, function))
        _TAKE_LENGTHS.update(names if takes_lengths else ())
        return function

    return register


class Blocked(Exception):
    """Stands for a tensor that could not be traced. An operator raises it to pass on obstacles from a subgraph."""

    def __init__(self, *obstacles: str) -> None:
        self.obstacles = list(dict.fromkeys(obstacles))[:_MOST_OBSTACLES]


def obstacles_in(values: Sequence[Any]) -> list[str]:
    return [line for value in values if isinstance(value, Blocked) for line in value.obstacles]


@dataclass(frozen=True)
class Call:
    """A node, and the names that it and its subgraphs can see."""

    walker: "Walker"
    node: OnnxNode
    scope: ChainMap[str, Any]

    def run(self, graph: OnnxGraph, inputs: Sequence[Any] = ()) -> list[Any]:
        outputs = self.walker.run(graph, inputs, self.scope)
        if obstacles := obstacles_in(outputs):
            raise Blocked(*obstacles)
        return outputs


@cache
def _parameters(function: Operator) -> frozenset[str]:
    return frozenset(list(inspect.signature(function).parameters)[1:])


def _refusal(node: OnnxNode, reason: object) -> str:
    return f'node "{node.name}" ({node.op}): {reason}'


def unsupported(file: OnnxFile, node: OnnxNode) -> list[str]:
    if node.op in file.functions:
        return []
    if node.op not in OPERATORS:
        return [_refusal(node, _ADVICE.get(node.op, "this operator is not supported"))]
    unknown = sorted(node.attrs.keys() - (_parameters(OPERATORS[node.op]) - {"call"}))
    return [_refusal(node, f'its attribute "{name}" is not supported') for name in unknown]


class Walker:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.traced = 0  # nodes that did not fail
        self._depth = 0
        self._counted: dict[int, Any] = {}

    def run(self, graph: OnnxGraph, inputs: Sequence[Any], outer: ChainMap[str, Any] | None = None) -> list[Any]:
        """Return the graph's outputs, of which some may be `Blocked`."""
        if self._depth > MAX_NESTING:
            raise TooLarge(f"its graphs or functions are nested more than {MAX_NESTING} deep")
        if len(inputs) != len(graph.inputs):
            raise EdgernnError(f"it gives {len(inputs)} inputs to a graph that takes {len(graph.inputs)}")
        self.trace.budget.visit()
        given = {port.name: value for port, value in zip(graph.inputs, inputs, strict=True)}
        scope = ChainMap(given, graph.constants, *(outer.maps if outer else ()))
        self._depth += 1
        try:
            for node in graph.nodes:
                self.trace.budget.visit()
                scope.update(zip(node.outputs, self._visit(node, scope), strict=False))
        finally:
            self._depth -= 1
        return [_look_up(scope, port.name, "the graph's output") for port in graph.outputs]

    def _visit(self, node: OnnxNode, scope: ChainMap[str, Any]) -> Sequence[Any]:
        inputs = [_look_up(scope, name, f'node "{node.name}"') if name else None for name in node.inputs]
        if obstacles := obstacles_in(inputs) + unsupported(self.trace.file, node):
            inner = [x for graph in node.attrs.values() if isinstance(graph, OnnxGraph) for x in graph.every_node()]
            obstacles += [line for x in inner for line in unsupported(self.trace.file, x)]
            return [Blocked(*obstacles)] * len(node.outputs)
        try:
            with self.trace.g.layer(node.name):
                outputs = self._apply(Call(self, node, scope), inputs)
            if any(node.outputs[len(outputs) :]):
                raise EdgernnError(f'its output "{node.outputs[-1]}" is not supported')
            self._account(node, inputs, outputs)
            return outputs
        except Blocked as blocked:
            failure = blocked
        except EdgernnError as error:
            failure = Blocked(_refusal(node, error))
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            # NumPy is what checks a node's shapes and attributes against each other.
            failure = Blocked(_refusal(node, f"its inputs and attributes contradict each other ({error})"))
        return [failure] * len(node.outputs)

    def _apply(self, call: Call, inputs: list[Any]) -> list[Any]:
        node = call.node
        if function := self.trace.file.functions.get(node.op):
            padded = inputs + [None] * (len(function.inputs) - len(inputs))
            return self.run(_bound(function, function.defaults | node.attrs, node.name), padded)
        attrs = node.attrs | ({"call": call} if "call" in _parameters(OPERATORS[node.op]) else {})

        def apply(arguments: Sequence[Any]) -> list[Any]:
            results = OPERATORS[node.op](self.trace, *arguments, **attrs)
            results = results if isinstance(results, list) else [results]
            return [x if isinstance(x, Tensor | Varying | Blocked) else np.asarray(x) for x in results]

        varied = [x for x in inputs if isinstance(x, Varying)]
        if not varied or node.op in _TAKE_LENGTHS or any(isinstance(x, Tensor) for x in inputs):
            return apply(inputs)
        cases = [[np.asarray(x.cases[case]) if isinstance(x, Varying) else x for x in inputs] for case in range(CASES)]
        results = list(zip(*map(apply, cases), strict=True))
        if any(len({case.shape for case in result}) > 1 for result in results):
            raise EdgernnError(NEEDS_LENGTH)
        return [varying(np.stack(result), any(x.counts for x in varied)) for result in results]

    def _account(self, node: OnnxNode, inputs: list[Any], outputs: list[Any]) -> None:
        """Charge for the memory that the node took, and count the weights that it is the first to use."""
        self.traced += 1
        weights = [x for x in inputs if isinstance(x, np.ndarray)]
        for output in outputs:
            if isinstance(output, Tensor | np.ndarray):
                made = elements_of(output)
                self.trace.budget.spend(0 if any(np.may_share_memory(made, x) for x in weights[:1]) else made.size)
        if any(isinstance(x, Tensor) for x in outputs) and node.op not in ("Loop", "Scan", "If"):
            for array in weights:
                key = array.__array_interface__["data"][0]
                if array.dtype.kind == "f" and array.ndim and key not in self._counted and array.any():
                    self._counted[key] = array  # held, so that its address stays its own
                    self.trace.parameters[node.name] = self.trace.parameters.get(node.name, 0) + array.size


def _look_up(scope: MutableMapping[str, Any], name: str, user: str) -> Any:
    return scope[name] if name in scope else Blocked(f'{user} reads "{name}", which nothing before it yields')


def _bound(graph: OnnxGraph, attrs: dict[str, Any], caller: str) -> OnnxGraph:
    """A function's body, with the attributes of the node that calls it."""

    def resolved(attr: Any) -> Any:
        if isinstance(attr, OnnxGraph):
            return _bound(attr, attrs, caller)
        return attrs.get(attr.name) if isinstance(attr, Reference) else attr

    def bind(node: OnnxNode) -> OnnxNode:
        given = {name: value for name, attr in node.attrs.items() if (value := resolved(attr)) is not None}
        return replace(node, name=f"{caller}/{node.name}", attrs=given)

    return replace(graph, nodes=[bind(node) for node in graph.nodes])
