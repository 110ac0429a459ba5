import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from augray.methods.dwt import WaveletTransform
from tests.methods import reference_implementations
from tests.methods.helpers import (
    SIDES,
    apply_method_by_name,
    apply_with_fixed_seeds,
    compute_max_difference,
    make_method,
    make_noise_plane,
    make_photos,
    make_references,
)


@given(st.sampled_from(["haar", "db2", "sym8", "bior2.2"]), SIDES, SIDES)
def test_dwt_matches_pywavelets(wavelet, height, width):
    planes = make_noise_plane(height, width)
    expected = reference_implementations.Dwt(wavelet).forward(planes[0])[[0, 2, 1, 3]].reshape(1, 4, -1)
    np.testing.assert_allclose(WaveletTransform(wavelet, height, width).forward(planes), expected, atol=0.01)


@pytest.mark.parametrize("shape", [(32, 32, 3), (41, 27, 1), (7, 10, 3)])
def test_haar_fast_path_matches_the_transform(shape):
    references = make_references(make_photos(8, *shape))
    fast_operations, general_operations = (
        make_method("dwt", wavelet=name, noise_scale="image").operations for name in ("haar", "db1")
    )
    for fast_operation, general_operation in zip(fast_operations, general_operations, strict=True):
        first, second = (
            apply_with_fixed_seeds(fast_operation, references),
            apply_with_fixed_seeds(general_operation, references),
        )
        assert compute_max_difference(first, second) <= 1
        assert (first != second).mean() < 0.001


def test_drop_is_independent_per_sub_band_and_skips_the_first_coefficient():
    images = np.tile(np.array([[250, 0], [0, 0]], np.uint8), (6, 32, 32))[..., None]  # Every coefficient is 125.
    actual = apply_method_by_name(make_method("dwt"), make_references(images))["drop"]
    nonzero_counts = np.rint(actual[:, ::2, ::2] / 62.5).astype(int)
    np.testing.assert_allclose(
        np.bincount(nonzero_counts.ravel()) / nonzero_counts.size, np.array([1, 4, 6, 4, 1]) / 16, atol=0.02
    )
    assert (nonzero_counts[:, 0, 0] == 4).all()
