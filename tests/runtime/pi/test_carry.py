import numpy as np

from edgernn.runtime.pi.carry import carry


def test_only_what_the_roots_reach_is_carried():
    exec(carry({"Beat": ("edgernn.ir.graph", "Clock")}), names := {"__name__": __name__})
    assert names["Beat"](2, 3).fires(5) and not {"Clock", "Graph", "np"} & set(names)


def test_two_things_of_one_name_stay_apart():
    roots = {"Tensor": ("edgernn.backends.tflite.subgraph", "Tensor"), "run": ("edgernn.ir.schedule", "run_stages")}
    exec(carry(roots), names := {"__name__": __name__})
    assert names["Tensor"]((2, 3), np.dtype(np.int16)).bytes == 12
    stage, ones = names["Stage"](None, {}, {"y": None}), names["Tensor_of_schedule"](np.ones((1, 2)))
    assert names["run"]([stage], [lambda inputs, alive: {"y": 7}], {"x": ones}, {})["y"].values == 7
