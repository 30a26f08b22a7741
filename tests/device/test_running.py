import pytest

from edgernn.device.running import run_on
from edgernn.targets import TARGETS, VARIANTS, find_target
from tests.device.plans import KINDS, assert_interpreters_bits, integers_for, plan_for
from tests.support import need_tools


@pytest.mark.parametrize("target", TARGETS | VARIANTS)
def test_every_target_gives_the_interpreters_bits(target):
    need_tools(*find_target(target).missing_tools)
    plan = plan_for("plain")
    inputs = integers_for(plan, [1, 300, 7])
    assert_interpreters_bits(plan, inputs, run_on(plan, inputs, target))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_runs_on_a_target_even_past_its_planned_length(kind):
    need_tools(*find_target("cortex-m4").missing_tools)
    plan = plan_for(kind)
    inputs = integers_for(plan, [12, 4, 17])
    assert_interpreters_bits(plan, inputs, run_on(plan, inputs, "cortex-m4"))
