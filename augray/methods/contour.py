"""The second paper's mixed contour augmentation: Canny edge maps, alone or blended across classes."""

import cv2
import numpy as np
from numpy.random import Generator

from augray.common.arrays import Image
from augray.methods.mixing import blend_images, make_mixing_operation
from augray.methods.operation import Operation, ReferenceSet, make_deterministic_operation
from augray.methods.registry import Bounds, Fraction, PositiveRange, register_method

_DEFAULT_THRESHOLDS = (100, 200)


@register_method(version=1)
def contour(thresholds: PositiveRange = _DEFAULT_THRESHOLDS, native_size: int | None = None) -> list[Operation]:
    """The image's edge map, with its label."""
    return [make_deterministic_operation("contour", lambda image, dst: detect_edges(image, thresholds, native_size))]


@register_method(version=1)
def contour_mix(
    ratio: Fraction = 0.7, thresholds: PositiveRange = _DEFAULT_THRESHOLDS, native_size: int | None = None
) -> list[Operation]:
    """The image blended with the edge map of an image of another class."""

    def mix_images(image: Image, reference: Image, rng: Generator) -> tuple[Image, float]:
        return blend_images(image, detect_edges(reference, thresholds, native_size), ratio), ratio

    return [make_mixing_operation("contour_mix", mix_images, ReferenceSet.sample_other_class)]


@register_method(version=1)
def contour_pair(
    ratio: Fraction = 0.7, thresholds: PositiveRange = _DEFAULT_THRESHOLDS, native_size: int | None = None
) -> list[Operation]:
    """The image's edge map blended with that of an image of another class."""

    def mix_images(image: Image, reference: Image, rng: Generator) -> tuple[Image, float]:
        edges = detect_edges(image, thresholds, native_size)
        return blend_images(edges, detect_edges(reference, thresholds, native_size), ratio), ratio

    return [make_mixing_operation("contour_pair", mix_images, ReferenceSet.sample_other_class)]


def detect_edges(image: Image, thresholds: Bounds, native_size: int | None) -> Image:
    """Return white Canny edges on black, detected at `native_size` because an upscaled image is too smooth."""
    height, width, channel_count = image.shape
    luma: np.ndarray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if channel_count == 3 else image
    if native_size and native_size < max(height, width):
        scale = native_size / max(height, width)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        luma = cv2.resize(luma, size, interpolation=cv2.INTER_CUBIC)  # INTER_AREA would blur it a second time.
    edges = cv2.Canny(cv2.GaussianBlur(luma, (3, 3), 0), *thresholds)
    return np.asarray(cv2.merge([cv2.resize(edges, (width, height))] * channel_count), np.uint8).reshape(image.shape)
