"""The tensor algebra against NumPy, with each operand in every form: one vector, steps along any axis, or repeated."""

import numpy as np
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from edgernn.importers.keras import algebra
from edgernn.importers.keras.release import Release
from edgernn.importers.keras.scope import Findings, Scope
from edgernn.importers.keras.tensor import Tensor, changed
from edgernn.ir.builder import Value
from edgernn.ir.interpret import run
from edgernn.ir.model import Port
from edgernn.ir.schedule import Timeline

many = settings(max_examples=100)
SIZES = st.integers(1, 4)


class Bench:
    def __init__(self, data):
        self.draw, self.feeds = data.draw, {}
        self.scope = Scope(Release.parse("3.5"), None, Findings(cannot_stream=data.draw(st.booleans())))

    def shape(self, most=3):
        return tuple(self.draw(st.lists(SIZES, min_size=1, max_size=most)))

    def axis(self, shape):
        return self.draw(st.integers(0, len(shape) - 1))

    def tensor(self, shape):
        """An input of this shape, and the array that it holds."""
        form, name = self.draw(st.sampled_from(["steps", "repeated", "vector"])), f"x{len(self.feeds)}"
        time = None if form == "vector" else self.axis(shape)
        stored = changed(shape, time, 1) if form == "repeated" else shape
        array = np.random.default_rng(len(self.feeds)).normal(size=stored).astype(np.float32)
        if form == "steps":
            self.feeds[name] = [np.moveaxis(array, time, 0).reshape(shape[time], -1)]
        else:
            self.feeds[name] = [array.reshape(-1)]
        timeline = Timeline(f"of {shape[time]}") if form == "steps" else None
        value = self.scope.g.input(Port(name, self.feeds[name][0].shape[-1], timeline))
        return Tensor(self.scope, value, shape, time), np.broadcast_to(array, shape)

    def check(self, y, expected):
        assert y.shape == expected.shape
        got = run(self.scope.g.build({"y": y.static().value}), self.feeds)["y"][0]
        np.testing.assert_allclose(got.reshape(y.shape), expected, atol=1e-5)


@many
@given(st.data())
def test_elementwise_operands_broadcast(data):
    bench = Bench(data)
    shape = bench.shape()
    (a, x), (b, y) = (bench.tensor(tuple(size if data.draw(st.booleans()) else 1 for size in shape)) for _ in "ab")
    bench.check(algebra.combine(Value.__sub__, a, b), x - y)


@many
@given(st.data())
def test_concatenate(data):
    bench = Bench(data)
    axis = bench.axis(shape := bench.shape())
    (a, x), (b, y) = bench.tensor(shape), bench.tensor(changed(shape, axis, data.draw(SIZES)))
    bench.check(algebra.concatenate([a, b], axis), np.concatenate([x, y], axis))


@many
@given(st.data())
def test_reshape(data):
    bench = Bench(data)
    a, x = bench.tensor(shape := bench.shape())
    target = data.draw(st.permutations([*data.draw(st.permutations(shape))[data.draw(st.integers(1, 2)) :], -1]))
    bench.check(algebra.reshape(a, target), x.reshape(target))


@many
@given(st.data())
def test_indexing(data):
    bench = Bench(data)
    a, x = bench.tensor(shape := tuple(size + 2 for size in bench.shape(2)))
    size = shape[axis := bench.axis(shape)]
    index = data.draw(st.integers(-size, size - 1) | st.slices(size).filter(lambda part: range(size)[part]))
    bench.check(algebra.take(a, axis, index), x[(*[slice(None)] * axis, index)])


@many
@given(st.data(), st.sampled_from(["sum", "mean", "max", "min", "softmax"]), st.booleans())
def test_reductions(data, kind, keepdims):
    bench = Bench(data)
    a, x = bench.tensor(shape := bench.shape())
    axes = tuple(sorted({bench.axis(shape), bench.axis(shape)}))
    if kind == "softmax":
        bench.check(algebra.softmax(a, axes), scipy.special.softmax(x, axes))
    else:
        bench.check(algebra.fold(a, axes, kind, keepdims), getattr(x, kind)(axes, keepdims=keepdims))


@many
@given(st.data())
def test_products(data):
    bench = Bench(data)
    first, second = bench.shape(2), bench.shape(2)
    axes = bench.axis(first), bench.axis(second)
    (a, x), (b, y) = bench.tensor(first), bench.tensor(changed(second, axes[1], first[axes[0]]))
    bench.check(algebra.contract(a, b, *axes), np.tensordot(x, y, axes))


@many
@given(st.data())
def test_projection(data):
    bench = Bench(data)
    a, x = bench.tensor(shape := bench.shape())
    kernel = np.random.default_rng(9).normal(size=(shape[-1], data.draw(SIZES)))
    bench.check(algebra.project(a, kernel), x @ kernel)
