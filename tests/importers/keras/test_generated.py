"""Generated architectures: each is right, or is refused with the layer and the reason."""

import numpy as np
import pytest

import edgernn
from edgernn.errors import UnsupportedModel
from edgernn.importers.keras import read_keras
from edgernn.passes.search import BoundNotMet
from tests.importers.keras.architectures import draw_inputs, random_model
from tests.importers.keras.comparing import assert_same, imported_outputs, keras_outputs
from tests.support import relative_error

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|legacy).*:UserWarning")
STEPS = 24


def saved(keras, seed, folder):
    """A model, its file, the value that pads its inputs, and the --window that it may need."""
    model, padding = random_model(keras, seed)
    path = folder / f"{seed}.{'h5' if seed % 2 else 'keras'}"
    model.save(str(path))
    return model, path, padding, None if model.inputs[0].shape[1] else STEPS


@pytest.mark.parametrize(("release", "seeds"), [("keras", range(40)), ("keras_2", range(200, 210))])
def test_imports_match_keras(request, tmp_path, release, seeds):
    refusals = []
    for seed in seeds:
        model, path, padding, window = saved(request.getfixturevalue(release), seed, tmp_path)
        inputs = draw_inputs(model, 4, STEPS, padding, seed)
        try:
            assert_same(imported_outputs(read_keras(path, window), inputs), keras_outputs(model, inputs))
        except UnsupportedModel as refusal:
            refusals += refusal.obstacles
    assert len(refusals) <= len(seeds) // 10 and all(line.startswith('layer "') for line in refusals)


def test_exports_match_keras_in_every_back_end(keras, tmp_path):
    refusals = []
    for seed in range(3, 13):
        model, path, padding, window = saved(keras, seed, tmp_path)
        names, folder = [port.name for port in read_keras(path, window).inputs], tmp_path / f"export{seed}"
        calib, unseen = (draw_inputs(model, count, STEPS, padding, seed=count) for count in (200, 32))
        try:
            edgernn.export(path, folder, calib=dict(zip(names, calib, strict=True)), name="model", window=window)
        except BoundNotMet as refusal:
            refusals.append(str(refusal))
            continue
        expected = keras_outputs(model, unseen)
        for backend in ("reference", "native", "tflite", "onnx"):
            stream = edgernn.load(folder, backend)
            results = [stream.run(dict(zip(names, sample, strict=True))) for sample in zip(*unseen, strict=True)]
            got = zip(*(y.values() if isinstance(y, dict) else [y] for y in results), strict=True)
            for ours, theirs in zip(got, expected, strict=True):
                assert relative_error(np.array(ours), theirs) < 0.01, (seed, backend)
    assert len(refusals) <= 1 and all('layer "' in refusal for refusal in refusals)
