"""Running a Keras model and its import side by side."""

import numpy as np

from edgernn.importers.keras import read_keras
from edgernn.ir.interpret import run
from tests.importers.keras.architectures import draw_inputs, randomize


def keras_outputs(model, arrays):
    """One array for each output. A model with a fixed batch runs each sequence from a fresh state."""
    if model.inputs[0].shape[0] is None or len(arrays[0]) == 1:
        for layer in model.layers:
            if getattr(layer, "stateful", False):
                (getattr(layer, "reset_states", None) or layer.reset_state)()
        outputs = model(arrays if len(arrays) > 1 else arrays[0], training=False)
        return [np.asarray(y) for y in (outputs if isinstance(outputs, list | tuple) else [outputs])]
    rows = [keras_outputs(model, [x[index : index + 1] for x in arrays]) for index in range(len(arrays[0]))]
    return [np.concatenate(parts) for parts in zip(*rows, strict=True)]


def imported_outputs(model, arrays):
    feeds = {
        port.name: x.reshape(len(x), -1, port.size) if port.timeline else x.reshape(len(x), port.size)
        for port, x in zip(model.inputs, arrays, strict=True)
    }
    results, outputs = run(model, feeds), []
    for port in model.outputs:
        y, shape = np.array(results[port.name]), (port.size,) if port.shape is None else port.shape
        y = y.reshape(*y.shape[:-1], *shape)
        outputs.append(np.moveaxis(y, 1, 1 + port.time_axis) if port.timeline else y)
    return outputs


def assert_same(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * max(np.abs(theirs).max(), 0.1))


def check(model, path=None, steps=None, padding=None):
    """Give a model random weights, import it (through `path`, if given), compare, and return the import."""
    randomize(model)
    if path:
        model.save(str(path))
    imported = read_keras(path or model, steps)
    arrays = draw_inputs(model, steps=steps or 9, padding=padding)
    assert_same(imported_outputs(imported, arrays), keras_outputs(model, arrays))
    return imported
