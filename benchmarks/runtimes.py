"""The same models in LiteRT and ONNX Runtime, in each form that might be their fastest, on one thread."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import cycle, product
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper

from benchmarks.models import Exports, Shape, keras_model
from edgernn.ir.graph import Array

# Takes one sample as `[1, inputs]`, carries its own state, and returns an array that the caller may keep.
Step = Callable[[Array], Array]


def _session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _with_operator(shape: Shape, one_step: bool) -> bytes:
    """ONNX's own LSTM or GRU operator, over a sequence, or over one step with its states passed in and out."""
    kernel, recurrent, bias, head, head_bias = keras_model(shape).get_weights()
    lstm = shape.cell == "lstm"
    order = [0, 3, 1, 2] if lstm else [0, 1, 2]

    def in_onnx_order(weights: Array) -> Array:
        return weights.reshape(-1, len(order), shape.units)[:, order].reshape(-1, len(order) * shape.units)

    biases = in_onnx_order(np.stack([bias, 0 * bias]) if lstm else bias).reshape(1, -1)
    constants = {"W": in_onnx_order(kernel).T[None], "R": in_onnx_order(recurrent).T[None], "B": biases}
    constants |= {"head": head, "head_bias": head_bias}
    states = ["h", "c"][: 1 + lstm] if one_step else []
    next_states = [f"next_{state}" for state in states]
    options: dict[str, Any] = {} if lstm else {"linear_before_reset": 1}
    operands = ["x", "W", "R", "B", "", *states]
    nodes = [
        helper.make_node(shape.cell.upper(), operands, ["all", *next_states], hidden_size=shape.units, **options),
        helper.make_node("MatMul", ["all", "head"], ["product"]),
        helper.make_node("Add", ["product", "head_bias"], ["y"]),
    ]
    steps = 1 if one_step else "steps"
    sizes = {"x": [steps, 1, shape.inputs], "y": [steps, 1, 1, shape.outputs]}
    inputs, outputs = (
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, sizes.get(n, [1, 1, shape.units])) for n in names]
        for names in (["x", *states], ["y", *next_states])
    )
    weights = [numpy_helper.from_array(np.ascontiguousarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, shape.name, inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def _zeros(ports: list[Any]) -> list[Array]:
    return [np.zeros([size if isinstance(size, int) else 1 for size in port.shape], np.float32) for port in ports]


def _called_plainly(session: onnxruntime.InferenceSession) -> Step:
    names, outputs = ([port.name for port in ports] for ports in (session.get_inputs(), session.get_outputs()))
    feeds = dict(zip(names, _zeros(session.get_inputs()), strict=True))
    sample, states = feeds[names[0]], names[1:]

    def step(x: Array) -> Array:
        sample[...] = x
        y, *carried = session.run(outputs, feeds)
        feeds.update(zip(states, carried, strict=True))
        return y

    return step


def _with_bound_buffers(session: onnxruntime.InferenceSession) -> Step:
    """Two bindings take turns, each writing the states that the other reads, so nothing is copied or allocated."""
    inputs, outputs = session.get_inputs(), session.get_outputs()
    (sample, *first), (y, *second) = _zeros(inputs), _zeros(outputs)
    bindings = [session.io_binding(), session.io_binding()]
    for binding, (old, new) in zip(bindings, ((first, second), (second, first)), strict=True):
        for port, array in zip(inputs, (sample, *old), strict=True):
            binding.bind_ortvalue_input(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        for port, array in zip(outputs, (y, *new), strict=True):
            binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    turns = cycle(bindings)

    def step(x: Array, _kept_alive: object = (first, second)) -> Array:
        sample[...] = x
        session.run_with_iobinding(next(turns))
        return y.copy()

    return step


def onnx_runtime_steps(shape: Shape, exports: Exports) -> dict[str, Step]:
    products = (exports.folder(shape, "int16", "onnx") / "net.onnx").read_bytes()
    models = {"operator": _with_operator(shape, one_step=True), "products": products}
    ways = {"plain": _called_plainly, "bound": _with_bound_buffers}
    return {f"{form}, {way}": ways[way](_session(models[form])) for form, way in product(models, ways)}


def onnx_runtime_run(shape: Shape) -> Callable[[Array], Array]:
    session = _session(_with_operator(shape, one_step=False))
    return lambda x: session.run(["y"], {"x": x[:, None]})[0]


def _flatbuffer(shape: Shape, int8_weights: bool) -> bytes:
    """One step that keeps its states in variables, so that only the sample and the output cross into Python."""
    import tensorflow as tf

    kernel, recurrent, bias, head, head_bias = keras_model(shape).get_weights()
    module = tf.Module()
    module.h, module.c = (tf.Variable(tf.zeros((1, shape.units))) for _ in range(2))

    def lstm(x: Any) -> Any:
        i, f, candidate, o = tf.split(tf.concat([x, module.h], 1) @ np.vstack([kernel, recurrent]) + bias, 4, 1)
        c = tf.sigmoid(f) * module.c + tf.sigmoid(i) * tf.tanh(candidate)
        module.c.assign(c)
        return tf.sigmoid(o) * tf.tanh(c)

    def gru(x: Any) -> Any:
        h = module.h.read_value()
        (xz, xr, xc), (hz, hr, hc) = tf.split(x @ kernel + bias[0], 3, 1), tf.split(h @ recurrent + bias[1], 3, 1)
        candidate = tf.tanh(xc + tf.sigmoid(xr + hr) * hc)
        return candidate + tf.sigmoid(xz + hz) * (h - candidate)

    @tf.function(input_signature=[tf.TensorSpec((1, shape.inputs))], autograph=False)
    def step(x: Any) -> Any:
        h = lstm(x) if shape.cell == "lstm" else gru(x)
        module.h.assign(h)
        return h @ head + head_bias

    module.step = step
    converter = tf.lite.TFLiteConverter.from_concrete_functions([step.get_concrete_function()], module)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8_weights else []
    with redirect_stdout(io.StringIO()):
        return bytes(converter.convert())


def _interpreted(model: bytes) -> Step:
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    sample, output = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def step(x: Array) -> Array:
        interpreter.set_tensor(sample, x)
        interpreter.invoke()
        return interpreter.get_tensor(output)

    return step


def litert_steps(shape: Shape) -> dict[str, Step]:
    return {"float": _interpreted(_flatbuffer(shape, False)), "int8 weights": _interpreted(_flatbuffer(shape, True))}
