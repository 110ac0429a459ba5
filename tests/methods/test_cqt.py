import numpy as np
import pytest

from augray.methods.cqt import ConstantQTransform, build_filter_bank
from tests.methods import reference_implementations
from tests.methods.helpers import (
    apply_method_by_name,
    compute_max_difference,
    make_method,
    make_noise_plane,
    make_photos,
    make_references,
)


@pytest.mark.parametrize(
    ("length", "band_count", "time_count"), [(224, 166, 12), (227, 166, 12), (32, 98, 4), (256, 170, 14)]
)
def test_cqt_shape_matches_matlab(length, band_count, time_count):
    assert (len(build_filter_bank(length, 12)), ConstantQTransform(12, length, 1).time_count) == (
        band_count,
        time_count,
    )


@pytest.mark.parametrize("length", [8, 9, 32, 41, 224, 227])
def test_cqt_and_its_inverse_match_the_reference_implementation(length):
    planes, transform = make_noise_plane(length, 5), ConstantQTransform(12, length, 5)
    expected = reference_implementations.Cqt().forward(planes[0])
    real, imaginary = transform.forward(planes)[0]
    np.testing.assert_allclose(real + 1j * imaginary, expected[transform.bands].ravel(), atol=0.01)

    # Every band is modified, so this also checks that the omitted bands do not affect the inverse.
    changed = expected * np.random.default_rng(0).normal(size=(*expected.shape, 2)).view(complex)[..., 0]
    computed_bands = changed[transform.bands].ravel()
    actual = transform.inverse(np.array([[computed_bands.real, computed_bands.imag]], np.float32))[0]
    np.testing.assert_allclose(actual, reference_implementations.Cqt().inverse(changed, (length, 5)), atol=0.01)


def test_drop_skips_band_zero_at_time_zero():
    images = make_photos(2, 32)
    coefficients = reference_implementations.Cqt().forward(images[0, ..., 1])
    skipped = np.zeros_like(coefficients)
    skipped[0, 0] = coefficients[0, 0]
    actual = apply_method_by_name(make_method("cqt", drop=1), make_references(images))["drop"]
    assert (
        compute_max_difference(
            actual[0, ..., 1],
            reference_implementations.round_to_uint8(reference_implementations.Cqt().inverse(skipped, (32, 32))),
        )
        <= 1
    )
