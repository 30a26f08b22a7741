import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgernn.training.pruning import block_mask


@given(st.integers(1, 21), st.integers(1, 30), st.sampled_from([1, 3, 4]), st.floats(0, 0.95))
def test_the_weakest_whole_blocks_go_and_every_gate_keeps_one(inputs, units, gates, sparsity):
    kernel = np.random.default_rng(0).normal(size=(inputs, gates * units))
    mask = block_mask(kernel, units, sparsity)
    kept, pruned = [], []
    for gate_kernel, gate_mask in zip(np.hsplit(kernel, gates), np.hsplit(mask, gates), strict=True):
        blocks = [np.s_[row : row + 4, unit : unit + 8] for row in range(0, inputs, 4) for unit in range(0, units, 8)]
        assert all(np.ptp(gate_mask[block]) == 0 for block in blocks) and gate_mask.any()
        strengths = sorted((np.mean(gate_kernel[block] ** 2), gate_mask[block].any()) for block in blocks)[:-1]
        kept += [strength for strength, stays in strengths if stays]
        pruned += [strength for strength, stays in strengths if not stays]
    assert max(pruned, default=0) <= min(kept, default=np.inf)
    assert np.sum(mask == 0) < sparsity * mask.size + 32
    assert not kept or np.mean(mask == 0) >= sparsity - 1e-6
