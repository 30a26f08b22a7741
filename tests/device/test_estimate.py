import pytest

from benchmarks.fit_estimate import FIRST_CHECK, measure
from benchmarks.generated import generated_case
from edgernn.device.estimate import estimate
from edgernn.targets import TARGETS, VARIANTS
from tests.device.plans import KINDS, plan_for
from tests.networks import recurrent_model
from tests.support import need_tools


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("seed", range(4))
def test_the_estimate_is_within_a_tenth_of_the_emulator_on_shapes_it_was_not_fitted_to(target, seed):
    """If this fails after a change to the kernels, run `python -m benchmarks.fit_estimate`."""
    need_tools(*TARGETS[target].missing_tools)
    precision = ("int8", "int16")[seed % 2]
    case = generated_case(FIRST_CHECK + seed, precision)
    found, usage = measure(case, TARGETS[target]), (case.plan.window, case.plan.hop, case.plan.max_steps)
    for model, sparsity in ((case.dense, case.sparsity), (case.plan.model, 0)):
        guess = estimate(model, target, precision, sparsity, *usage)
        for key in (found.unit, "flash", "ram"):
            assert guess[key] == pytest.approx(getattr(found, key), rel=0.1), key


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_has_an_estimate_on_every_target_with_no_tools(kind, monkeypatch):
    monkeypatch.setenv("PATH", "")
    plan = plan_for(kind)
    for name, target in (TARGETS | VARIANTS).items():
        for model in (plan.source, plan.model):
            guess = estimate(model, name, window=plan.window, hop=plan.hop, max_steps=plan.max_steps)
            assert guess["source"] == "estimated" and guess["ram"] > guess["stack"] > 0 and guess["flash"] > 0
            assert guess["nanoseconds" if target.is_host else "instructions"] > 0
            assert (guess["cycles"] is None) == (target.timing is None)


def test_sparsity_counts_only_once_the_kernels_can_use_it():
    model = recurrent_model("gru", 40, 128, 12)
    dense, light, heavy = (estimate(model, "cortex-m4", sparsity=share) for share in (0, 0.25, 0.75))
    assert light == dense
    assert heavy["cycles"] < dense["cycles"] / 2.3 and heavy["flash"] < dense["flash"] / 2.3
