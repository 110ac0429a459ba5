"""App6 to App8 against scikit-image, SciPy and their formulas."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import color

from augray.methods import colour
from augray.methods.randomness import make_rng
from tests.methods.helpers import (
    apply_method_by_name,
    apply_with_fixed_seeds,
    compute_max_difference,
    make_method,
    make_photos,
    make_references,
)
from tests.methods.reference_implementations import round_to_uint8

pytestmark = pytest.mark.filterwarnings("ignore:Conversion from CIE-LAB")


def test_contrast_stretch_maps_its_range_to_black_and_white():
    images = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1).repeat(3, axis=3)
    expected = round_to_uint8(255 * np.clip((images / 255 - 0.3) / 0.4, 0, 1))
    np.testing.assert_array_equal(
        apply_method_by_name(make_method("app6"), make_references(images))["contrast"], expected
    )


@pytest.mark.parametrize("name", ["app6", "app7"])
@pytest.mark.parametrize("size", [224, 112])
def test_sharpening_changes_only_lightness(name, size):
    images = make_photos(1, size)
    lab = color.rgb2lab(images[0])
    blurred = ndimage.gaussian_filter(lab[..., 0], size / 224, radius=size // 112, mode="nearest")
    lab[..., 0] += 2 * (lab[..., 0] - blurred)
    actual, expected = (
        apply_method_by_name(make_method(name), make_references(images))["sharpen"][0],
        round_to_uint8(255 * color.lab2rgb(lab)),
    )
    assert (
        np.quantile(np.abs(actual - expected.astype(int)), 0.999) <= 1
    )  # Colours out of gamut are clipped differently.


def test_colour_shift_adds_one_of_five_triples():
    images = make_photos(1, 16).repeat(60, axis=0)
    triples = [(20, -20, 20), (-20, 20, 20), (5, 0, 50), (50, 0, -10), (50, 0, -100)]
    actual = apply_method_by_name(make_method("app6"), make_references(images))["colour_shift"]
    assert {image.tobytes() for image in actual} == {
        round_to_uint8(images[0] + np.array(triple)).tobytes() for triple in triples
    }


@pytest.mark.parametrize(
    ("parameter", "bounds", "is_default"),
    [
        ("hue", (0.05, 0.15), True),
        ("hue", (-0.9, -0.4), False),
        ("saturation", (-0.4, -0.1), True),
        ("saturation", (0.2, 0.6), False),
        ("brightness", (-0.3, -0.1), True),
        ("brightness", (0.2, 0.4), False),
        ("contrast", (1.2, 1.4), True),
        ("contrast", (0.3, 0.6), False),
    ],
)
def test_jitter_changes_one_hsv_property(parameter, bounds, is_default):
    references = make_references(make_photos(4, 48))
    references.images[:, 0, :3] = [[0], [128], [255]]
    method = make_method("app7") if is_default else make_method("app7", **{parameter: bounds})
    (operation,) = (operation for operation in method.operations if operation.name == parameter)
    for row, actual in enumerate(apply_with_fixed_seeds(operation, references)):
        amount = make_rng(str(row)).uniform(*bounds)
        h, s, v = color.rgb2hsv(references.images[row]).transpose(2, 0, 1)
        expected_hsv = {
            "hue": [(h + amount) % 1, s, v],
            "saturation": [h, s + amount, v],
            "brightness": [h, s, v + amount],
            "contrast": [h, s, v.mean() + amount * (v - v.mean())],
        }
        assert compute_max_difference(actual, 255 * color.hsv2rgb(np.dstack(expected_hsv[parameter]).clip(0, 1))) < 0.6


def test_blur_is_gaussian_and_scales_with_the_image():
    references = make_references(make_photos(3, 112, 224))
    for row, actual in enumerate(apply_with_fixed_seeds(make_method("app7").operations[4], references)):
        sigmas = make_rng(str(row)).uniform(1, 6) * np.array([0.5, 1, 0])
        radii = np.ceil(2 * sigmas).astype(int).tolist()
        expected = ndimage.gaussian_filter(references.images[row].astype(float), sigmas, radius=radii, mode="nearest")
        assert compute_max_difference(actual, expected) <= 1.5


def test_histogram_matching_follows_histeq():
    source, reference = make_photos(2, 32)
    source[:4], source[4:6] = 0, 255
    actual = colour.match_histograms(source, reference)
    for channel in range(3):
        source_histogram, reference_histogram = (
            np.bincount(image[..., channel].ravel(), minlength=256) / 1024 for image in (source, reference)
        )
        for level in np.unique(source[..., channel]).tolist():
            rank = source_histogram[: level + 1].sum() - (source_histogram[level] / 2 if 0 < level < 255 else 0)
            expected = min(m for m in range(256) if reference_histogram.cumsum()[m] >= rank)
            assert set(actual[source[..., channel] == level, channel]) == {expected}


def test_reinhard_matches_moments_in_cielab():
    source, reference = make_photos(2, 48) // 2 + 60
    source_lab, reference_lab = color.rgb2lab(source), color.rgb2lab(reference)
    expected = (source_lab - source_lab.mean((0, 1))) * reference_lab.std((0, 1)) / source_lab.std(
        (0, 1)
    ) + reference_lab.mean((0, 1))
    assert compute_max_difference(colour.match_lab_moments(source, reference), 255 * color.lab2rgb(expected)) <= 1


def test_reinhard_does_not_amplify_rounding_error_in_a_grey_image():
    grey, reference = make_photos(1, 48, channels=1)[0].repeat(3, axis=2) // 2 + 60, make_photos(2, 48)[1] // 2 + 60
    assert color.rgb2lab(colour.match_lab_moments(grey, reference))[..., 1:].std(axis=(0, 1)).max() < 1


def test_both_colour_transfers_sample_the_same_reference():
    images = np.arange(20, 240, 20, dtype=np.uint8)[:, None, None, None] + np.zeros((4, 4, 3), np.uint8)
    actual = apply_method_by_name(make_method("app8"), make_references(images, [0] * len(images)))
    assert compute_max_difference(actual["histogram"], actual["reinhard"]) <= 1
    assert len(np.unique(actual["histogram"])) > 3
