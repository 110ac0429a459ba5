import torch

from augray.recipes.finetune.jitter import apply_jitter

RAMP = torch.linspace(0, 1, 32).expand(40, 1, 32, 32)  # The value of a pixel is its horizontal position.


def test_half_of_a_batch_is_zoomed_without_flips_and_the_rest_is_unchanged():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        first, second = apply_jitter(RAMP, 0.3), apply_jitter(RAMP, 0.3)
    assert torch.equal(first[20:], RAMP[20:])
    assert not torch.equal(first[:20], second[:20])
    zooms = (first[:20, 0, 16, 20] - first[:20, 0, 16, 12]) / (8 / 31)
    assert 0.65 < zooms.min() < 0.85 < 1 < zooms.max() < 1.2
