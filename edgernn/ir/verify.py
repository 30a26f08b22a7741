"""The rules of the graph language. Every model passes them after import, after each pass, and when it is loaded.

A stored graph is untrusted: C is generated from it, so whatever sizes a buffer or a shift is checked here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgernn.errors import EdgernnError
from edgernn.ir.fixed import INTEGER
from edgernn.ir.graph import EVERY_STEP, Array, Graph, Node
from edgernn.ir.log_mel import log_mel_of
from edgernn.ir.model import Model, Port
from edgernn.ir.ops import ELEMENTWISE, FUNCTIONS, MOVES, REAL, SOURCES
from edgernn.ir.schedule import Timeline

MAX_SIZE = 1 << 24  # elements of one value, and steps of one clock
INT32_MAX = 2**31 - 1
LARGEST_SUM = 2**31 - 2**25  # a little short of 32 bits, so that two rows packed as 256 * one + other fit 40

_OPERANDS = {
    **dict.fromkeys(ELEMENTWISE, 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "max", "min", "hypot", "greater"), 2),
    **dict.fromkeys(("select", "mix"), 3),
}
# The range of each whole-number attribute of an integer operator.
_INTEGER_ATTRS = {
    "narrow": {"multiplier": (1, 32767), "shift": (0, 30), "bits": (2, 15)},
    "linear": {"shift": (-15, 30)},
    "shift": {"bits": (-15, 15)},
    "mul": {"shift": (0, 30)},
    "div": {"shift": (0, 15)},
    "clip": {"low": (-32768, 32767), "high": (-32768, 32767)},
    "matvec": {"shift": (0, 62)},
    "reduce_sum": {"multiplier": (-32767, 32767), "shift": (0, 62)},
    "softmax": {"shift": (0, 12)},
    "rms_normalize": {"gain": (1, 32767), "epsilon": (1, 2**50)},
}


class InvalidGraph(EdgernnError):
    pass


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise InvalidGraph(rule)


def _whole(value: Any, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high


def _array(value: Any, shape: tuple[int, ...], dtype: type) -> bool:
    return isinstance(value, np.ndarray) and value.shape == shape and value.dtype == dtype


def largest_sums(weights: Array, bias: Array, bits: int) -> Array:
    """The most that each row's accumulator can reach, whatever the operands."""
    return (np.abs(weights).sum(axis=1, dtype=np.int64) << bits - 1) + np.abs(bias.astype(np.int64))


def tokens_of(graph: Graph) -> set[int]:
    """The nodes that hold tokens: 32-bit integers in both forms, which can only be moved and looked up."""
    tokens: set[int] = set()
    for index, node in enumerate(graph.nodes):
        if node["token"] if node.op == "input" else node.op in MOVES and set(node.inputs) <= tokens:
            tokens.add(index)
    return tokens


# Whether a node's size and attributes fit the sizes of its inputs, in either form.
SHAPES: dict[str, Callable[..., Any]] = {
    "input": lambda node: isinstance(node["name"], str),
    "const": lambda node: node["value"].shape == (node.size,),
    "state": lambda node: node["initial"].shape == (node.size,) and isinstance(node["name"], str),
    "copy": lambda node, x: x == node.size,
    "concat": lambda node, *parts: sum(parts) == node.size,
    "slice": lambda node, x: _whole(node["start"], 0, x - node.size),
    "gather": lambda node, x: (
        _array(node["indices"], (node.size,), np.int64) and 0 <= node["indices"].min() <= node["indices"].max() < x
    ),
    "linear": lambda node, *parts: (
        (node["weights"].shape, node["bias"].shape) == ((node.size, sum(parts)), (node.size,))
    ),
    "lookup": lambda node, token: token == 1 and node["table"].shape[1:] == (node.size,) and len(node["table"]),
    "matvec": lambda node, matrix, vector: matrix == node.size * vector and type(node["transposed"]) is bool,
    "reduce_sum": lambda node, x: x % node.size == 0,
    "reduce_max": lambda node, x: x % node.size == 0,
    "softmax": lambda node, x, mask=None: (
        x == node.size == (mask or x) and _whole(node["groups"], 1, x) and x % node["groups"] == 0
    ),
    "rms_normalize": lambda node, x: x == node.size,
    "log_mel": lambda node, frame: (frame, node.size) == (log_mel_of(node).frame, node["bands"]),
}


def _check_integer(node: Node, inputs: list[Node]) -> None:
    for attr, (low, high) in _INTEGER_ATTRS.get(node.op, {}).items():
        _require(_whole(node[attr], low, high), f"{attr} is a whole number in {low}..{high}")
    _require(all((x.op == "narrow") == (node.op == "linear") for x in inputs), "only linear takes narrowed values")
    if node.op in ("const", "state"):
        _require(node["value" if node.op == "const" else "initial"].dtype == np.int16, "values are int16")
    elif node.op == "function":
        _require(_array(node["table"], (257,), np.int16), "a table has 257 int16 entries")
    elif node.op == "softmax":
        _require(node.size // node["groups"] <= 65536, "a softmax spans at most 65,536 values")
    elif node.op == "lookup" and "multiplier" in node.attrs:
        _require(node["table"].dtype == np.int8 and node["table"].min() > -128, "a scaled table is in -127..127")
        _require(_array(node["multiplier"], node["table"].shape[:1], np.int16), "each row has an int16 multiplier")
    elif node.op == "lookup":
        _require(node["table"].dtype == np.int16, "a plain table is int16")
    elif node.op == "linear":
        weights, multiplier = node["weights"], node["multiplier"]
        _require(weights.dtype == np.int8 and weights.min() > -128, "weights are in -127..127")
        _require(node["bias"].dtype == np.int32, "biases are int32")
        _require(_array(multiplier, (node.size,), np.int16) and multiplier.min() > 0, "multipliers are positive int16")
        _require(len({x["bits"] for x in inputs}) == 1, "operands have one width")
        sums = largest_sums(weights, node["bias"], inputs[0]["bits"])
        _require(sums.max() <= LARGEST_SUM, "no accumulator can overflow")
        scaled = ((sums * multiplier >> 16) + 1) << max(-node["shift"], 0)
        _require(scaled.max() <= INT32_MAX, "no result can overflow before it saturates")


def _check_node(graph: Graph, index: int, tokens: set[int], integer: bool) -> None:
    node = graph.nodes[index]
    _require(node.op in SOURCES or node.op in (INTEGER if integer else REAL), "the operator exists")
    _require(_whole(node.size, 1, MAX_SIZE), f"a value has 1 to {MAX_SIZE:,} elements")
    _require(_whole(node.clock.first, 0, MAX_SIZE) and _whole(node.clock.period, 1, MAX_SIZE), "clocks count steps")
    _require(all(_whole(source, 0, index - 1) for source in node.inputs), "inputs come before their users")
    inputs = [graph.nodes[source] for source in node.inputs]
    sizes = [x.size for x in inputs]
    _require(all(x.clock.covers(node.clock) for x in inputs), "inputs exist whenever a node runs")
    _require(node.op != "input" or node.clock == EVERY_STEP, "inputs arrive at every step")
    if node.op in ELEMENTWISE:
        fits = len(sizes) == _OPERANDS[node.op] and max(sizes) == node.size and set(sizes) <= {1, node.size}
        _require(fits, "operands have the result's size, or size 1")
    else:
        _require(SHAPES[node.op](node, *sizes), "sizes agree")
    if index not in tokens:
        _require(all((x in tokens) == (node.op == "lookup") for x in node.inputs), "tokens go into lookups alone")
        _require((node.format is not None) == integer, "every number has a format, or none has")
    if node.format:
        _require(all(type(part) is int for part in vars(node.format).values()), "formats are whole numbers")
        _check_integer(node, inputs)
    elif node.op == "function":
        _require(node["name"] in FUNCTIONS, "the function exists")


def verify_graph(graph: Graph, integer: bool) -> None:
    tokens = tokens_of(graph)
    for index, node in enumerate(graph.nodes):
        try:
            _check_node(graph, index, tokens, integer)
        except InvalidGraph as error:
            raise InvalidGraph(f'{node.op} in layer "{node.layer}" breaks the rule that {error}') from None
    _require(sorted(graph.updates) == graph.find("state"), "every state, and nothing else, has an update")
    for index in (*graph.updates.values(), *graph.outputs.values()):
        _require(_whole(index, 0, len(graph.nodes) - 1), "outputs and updates are nodes")
        _require(graph.nodes[index].op != "narrow", "narrowed values are not kept")
    for state, update in graph.updates.items():
        held, new = graph.nodes[state], graph.nodes[update]
        _require(held.size == new.size and new.clock.covers(held.clock), "an update fits its state")
        _require(update not in tokens, "no state holds tokens")
        _require(not (held.format and new.format) or held.format.exponent == new.format.exponent, "a state keeps scale")


def _check_timeline(time: Timeline | None) -> None:
    if time:
        counts = (time.first + 1, time.period, 1 if time.count is None else time.count)
        _require(isinstance(time.axis, str) and all(_whole(n, 1, MAX_SIZE) for n in counts), "timelines count steps")


def _check_port(port: Port, integer: bool) -> None:
    _check_timeline(port.timeline)
    _require(isinstance(port.name, str) and _whole(port.size, 1, MAX_SIZE), "a port has a name and a size")
    _require(port.shape is None or np.prod(port.shape) == port.size, "a port's shape has its size")
    _require(port.rate is None or _whole(port.rate, 1, INT32_MAX), "a sample rate is a count")
    _require(port.vocabulary is None or _whole(port.vocabulary, 1, INT32_MAX), "a vocabulary is a count")
    _require(port.padding is None or (type(port.padding) is float and abs(port.padding) < 1e39), "padding is a number")
    if integer and port.kind != "token":
        numbers = np.array([port.scale, port.offset], np.float64)
        fits = numbers.shape == (2, port.size) and np.isfinite(numbers).all() and (numbers[0] > 0).all()
        _require(fits, "each channel has a scale and an offset")


def verify(model: Model) -> None:
    integer = model.is_integer
    ports = model.inputs + model.outputs
    _require(model.inputs and model.outputs, "a model has inputs and outputs")
    _require(len({port.name for port in ports}) == len(ports), "inputs and outputs have different names")
    _require(model.steps is None or _whole(model.steps, 1, MAX_SIZE), "a model's length counts steps")
    _require(len(model.stages) == 1 or not model.streams, "a model that streams has one stage")
    for port in ports:
        _check_port(port, integer)
    for axis, (fewest, most) in model.step_limits.items():
        known = any(port.timeline and port.timeline.axis == axis for port in model.inputs)
        _require(known and _whole(fewest, 1, MAX_SIZE) and _whole(most, fewest, MAX_SIZE), "limits count steps")
    tensors = {port.name: (port.size, port.timeline) for port in model.inputs}
    for stage, graph in zip(model.stages, model.graphs, strict=True):
        verify_graph(graph, integer)
        inputs = graph.inputs
        _require(stage.reads.keys() == inputs.keys(), "a stage feeds each input of its graph")
        _require(stage.writes.keys() == graph.outputs.keys(), "a stage stores each output of its graph")
        for time in (stage.timeline, *stage.writes.values()):
            _check_timeline(time)
        for name, read in stage.reads.items():
            _require(read.tensor in tensors, "tensors are written before they are read")
            _require(_whole(read.offset, -MAX_SIZE, MAX_SIZE) and _whole(read.rows, 0, MAX_SIZE), "reads count rows")
            size, timeline = tensors[read.tensor]
            _require((timeline is None) == (read.mode == "fixed"), "only sequences have rows")
            _require(graph.nodes[inputs[name]].size == size * (read.rows or 1), "an input fits its tensor")
        tensors |= {name: (graph.nodes[index].size, stage.writes[name]) for name, index in graph.outputs.items()}
    _require(all(tensors.get(port.name) == (port.size, port.timeline) for port in model.outputs), "outputs are written")
