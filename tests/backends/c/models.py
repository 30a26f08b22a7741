"""Models that between them use every operator, clock and way of reading a sequence, and a maker of random ones."""

from dataclasses import replace

import numpy as np

from edgernn.backends.plan import Plan
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.graph import Format, Graph, Node
from edgernn.ir.model import Model, Port
from edgernn.ir.schedule import Read, Stage, Timeline
from edgernn.ir.verify import verify
from edgernn.passes.calibrate import calibrate
from edgernn.passes.quantize import matrices, quantize
from tests.networks import add_cell, add_dense, random_matrix, recurrent_model

STEPS = 14


def draw(port, rng, steps=STEPS):
    shape = (steps, port.size) if port.timeline else (port.size,)
    return rng.integers(0, port.vocabulary, shape) if port.kind == "token" else rng.normal(size=shape).astype("f4")


def plan_of(source, name="net", precision="int8", refined=False, **options):
    rng = np.random.default_rng(0)
    calibration = calibrate(source, {port.name: [draw(port, rng) for _ in range(4)] for port in source.inputs})
    model = quantize(calibration, precision, matrices(calibration.model) if refined else ())
    return Plan(name, source, model, **{"max_steps": None if source.streams else STEPS, **options})


def pruned(source, rng, kept=0.25):
    """With whole blocks of its cells' weights set to zero."""
    for node in source.graphs[0].nodes:
        if node.op == "linear" and node.layer != "dense":
            weights = node["weights"]
            mask = np.kron(rng.random(weights.shape) < kept, np.ones((8, 4)))
            weights *= mask[: len(weights), : weights.shape[1]]
    return source


def every_operator(rng):
    """It streams, with tokens beside numbers, and several outputs on a slow clock."""
    g = Builder()
    x, words = g.input(Port("x", 6, TIME)), g.input(Port("words", 2, TIME, "token", 90))
    swapped = g.gather(words, [1, 0])
    embedded = g.lookup(rng.normal(size=(90, 13)), g.slice(swapped, 0, 1))
    mask = g.lookup([[0], [1]], g.slice(g.concat(words, swapped), 3, 1))
    seen = add_dense(g, g.window(g.concat(x, embedded), 3), 12, rng)
    h = add_cell(g, g.rms_normalize(seen, 1e-3), "lstm", 6, rng, mask=mask, h0=g.tanh(x), c0=rng.normal(size=6))
    shares = g.softmax(seen, 2, g.elementwise("greater", seen, 0))
    ratio = h / (g.elementwise("hypot", x, g.reduce_max(x)) + 0.5)
    both = g.matvec(shares, ratio) + g.reduce_sum(g.function("softplus", g.matvec(seen, g.slice(h, 1, 2), True)), 2)
    bounded = g.elementwise("min", g.elementwise("max", g.clip(x, -1, 2), h), rng.normal(size=6))
    first, second = (g.sample(each, 2, 3) for each in (both, g.window(bounded, 2)))
    return g.build({"first": g.softmax(first), "second": second, "third": add_cell(g, second, "rnn", 3, rng)})


def whole_sequences(rng):
    """It looks ahead, behind, backwards and at everything, with a stride, a fixed input and a fixed count of steps."""
    g = Builder()
    x, style = g.input(Port("x", 3, TIME)), g.input(Port("style", 2, None))
    words = g.input(Port("words", 1, TIME, "token", 5))
    near = g.concat(g.ahead(x, 2), g.lookup(rng.normal(size=(5, 2)), g.ahead(words, -1)), style)
    slow = g.sample(add_cell(g, near, "gru", 5, rng), 1, 2)
    back = g.reverse(add_cell(g, g.reverse(slow), "gru_reset_before", 9, rng))
    summary = add_dense(g, g.concat(g.whole(back, 4), g.whole(x, STEPS + 1), g.last(slow)), 4, rng)
    again = add_cell(g, g.repeat(summary, Timeline("", count=3)), "rnn", 2, rng)
    return g.build({"back": back, "summary": summary, "again": again})


def translator(rng):
    g = Builder()
    source, target = (g.input(Port(name, 1, Timeline(name), "token", 11)) for name in ("source", "target"))
    encoded = add_cell(g, g.lookup(rng.normal(size=(11, 4)), source), "gru", 6, rng)
    h = add_cell(g, g.lookup(rng.normal(size=(11, 4)), target), "gru", 6, rng, h0=g.last(encoded))
    memory = g.whole(encoded, STEPS)
    context = g.matvec(memory, g.softmax(g.matvec(memory, h)), transposed=True)
    return g.build({"y": add_dense(g, g.concat(h, context), 11, rng)})


def at_the_limits():
    """The operators that do not fuse, straight on the inputs and with attributes at the ends of their ranges."""
    g, full = Builder(), Format(0, -32769, 32768)
    a, b = (g.input(Port(name, 10, TIME, scale=(1.0,) * 10, offset=(0.0,) * 10)) for name in "ab")
    small = g.op("shift", [b], 10, bits=14)  # often zero
    results = [
        *(g.op("div", [a, divisor], 10, shift=shift) for divisor, shift in ((b, 15), (small, 0), (small, 15))),
        *(g.op("hypot", pair, 10) for pair in ([a, b], [small, small], [a, small])),
        *(g.op("softmax", [a, small], 10, groups=groups, shift=shift) for groups, shift in ((1, 0), (10, 3), (2, 12))),
        g.op("softmax", [small], 10, groups=1, shift=0),
        *(g.op("rms_normalize", [x], 10, gain=32767, epsilon=epsilon) for x in (a, small) for epsilon in (1, 2**50)),
        *(g.op("matvec", [a, g.slice(b, 0, 2)], 5, transposed=shift > 0, shift=shift) for shift in (0, 16, 62)),
        *(g.op("reduce_sum", [a], 2, multiplier=-32767, shift=shift) for shift in (0, 17)),
    ]
    y = Port("y", sum(each.size for each in results), TIME)
    graph = Graph([replace(node, format=full) for node in g.draft.nodes])
    graph.outputs["y"] = graph.add(Node("concat", tuple(each.index for each in results), y.size, format=full))
    stage = Stage(TIME, {name: Read(name, "row") for name in "ab"}, {"y": TIME})
    model = Model(g.ports, [replace(y, scale=(1.0,) * y.size, offset=(0.0,) * y.size)], [stage], [graph])
    verify(model)
    return Plan("at_the_limits", model, model)


def zoo():
    rng = np.random.default_rng(0)
    return [
        plan_of(recurrent_model("gru", 3, 17, 5), "odd_gru"),
        plan_of(recurrent_model("lstm", 5, 67, 35), "large_lstm", "int16"),
        plan_of(recurrent_model("gru_reset_before", 1, 1, 1), "refined_unit", "int16", refined=True),
        plan_of(pruned(recurrent_model("gru", 8, 72, 3), rng), "sparse_gru"),
        plan_of(every_operator(rng), "every_operator"),
        plan_of(whole_sequences(rng), "whole_sequences", "int16"),
        plan_of(translator(rng), "translator"),
        at_the_limits(),
    ]


def tangle(seed, streams):
    """Random wiring among few sizes, so that loops fuse, buffers are shared and states are read after they change."""
    rng, g = np.random.default_rng(seed), Builder()
    sizes = [1, 4, 9]

    def pick(options):
        return (
            options[-1 - min(int(rng.exponential(3)), len(options) - 1)] if rng.random() < 0.6 else rng.choice(options)
        )

    def value(size):
        fitting = [each for each in values if each.size == size]
        if fitting and rng.random() < 0.8:
            return pick(fitting)
        x = pick(values)
        if x.size >= size and rng.random() < 0.6:
            return g.slice(x, rng.integers(x.size - size + 1), size)
        return g.linear(random_matrix(rng, size, x.size), x, rng.normal(size=size))

    states = [g.state("s", size, TIME, rng.normal(size=size)) for size in rng.choice(sizes, 4)]
    values = [*states, g.input(Port("x", 4, TIME))]
    moves = [
        lambda size: value(size) + value(rng.choice([1, size])),
        lambda size: g.tanh(value(size) - rng.normal(size=size)),
        lambda size: g.sigmoid(value(size)) * value(size),
        lambda size: g.mix(g.sigmoid(value(size)), value(size), value(size)),
        lambda size: add_dense(g, g.concat(pick(values), pick(values)), size, rng),
        lambda size: g.concat(value(size), g.const(rng.normal(size=2))),
        lambda size: g.gather(x := pick(values), rng.integers(x.size, size=size)),
        lambda size: g.window(value(size), 3),
        lambda size: g.softmax(value(size)),
    ]
    for step in range(16):
        with g.layer(f"layer{step // 5}"):
            values.append(rng.choice(moves)(rng.choice(sizes)))
        if step == 10:
            for state in states:
                new = value(state.size)
                values.append(g.update(state, new if new.index <= values[4].index else g.clip(new, -3, 3)))
        if step > 10 and not streams:
            values.append(rng.choice([g.reverse, lambda x: g.ahead(x, rng.integers(-2, 3))])(pick(values)))
    first, period = rng.integers(3), rng.integers(1, 3)
    outputs = [g.concat(values[-1], values[4]), pick(values), value(4)]
    return g.build({f"y{index}": g.sample(y, first, period) for index, y in enumerate(outputs)})
