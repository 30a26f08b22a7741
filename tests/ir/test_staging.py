"""Whatever stages a network is cut into, it computes what the same equations give over whole arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgernn.errors import EdgernnError
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import run
from edgernn.ir.model import Port
from edgernn.ir.schedule import Timeline
from tests.networks import recurrent_model


def running_sum(g, x):
    total = g.state("total", x.size, x.timeline)
    return g.update(total, total + x)


def shifted(a, offset):
    return np.pad(a, ((3, 3), (0, 0)))[3 + offset :][: len(a)]


# Each in the graph language, then in NumPy.
TRANSFORMS = {
    "sum": (running_sum, lambda a: np.cumsum(a, 0)),
    "reverse": (Builder.reverse, lambda a: a[::-1]),
    "stride": (lambda g, x: g.sample(x, 1, 2), lambda a: a[1::2]),
    "crop": (lambda g, x: g.sample(x, 2), lambda a: a[2:]),
    "delay": (lambda g, x: g.slice(g.window(x, 3), 0, 2), lambda a: shifted(a, -2)),
    "ahead": (lambda g, x: x + g.ahead(x, 1), lambda a: a + shifted(a, 1)),
    "minus last": (lambda g, x: x - g.last(x), lambda a: a - a[-1]),
    "both ways": (lambda g, x: x + g.reverse(running_sum(g, g.reverse(x))), lambda a: a + np.cumsum(a[::-1], 0)[::-1]),
    "count": (lambda g, x: x + g.step_number(x.timeline), lambda a: a + np.arange(len(a))[:, None]),
    "second row": (lambda g, x: x + g.slice(g.whole(x, 2), 2, 2), lambda a: a + a[1]),
}


@settings(max_examples=300)
@given(st.lists(st.sampled_from(sorted(TRANSFORMS)), max_size=5), st.booleans())
def test_stages_compute_the_equations_on_sequences_of_differing_lengths(names, last):
    g = Builder()
    x = g.input(Port("x", 2, TIME))
    sequences = [np.random.default_rng(n).normal(size=(n, 2)).astype("f4") for n in (70, 81, 64)]
    expected = sequences
    for name in names:
        x, expected = TRANSFORMS[name][0](g, x), [TRANSFORMS[name][1](a) for a in expected]
    model = g.build({"y": g.last(x) if last else x})
    if "reverse" not in names:  # two of them cancel
        assert model.streams == (set(names) <= {"sum", "stride", "crop", "delay", "count"})
    for got, wanted in zip(run(model, {"x": sequences})["y"], expected, strict=True):
        np.testing.assert_allclose(got, wanted[-1] if last else wanted, atol=1e-4 * np.abs(wanted).max())


def test_a_decoder_starts_from_the_encoders_last_state():
    g = Builder()
    source, target = g.input(Port("a", 1, TIME)), g.input(Port("b", 1, Timeline("target")))
    total = g.state("total", 1, target.timeline, initial=g.last(running_sum(g, source)))
    model = g.build({"y": g.update(total, total + target)})
    assert run(model, {"a": [np.ones((4, 1))], "b": [np.ones((2, 1))]})["y"][0].tolist() == [[5], [6]]


def test_a_bidirectional_model_says_which_layer_stops_it_streaming():
    assert 'layer "gru" runs backwards' in recurrent_model(bidirectional=True).stream_obstacle


def test_sequences_that_do_not_line_up_are_refused():
    g = Builder()
    x = g.input(Port("x", 1, TIME))
    with pytest.raises(EdgernnError, match="do not line up"):
        x + g.sample(x, 0, 2)
