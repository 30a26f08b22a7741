import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgernn.errors import UnsupportedModel
from edgernn.ir.builder import TIME, Builder
from edgernn.ir.graph import EVERY_STEP
from edgernn.ir.interpret import Interpreter
from edgernn.ir.model import Port
from edgernn.ir.verify import verify_graph
from edgernn.passes.clocks import READY, starting_from_zeros, without_clocks


def strided_sum(first, period, initial=0):
    """The running sum of `x[first::period]`."""
    g = Builder()
    x = g.sample(g.input(Port("x", 2, TIME)), first, period)
    total = g.state("total", 2, x.timeline, initial)
    return g.build({"y": g.update(total, total + x)}).graphs[0]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 7), st.integers(2, 7), st.sampled_from([0, 3]))
def test_a_counter_and_a_ready_flag_stand_in_for_a_stride(first, period, initial):
    graph = starting_from_zeros(without_clocks(strided_sum(first, period, initial)))
    verify_graph(graph, integer=False)
    states = [graph.nodes[index] for index in graph.updates]
    assert {node.clock for node in graph.nodes} == {EVERY_STEP}
    assert states[-1]["name"] == READY and not any(state["initial"].any() for state in states)

    x = np.arange(80, dtype=np.float32).reshape(40, 1, 2)
    step, ready_outputs = Interpreter(graph), []
    for sample in x:
        y = step({"x": sample}, np.ones(1, bool))["y"]
        if step.held[max(graph.updates)].item():
            ready_outputs.append(y)
    np.testing.assert_array_equal(ready_outputs, initial + np.cumsum(x[first::period], axis=0))


def test_a_wait_too_long_for_a_16_bit_counter_is_refused():
    with pytest.raises(UnsupportedModel, match="32,767 steps"):
        without_clocks(strided_sum(0, 40_000))
