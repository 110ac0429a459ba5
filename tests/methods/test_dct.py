import numpy as np
from hypothesis import given

from augray.methods.dct import CosineTransform
from tests.methods import reference_implementations
from tests.methods.helpers import (
    SIDES,
    apply_method_by_name,
    make_low_contrast_images,
    make_method,
    make_noise_plane,
    make_references,
)


@given(SIDES, SIDES)
def test_dct_matches_scipy(height, width):
    def get_frequency_order(length):
        return [0, *(frequency for k in range(1, length) for frequency in (k, length - k))][:length]

    planes = make_noise_plane(height, width)
    expected = reference_implementations.Dct().forward(planes[0])[
        np.ix_(get_frequency_order(height), get_frequency_order(width))
    ]
    actual = CosineTransform(height, width).forward(planes).reshape(height, width) / np.sqrt(height * width)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_perturbations_preserve_the_mean():
    images = make_low_contrast_images(4, 32) // 2 + np.arange(4, dtype=np.uint8)[:, None, None, None] * 20
    for actual in apply_method_by_name(make_method("dct", drop=1, swap=1), make_references(images)).values():
        np.testing.assert_allclose(actual.mean(axis=(1, 2)), images.mean(axis=(1, 2)), atol=0.51)
