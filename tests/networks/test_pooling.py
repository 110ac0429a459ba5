import numpy as np
import pytest
import scipy.fft
import torch

from augray.networks.pooling import pool_center, pool_layout, pool_std

MAPS = torch.randn(2, 4, 7, 7, generator=torch.Generator().manual_seed(0))


def test_layout_is_the_lowest_cosine_coefficients():
    coefficients = scipy.fft.dctn(MAPS.numpy(), axes=(2, 3))[..., :3, :3].reshape(2, 4, 9) / (4 * 49)
    assert np.allclose(pool_layout(MAPS), coefficients[..., 1:].swapaxes(1, 2).reshape(2, -1), atol=1e-6)


def test_center_is_a_weighted_mean_that_favours_the_middle():
    weights = pool_center(torch.eye(49).view(1, 49, 7, 7)).view(7, 7)
    assert weights.sum() == pytest.approx(1)
    assert weights[3, 3] > 100 * weights[0, 0]
    assert torch.allclose(weights, weights.T.flip(0))


def test_std_has_a_finite_gradient_on_constant_maps():
    assert torch.allclose(pool_std(MAPS), MAPS.std((2, 3), correction=0))
    constant_maps = torch.ones(1, 2, 3, 3, requires_grad=True)
    pool_std(constant_maps).sum().backward()
    assert constant_maps.grad.isfinite().all()
