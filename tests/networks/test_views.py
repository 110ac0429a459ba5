import numpy as np
import pytest
import torch

from augray.common.views import VIEWS, ZOOM
from augray.networks.views import apply_view

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 5, 5, 3), np.uint8)


def test_dihedral_views_are_the_symmetries_of_a_square():
    mirrored = IMAGES[:, :, ::-1]
    expected = {np.rot90(images, count, (1, 2)).tobytes() for images in (IMAGES, mirrored) for count in range(4)}
    assert {apply_view(torch.tensor(IMAGES), view).numpy().tobytes() for view in VIEWS["dihedral"]} == expected
    assert np.array_equal(apply_view(torch.tensor(IMAGES), VIEWS["mirror"][1]), mirrored)


@pytest.mark.parametrize("size", [1, 8, 41])
def test_zoom_is_a_bilinear_enlargement_of_the_central_three_quarters(size):
    images = torch.tensor(np.random.default_rng(0).integers(0, 256, (2, size, size, 3), np.uint8))
    pixels = images.permute(0, 3, 1, 2).float()
    grid = torch.nn.functional.affine_grid(0.75 * torch.eye(2, 3).expand(2, 2, 3), pixels.shape, align_corners=False)
    expected = torch.nn.functional.grid_sample(pixels, grid, align_corners=False).permute(0, 2, 3, 1)
    assert (apply_view(images, ZOOM) - expected).abs().max() < 0.51
