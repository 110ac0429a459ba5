"""The perturbations that App4, App5, App10 and App11 share."""

from functools import partial

import numpy as np
import pytest

from augray.methods.cqt import ConstantQTransform
from augray.methods.dct import CosineTransform
from augray.methods.dwt import WaveletTransform
from augray.methods.frequency_domain import swap_coefficients
from augray.methods.randomness import make_rng
from tests.methods import reference_implementations
from tests.methods.helpers import (
    apply_method_by_name,
    apply_with_fixed_seeds,
    compute_max_difference,
    make_low_contrast_images,
    make_method,
    make_noise_plane,
    make_photos,
    make_references,
)


def test_only_swap_needs_references():
    for name in ("dwt", "dct", "cqt"):
        assert [operation.needs_references for operation in make_method(name).operations] == [False, False, True]


@pytest.mark.parametrize("shape", [(13, 5), (22, 3), (3, 22), (65, 1), (41, 23), (64, 64)])
@pytest.mark.parametrize(
    "get_transform", [CosineTransform, partial(WaveletTransform, "db2"), partial(ConstantQTransform, 12)]
)
def test_coefficients_are_bitwise_independent_of_the_batch(get_transform, shape):
    transform, planes = get_transform(*shape), make_noise_plane(7 * shape[0], shape[1]).reshape(7, *shape)
    batched = transform.forward(planes)
    np.testing.assert_array_equal(batched, [transform.forward(plane[None])[0] for plane in planes])
    unbatched = [transform.inverse(coefficients[None].copy())[0] for coefficients in batched]
    np.testing.assert_array_equal(transform.inverse(batched), unbatched)


@pytest.mark.parametrize("shape", [(224, 224, 3), (41, 41, 1), (5, 18, 3), (1, 1, 1)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("dct", {}),
        ("dwt", {}),
        ("dwt", {"wavelet": "db4"}),
        ("cqt", {}),
        ("cqt", {"bins_per_octave": 2}),
        ("cqt", {"bins_per_octave": 24}),
        ("pca", {"components": 1}),
    ],
)
def test_zero_perturbation_reconstructs_the_image(name, parameters, shape):
    images = make_photos(4, *shape)
    for actual in apply_method_by_name(
        make_method(name, drop=0, noise=1e-9, swap=0, **parameters), make_references(images)
    ).values():
        np.testing.assert_array_equal(actual, images)


@pytest.mark.parametrize("name", ["dct", "pca"])
def test_drop_noise_and_swap_act_on_the_coefficients(name):
    images = make_low_contrast_images(12, 48) if name == "dct" else make_low_contrast_images(240, 24)
    labels = np.arange(len(images)) // 6  # Each image's references are then exactly the five others of its class.
    transform = reference_implementations.Dct() if name == "dct" else reference_implementations.Pca(images)
    actual = apply_method_by_name(make_method(name), make_references(images, labels), rows=range(6))

    def compute_coefficients(batch):
        return np.array([[transform.forward(image[..., c], c).ravel() for c in range(3)] for image in batch[:6]])

    original, (dropped, noisy, swapped) = compute_coefficients(images), map(compute_coefficients, actual.values())
    is_large = np.abs(original) > 5
    assert np.minimum(np.abs(dropped), np.abs(dropped - original)).max() < 1.5
    assert (np.abs(dropped)[is_large] < 1.5).mean() == pytest.approx(0.5, abs=0.03)
    assert (
        0.4
        < ((np.abs(dropped[:, 0]) < 1.5) == (np.abs(dropped[:, 1]) < 1.5))[is_large[:, 0] & is_large[:, 1]].mean()
        < 0.6
    )

    draws = (noisy - original) / (original.std(axis=2, ddof=1, keepdims=True) / 2)
    assert draws.std() == pytest.approx(12**-0.5, rel=0.05)
    assert np.abs(draws).max() < 0.65

    assert np.abs(swapped[:, None] - original).min(axis=1).max() < 1.5
    assert (np.abs(swapped - original) > 1.5).mean() == pytest.approx(1 - 0.95**5, abs=0.03)


def test_five_references_overwrite_in_order():
    coefficients = np.zeros((1, 2, 200_000), np.float32)
    swap_coefficients(coefficients, make_rng(""), [[np.full((2, 200_000), n, np.float32) for n in range(1, 6)]], 0.3)
    np.testing.assert_array_equal(coefficients[0, 0], coefficients[0, 1])
    expected = [0.7**5, *(0.3 * 0.7**later_count for later_count in (4, 3, 2, 1, 0))]
    np.testing.assert_allclose(np.bincount(coefficients[0, 0].astype(int)) / 200_000, expected, atol=0.004)


@pytest.mark.parametrize("name", ["dct", "dwt", "cqt", "pca", "colour_transfer"])
def test_references_have_the_same_class_and_exclude_the_image(name):
    images = np.broadcast_to(np.array([10, 60, 110, 160, 210], np.uint8)[:, None, None, None], (5, 16, 16, 3)).copy()
    images[:, ::2] += np.arange(1, 6, dtype=np.uint8)[:, None, None, None] * 4
    method = make_method(name) if name == "colour_transfer" else make_method(name, swap=1)
    actual = list(apply_method_by_name(method, make_references(images, [0, 1, 0, 1, 2])).values())[-1].astype(int)
    assert compute_max_difference(actual[:, 0] - actual[:, 1], (images[:, 0] - images[:, 1])[[2, 3, 0, 1, 4]]) <= 1


def test_code_reading_scales_noise_by_nested_standard_deviations():
    images = make_low_contrast_images(2, 64) // np.array([1, 2, 4], np.uint8) + 40
    images[:, :, ::2, 0] = 120
    scale = images[0].std(axis=0, ddof=1).std(axis=0, ddof=1).std(ddof=1) / 2
    added = apply_method_by_name(make_method("dwt", noise=10), make_references(images))["noise"][0] - images[0].astype(
        float
    )
    assert added[::2, ::2].std() == pytest.approx(10 * 2 * scale / 12**0.5, rel=0.04)
    assert not added[1::2].any() and not added[:, 1::2].any() and not added[0, 0].any()
    np.testing.assert_array_equal(
        apply_method_by_name(make_method("cqt"), make_references(images[..., :1]))["noise"], images[..., :1]
    )


@pytest.mark.parametrize(
    ("name", "transform"), [("dwt", reference_implementations.Dwt()), ("cqt", reference_implementations.Cqt())]
)
def test_text_reading_adds_one_constant(name, transform):
    references = make_references(make_low_contrast_images(1, 32))
    constant = references.images.std(ddof=1) + make_rng("0").uniform(-0.5, 0.5)
    expected = [
        transform.inverse(transform.forward(references.images[0, ..., c]) + constant, (32, 32)) for c in range(3)
    ]
    actual = apply_with_fixed_seeds(make_method(name, reading="text").operations[1], references)
    assert compute_max_difference(actual[0], reference_implementations.round_to_uint8(np.dstack(expected))) <= 1


@pytest.mark.parametrize(("reading", "fraction"), [("code", 1 - 0.95**5), ("text", 0.05)])
@pytest.mark.parametrize("name", ["dwt", "cqt"])
def test_swapped_fraction_depends_on_the_reading(name, reading, fraction):
    images = np.stack([np.full((128, 128, 3), level, np.uint8) for level in (80, 180)])
    actual = apply_method_by_name(make_method(name, reading=reading), make_references(images, [0, 0]))["swap"]
    assert (actual[0].mean() - 80) / 100 == pytest.approx(fraction, abs=0.015)
