"""Float models that between them hold every operator and every use of time, with inputs to match."""

from functools import cache
from unittest.mock import patch

import numpy as np

from edgernn.api.exporting import export
from edgernn.backends.tflite.convert import convert
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.log_mel import LogMel
from edgernn.ir.model import Port
from edgernn.layers.attention import attend, dot_scores
from edgernn.layers.normalization import layer_normalize
from edgernn.layers.pooling import running_mean
from edgernn.layers.sequences import ones_along
from edgernn.layers.sound import pcm_input
from edgernn.passes.calibrate import calibrate
from edgernn.passes.held_out import HeldOut
from tests.device.plans import VOCABULARY, encoder_decoder, sequences_for, several_ports, strided
from tests.networks import add_cell, add_dense, random_matrix, recurrent_model

STEPS = 12


def every_operator():
    """Each has an output of its own, so that each has an error of its own."""
    g, rng = Builder(), np.random.default_rng(0)
    x, token = g.input(Port("x", 96, TIME)), g.input(Port("token", 1, TIME, "token", VOCABULARY))
    a, b = g.split(x, 2)
    mask, few = g.elementwise("greater", g.lookup(rng.choice([-1, 1], (VOCABULARY, 96)), token), 0), g.slice(x, 0, 8)
    return g.build(
        {
            **{op: g.elementwise(op, a, b) for op in ("add", "sub", "mul", "max", "min", "hypot")},
            **{name: g.function(name, g.clip(x, 0.1, 3)) for name in ("exp", "log", "sqrt", "erf", "softplus")},
            **{f"matvec {flag}": g.matvec(x, few, flag) for flag in (False, True)},
            **{f"softmax {groups}": g.softmax(x, groups) for groups in (1, 12)},
            **{f"masked softmax {groups}": g.softmax(x, groups, mask) for groups in (1, 24)},
            "div": a / (b * b + 0.5),
            "greater": mask,
            "select": g.select(mask * -0.3, x, 2),
            "mix": g.mix(g.sigmoid(a), g.tanh(b), a),
            "reduce_sum": g.reduce_sum(x, 4, -0.3),
            "reduce_max": g.reduce_max(x, 3),
            "rms_normalize": g.rms_normalize(x, 1e-5),
            "rms_normalize with a large epsilon": g.rms_normalize(few * 0.01, 0.1),
            "gather runs": g.gather(x, np.arange(96) % 5),
            "gather anywhere": g.gather(x, rng.permutation(96)),
            "small table": g.lookup(rng.normal(size=(VOCABULARY, 3)), token),
            "large table": g.lookup(rng.normal(size=(VOCABULARY, 128)) * rng.uniform(0.01, 1, (VOCABULARY, 1)), token),
        }
    )


def classifier():
    """With a learned initial state, layer normalization and a mean over time."""
    g, rng = Builder(), np.random.default_rng(0)
    h = add_cell(g, g.input(Port("x", 3, TIME)), "gru", 16, rng, h0=rng.uniform(-1, 1, 16))
    return g.build({"y": g.softmax(add_dense(g, g.last(running_mean(g, layer_normalize(g, h, 1e-3))), 4, rng))})


def probabilities():
    """As `train` makes them, with a learned initial state."""
    g, rng = Builder(), np.random.default_rng(0)
    h = add_cell(g, g.input(Port("x", 3, TIME)), "lstm", 16, rng, h0=rng.uniform(-1, 1, 16))
    return g.build({"y": g.softmax(add_dense(g, g.last(add_cell(g, h, "gru", 8, rng)), 4, rng) * 4)})


def attention():
    g, rng = Builder(), np.random.default_rng(0)
    h = add_cell(g, g.input(Port("x", 3, TIME)), "lstm", 8, rng)
    keys, present = g.whole(h, STEPS), g.whole(ones_along(g, h), STEPS)
    context, _ = attend(g, dot_scores(g, h, keys) * 8, keys, present)
    return g.build({"y": add_dense(g, g.concat(context, g.ahead(h, 1), g.ahead(h, -2)), 3, rng)})


def sound(bidirectional=False):
    g, rng, mel = Builder(), np.random.default_rng(0), LogMel.for_rate(8000)
    x = g.linear(random_matrix(rng, 8, mel.bands) / 4, pcm_input(g, "x", mel.bands, mel) - 18)
    return g.build({"y": add_cell(g, g.reverse(x) if bidirectional else x, "gru", 8, rng)})


def in_units(scale, offset):
    """Its input and its output are normal numbers times `scale`, plus `offset`."""
    g, rng, scale, offset = Builder(), np.random.default_rng(0), np.array(scale), np.array(offset)
    h = add_cell(g, (g.input(Port("x", 3, TIME)) - offset) / scale, "gru", 8, rng)
    return g.build({"y": add_dense(g, h, 3, rng) * scale + offset})


UNITS = {"uneven": ([1, 4, 0.5], [0, 10, -3]), "weather": ([0.001, 20, 5], [0.01, 101325, 15])}
MODELS = {
    **{kind: lambda kind=kind: recurrent_model(kind) for kind in ("lstm", "gru", "gru_reset_before", "rnn")},
    **{name: lambda units=units: in_units(*units) for name, units in UNITS.items()},
    "one unit": lambda: recurrent_model("lstm", 1, 1, 1),
    "bidirectional": lambda: recurrent_model("lstm", 3, 5, 3, bidirectional=True),
    "every operator": every_operator,
    "classifier": classifier,
    "probabilities": probabilities,
    "strided": strided,
    "several ports": several_ports,
    "encoder-decoder": encoder_decoder,
    "attention": attention,
    "sound": sound,
    "reversed sound": lambda: sound(bidirectional=True),
}


@cache
def source_of(kind):
    return MODELS[kind]()


def inputs_for(kind, lengths, seed=0):
    inputs = sequences_for(source_of(kind), lengths, seed)
    scale, offset = ([1 / 16], [0]) if "sound" in kind else UNITS.get(kind, ([1], [0]))
    return {name: [x * scale + offset for x in each] if name == "x" else each for name, each in inputs.items()}


@cache
def converted(kind, precision="auto", max_error=0.01):
    source = source_of(kind)
    held_out = HeldOut(source, inputs_for(kind, [STEPS] * 8, seed=1))
    return convert(calibrate(source, inputs_for(kind, [STEPS] * 48)), held_out, precision, max_error)


def export_to(folder, kind, name="net", source=None, **options):
    """The whole of `export`, but for reading a file."""
    calibration = {port: np.array(each) for port, each in inputs_for(kind, [STEPS] * 64).items()}
    with patch("edgernn.api.exporting.read_model", return_value=source or source_of(kind)):
        export(None, folder, calibration, name, **{"format": "c,tflite", **options})
    return folder
