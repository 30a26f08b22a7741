"""The native stream gives the integer interpreter's answers, for every kind of model and of input."""

import gc
import linecache
import sys
import threading
from functools import cache

import numpy as np
import pytest

from edgernn.errors import EdgernnError
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.interpret import Interpreter, run_raw
from edgernn.ir.model import Port
from edgernn.runtime.folder import fingerprint, pack_plan, signature_of
from edgernn.runtime.native import open_plan
from edgernn.runtime.stream import StagedStream
from tests.backends.c.models import STEPS, draw, plan_of, zoo
from tests.device.plans import several_ports
from tests.networks import add_cell, add_dense, noise, recurrent_model


def words_to_summary():
    """Only its last output counts, and that comes up to two steps before the end."""
    rng, g = np.random.default_rng(0), Builder()
    words = g.lookup(rng.normal(size=(7, 4)), g.input(Port("word", 1, TIME, "token", 7, shape=())))
    return g.build({"y": add_dense(g, g.last(add_cell(g, g.sample(words, 1, 3), "gru", 5, rng)), 2, rng)})


@cache
def plans():
    bidirectional = plan_of(recurrent_model("lstm", 3, 5, 2, bidirectional=True), "bidirectional")
    more = [plan_of(words_to_summary(), "words"), plan_of(several_ports(), "several_ports"), bidirectional]
    return {plan.name: plan for plan in zoo() + more}


def native(name):
    return open_plan(plans()[name], fingerprint(pack_plan(plans()[name])))


def reference(name):
    plan = plans()[name]
    return StagedStream(signature_of(plan), lambda: list(map(Interpreter, plan.model.graphs)), integers=True)


def inputs_of(name, steps=STEPS):
    rng = np.random.default_rng(1)
    return {port.name: draw(port, rng, steps) for port in plans()[name].model.inputs}


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name])
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


STREAMS = ["odd_gru", "large_lstm", "sparse_gru", "every_operator", "words", "several_ports"]


@pytest.mark.parametrize("name", [*STREAMS, "bidirectional", "whole_sequences", "translator"])
def test_run_equals_the_interpreter_in_real_numbers_and_in_integers(name):
    stream, model = native(name), plans()[name].model
    for steps in (STEPS - 2, STEPS - 1, STEPS):
        inputs = inputs_of(name, steps)
        assert_same(stream.run(inputs), reference(name).run(inputs))
        integers = {port.name: port.to_integers(inputs[port.name]) for port in model.inputs}
        expected = run_raw(model, {key: [values] for key, values in integers.items()})
        assert_same(stream.run_raw(integers), {key: values[0].astype(np.int16) for key, values in expected.items()})


@pytest.mark.parametrize("name", STREAMS)
def test_step_equals_the_interpreter_before_and_after_a_reset(name):
    stream, expected, inputs = native(name), reference(name), inputs_of(name)
    for t in range(STEPS):
        if t == 8:
            stream.reset(), expected.reset()
        sample = {key: values[t] if values.ndim > 1 else values for key, values in inputs.items()}
        assert_same(stream.step(sample), expected.step(sample))


def test_a_model_that_cannot_stream_takes_more_steps_than_its_firmware_would():
    stream, x = native("bidirectional"), noise(3, 1, 20 * STEPS)[0]
    assert_same(stream.run(x), reference("bidirectional").run(x))
    assert_same(stream.run(x[:3]), reference("bidirectional").run(x[:3]))


def test_step_takes_a_sample_however_it_is_held():
    x = np.array([0.5, -1, 2], "f4")
    spread = np.repeat(x, 2)[::2]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "f4", offset=1)
    stream, expected = native("odd_gru"), reference("odd_gru")
    for sample in (
        x,
        x[None],
        spread,
        unaligned,
        x.astype(">f4"),
        x.astype("f8"),
        x.astype("i4"),
        x.tolist(),
        {"x": x},
    ):
        assert_same(stream.step(sample), expected.step(sample))
    wild = np.array([np.nan, np.inf, -1e30], "f4")
    assert_same(stream.step(wild), expected.step(wild))


def test_a_refused_token_leaves_the_state_alone():
    stream, expected = native("words"), reference("words")
    for token in (3, np.int64(6), [0], np.array([2.0], "f4"), 5):
        for wrong in (-1, 7, 1.5, [1, 2], np.array([1e-45], "f4")):
            with pytest.raises(EdgernnError, match='"word"'):
                stream.step(wrong)
        assert_same(stream.step(token), expected.step(token))


def test_streams_and_their_outputs_share_nothing():
    x, first, second = noise(3)[0], native("odd_gru"), native("odd_gru")
    expected, step = first.run(x), second.step
    del second
    gc.collect()
    pairs = [(first.step(sample), step(sample)) for sample in x]
    assert_same(np.array(pairs), np.stack([expected, expected], axis=1))


def test_step_keeps_no_references():
    stream, x, wrong = native("odd_gru"), np.zeros(3, "f4"), np.zeros(4, "f4")
    before = sys.getrefcount(x), sys.getrefcount(wrong), sys.getallocatedblocks()
    for _ in range(5000):
        stream.step(x), stream.step([0, 0, 0])
    with pytest.raises(EdgernnError):
        stream.step(wrong)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(wrong)) == before[:2]
    assert sys.getallocatedblocks() < before[2] + 2000


def test_run_lets_other_threads_go_on():
    stream, x = native("large_lstm"), np.zeros((400_000, 5), "f4")
    worker, interval = threading.Thread(target=stream.run, args=(x,)), sys.getswitchinterval()
    in_the_library = False
    sys.setswitchinterval(1000)  # this thread can now go on only where the worker lets go
    try:
        worker.start()
        while not in_the_library and (frame := sys._current_frames().get(worker.ident)):
            in_the_library = "self._new_state()" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            worker.join(0.001)
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert in_the_library
