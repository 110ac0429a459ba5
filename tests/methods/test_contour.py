import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from augray.methods import resolve_method
from tests.methods.helpers import (
    apply_contour,
    apply_method,
    compute_max_difference,
    make_method,
    make_photos,
    make_references,
)


def detect_canny_edges(luma):
    """Apply a Gaussian, Sobel, L1 magnitude, non-maximum suppression, and hysteresis between 100 and 200."""
    blurred = np.floor(ndimage.correlate(luma.astype(float), np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="mirror") + 0.5)
    y_gradient, x_gradient = (ndimage.sobel(blurred, axis, mode="nearest") for axis in (0, 1))
    magnitude = np.pad(np.abs(y_gradient) + np.abs(x_gradient), 1)
    ridge = np.zeros(luma.shape)
    for y, x in np.ndindex(luma.shape):
        dy, dx = [(0, 1), (1, 1), (1, 0), (1, -1)][
            round(np.arctan2(y_gradient[y, x], x_gradient[y, x]) / (np.pi / 4)) % 4
        ]
        centre, before, after = (magnitude[y + 1 + step * dy, x + 1 + step * dx] for step in (0, -1, 1))
        ridge[y, x] = centre * (centre > before and (centre > after if dy and dx else centre >= after))
    return 255 * ndimage.binary_propagation(ridge > 200, np.ones((3, 3)), mask=ridge > 100)


def test_contours_match_canny_edges():
    images = make_photos(4, 32, channels=1)
    expected = np.array([detect_canny_edges(image[..., 0]) for image in images])
    assert 0.05 < (expected > 0).mean() < 0.3
    assert (apply_contour(images)[..., 0] != expected).mean() < 0.002


def test_colour_images_use_the_contours_of_their_luma():
    images = make_photos(4, 32)
    lumas = np.array([np.atleast_3d(Image.fromarray(image).convert("L")) for image in images])
    assert (apply_contour(images) != apply_contour(lumas)).mean() < 0.01


def test_contours_are_detected_at_native_size():
    small = make_photos(6, 32)
    large = np.array([Image.fromarray(image).resize((224, 224)) for image in small])
    actual = apply_method(resolve_method("contour", {}, copies=1, native_size=32), make_references(large))[0].images
    assert (actual[:, 3::7, 3::7] != apply_contour(small)).mean() < 0.02
    assert apply_contour(large).mean() < actual.mean() / 5


@pytest.mark.parametrize("ratio", [0.7, 0.5])
@pytest.mark.parametrize("name", ["contour_mix", "contour_pair"])
def test_contour_blend_samples_a_reference_of_another_class(name, ratio):
    references = make_references(make_photos(9, 32), np.arange(9) % 3)
    (output,), edges = apply_method(make_method(name, ratio=ratio), references), apply_contour(references.images)
    for row, source in enumerate(references.images if name == "contour_mix" else edges):
        (reference_index,) = (
            n
            for n in range(9)
            if compute_max_difference(output.images[row], ratio * source + (1 - ratio) * edges[n]) < 0.51
        )
        assert references.labels[reference_index] != references.labels[row]
        np.testing.assert_allclose(
            output.targets[row], [ratio, 1 - ratio] @ np.eye(3)[references.labels[[row, reference_index]]], atol=1e-6
        )
