"""Small ONNX files written as text, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

from edgernn.backends.plan import Plan
from edgernn.importers.onnx import read_onnx
from edgernn.ir.interpret import Interpreter
from edgernn.runtime.folder import signature_of
from edgernn.runtime.stream import StagedStream


def write(folder, text, opset=18, **constants):
    """A tuple gives the shape of random weights. Anything else is a constant as it stands."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>\nmodel {text}')
    rng = np.random.default_rng(0)
    for name, given in constants.items():
        values = rng.normal(0, 0.5, given) if isinstance(given, tuple) else np.asarray(given)
        values = values.astype(np.float32) if values.dtype == float else values
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def float_stream(model):
    """What `edgernn.load` gives, but on the float interpreter."""
    return StagedStream(signature_of(Plan("net", model, model)), lambda: [Interpreter(graph) for graph in model.graphs])


def session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_close(got, expected):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5)


def assert_each_sample_matches(model, inputs, expected, input_axes=None, output_axes=None):
    """Each sample of a batch, run on its own, gives its part of the batch's result. Batch axes default to 0."""
    inputs = [np.moveaxis(x, axis, 0) for x, axis in zip(inputs, input_axes or [0] * len(inputs), strict=True)]
    expected = [np.moveaxis(y, axis, 0) for y, axis in zip(expected, output_axes or [0] * len(expected), strict=True)]
    stream = float_stream(model)
    for sample in range(len(inputs[0])):
        got = stream.run({port.name: x[sample] for port, x in zip(model.inputs, inputs, strict=True)})
        for ours, theirs in zip(got.values() if isinstance(got, dict) else [got], expected, strict=True):
            assert_close(ours, theirs[sample])


def imports_faithfully(path, *inputs, steps=None, **axes):
    runtime, model = session(path), read_onnx(path, steps)
    expected = runtime.run(None, {port.name: x for port, x in zip(runtime.get_inputs(), inputs, strict=True)})
    assert_each_sample_matches(model, inputs, expected, **axes)
    return model
