"""App6 to App8: contrast, sharpness and colour. Every function here takes RGB images."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator, Field

from augray.common.arrays import Floats, Image
from augray.methods.operation import (
    Operation,
    OperationInput,
    OperationOutput,
    make_deterministic_operation,
    make_random_operation,
)
from augray.methods.pixels import ROUNDING_OFFSET, get_scale_factors, to_uint8
from augray.methods.randomness import make_rng
from augray.methods.registry import Bounds, Fraction, Positive, PositiveRange, Range, register_method

_Offset = Annotated[int, Field(ge=-255, le=255)]
_Shifts = Annotated[tuple[tuple[_Offset, _Offset, _Offset], ...], Field(min_length=1)]
_DEFAULT_SHIFTS = ((20, -20, 20), (-20, 20, 20), (5, 0, 50), (50, 0, -10), (50, 0, -100))
_LEVELS = np.arange(256.0)
_IDENTITY = np.eye(3)

# sRGB to CIELAB under D65.
_SRGB_TO_LINEAR = np.where(
    _LEVELS / 255 > 0.04045, ((_LEVELS / 255 + 0.055) / 1.055) ** 2.4, _LEVELS / 255 / 12.92
).astype(np.float32)
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_NORMALIZED_XYZ = _TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)
_TO_LAB = np.array([[0.0, 116, 0, -16], [500, -500, 0, 0], [0, 200, -200, 0]])


def _validate_increasing(bounds: Bounds) -> Bounds:
    if bounds[0] >= bounds[1]:
        raise ValueError("the first bound must be less than the second")
    return bounds


@register_method(version=1, alias="app6", needs_colour=True)
def enhance(
    contrast: Annotated[tuple[Fraction, Fraction], AfterValidator(_validate_increasing)] = (0.3, 0.7),
    sharpen: Positive = 2,
    sharpen_radius: Positive = 1,
    shifts: _Shifts = _DEFAULT_SHIFTS,
) -> list[Operation]:
    """Stretched contrast, sharpening, and a colour shift."""
    gain = 1 / (contrast[1] - contrast[0])
    matrix = np.column_stack([gain * _IDENTITY, np.full(3, ROUNDING_OFFSET - 255 * contrast[0] * gain)])
    return [
        make_deterministic_operation("contrast", lambda image, dst: cv2.transform(image, matrix, dst)),
        *_make_sharpen_and_shift_operations(sharpen, sharpen_radius, shifts),
    ]


@register_method(version=1, alias="app7", needs_colour=True)
def colour_jitter(
    hue: Range = (0.05, 0.15),
    saturation: Range = (-0.4, -0.1),
    brightness: Range = (-0.3, -0.1),
    contrast: PositiveRange = (1.2, 1.4),
    blur: PositiveRange = (1, 6),
    sharpen: Positive = 2,
    sharpen_radius: Positive = 1,
    shifts: _Shifts = _DEFAULT_SHIFTS,
) -> list[Operation]:
    """Hue, saturation, brightness and contrast jitter, blur, sharpening, and a colour shift."""

    def make_jitter_operation(name: str, adjust: Callable[[Image, float], Image], bounds: Bounds) -> Operation:
        return make_random_operation(name, lambda image, rng: adjust(image, rng.uniform(*bounds)))

    return [
        make_jitter_operation("hue", rotate_hue, hue),
        make_jitter_operation("saturation", add_saturation, saturation),
        make_jitter_operation("brightness", add_brightness, brightness),
        make_jitter_operation("contrast", scale_contrast, contrast),
        make_jitter_operation("blur", blur_image, blur),
        *_make_sharpen_and_shift_operations(sharpen, sharpen_radius, shifts),
    ]


@register_method(version=1, alias="app8", needs_colour=True)
def colour_transfer() -> list[Operation]:
    """The colours of a same-class image, by histogram specification and by Reinhard's method."""
    return [
        Operation("histogram", partial(_transfer_colours, match_histograms), needs_references=True),
        Operation("reinhard", partial(_transfer_colours, match_lab_moments), needs_references=True),
    ]


def rotate_hue(image: Image, turns: float) -> Image:
    hsv: np.ndarray = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] += np.float32(360 * (turns % 1))  # OpenCV reduces the hue modulo 360.
    return to_uint8(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, hsv))


def add_saturation(image: Image, amount: float) -> Image:
    hsv: np.ndarray = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 1] += np.float32(amount)
    cv2.threshold(hsv, 0, 0, cv2.THRESH_TOZERO, hsv)  # Only the saturation can be negative.
    if amount > 0:
        hsv[..., 1] = np.minimum(hsv[..., 1], 1)
    return to_uint8(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB, hsv))


def add_brightness(image: Image, amount: float) -> Image:
    return _map_hsv_value(image, lambda value: _LEVELS + 255 * amount)


def scale_contrast(image: Image, factor: float) -> Image:
    return _map_hsv_value(image, lambda value: (1 - factor) * cv2.mean(value)[0] + factor * _LEVELS)


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    sigmas = (sigma * factor for factor in get_scale_factors(image))
    x_kernel, y_kernel = (cv2.getGaussianKernel(2 * math.ceil(2 * std) + 1, std, cv2.CV_32F) for std in sigmas)
    return cv2.sepFilter2D(image, -1, x_kernel, y_kernel, borderType=cv2.BORDER_REPLICATE)


def sharpen_lightness(image: Image, amount: float, radius: float) -> Image:
    lab = _to_lab(image)
    lightness = cv2.extractChannel(lab, 0)
    lab[..., 0] = cv2.addWeighted(lightness, 1 + amount, blur_image(lightness, radius), -amount, 0)
    return _from_lab(lab)


def shift_colour(shifts: _Shifts, image: Image, rng: Generator) -> np.ndarray:
    return cv2.transform(image, np.column_stack([_IDENTITY, shifts[int(rng.random() * len(shifts))]]))


def match_histograms(image: Image, reference: Image) -> Image:
    """Map each level to the lowest level of `reference` whose cumulative count reaches the level's mid-rank.

    This is MATLAB's `histeq`. scikit-image's `match_histograms` interpolates, so its output differs.
    """
    counts, reference_counts = _compute_histograms(image), _compute_histograms(reference)
    ranks = 2 * counts.cumsum(axis=1)  # Doubled, so that mid-ranks are integers.
    ranks[:, 1:-1] -= counts[:, 1:-1]
    tables = list(map(np.searchsorted, 2 * reference_counts.cumsum(axis=1), ranks, strict=True))
    return np.asarray(cv2.LUT(image, np.dstack(tables).astype(np.uint8)))


def match_lab_moments(image: Image, reference: Image) -> Image:
    """Match the mean and standard deviation of each CIELAB channel to those of `reference` (Reinhard's method)."""
    lab = _to_lab(image)
    (mean, std), (reference_mean, reference_std) = cv2.meanStdDev(lab), cv2.meanStdDev(_to_lab(reference))
    gain = np.divide(reference_std, std, out=np.ones((3, 1)), where=std >= 1e-3)
    return _from_lab(cv2.transform(lab, np.hstack([np.diagflat(gain), reference_mean - gain * mean])))


def _make_sharpen_and_shift_operations(amount: float, radius: float, shifts: _Shifts) -> list[Operation]:
    return [
        make_deterministic_operation("sharpen", lambda image, dst: sharpen_lightness(image, amount, radius)),
        make_random_operation("colour_shift", partial(shift_colour, shifts)),
    ]


def _transfer_colours(transfer: Callable[[Image, Image], Image], inputs: OperationInput) -> OperationOutput:
    def transform_image(image: Image, rng: Generator, index: int, shared_seed: str) -> Image:
        # With the shared seed, both of the method's operations sample the same reference image.
        (reference_index,) = inputs.references.sample_same_class(index, make_rng(shared_seed), 1)
        return transfer(image, inputs.references.get_image(reference_index))

    return inputs.map_images(transform_image, inputs.reference_indices, inputs.shared_seeds)


def _map_hsv_value(image: Image, make_table: Callable[[np.ndarray], np.ndarray]) -> Image:
    """Map V through the 256 levels of `make_table(V)`. That scales a pixel's RGB, so no HSV conversion is needed."""
    channels = cv2.split(image)
    value = cv2.max(cv2.max(channels[0], channels[1]), channels[2])
    table = make_table(value).clip(0, 255)
    factors = cv2.LUT(value, (table / np.maximum(_LEVELS, 1)).astype(np.float32))
    output = cv2.merge([cv2.multiply(channel, factors, dtype=cv2.CV_8U) for channel in channels])
    if table[0]:  # Scaling cannot brighten black pixels.
        output[value == 0] = round(table[0])
    return np.asarray(output)


def _compute_histograms(image: Image) -> np.ndarray:
    return np.array([cv2.calcHist([image], [channel], None, [256], [0, 256]).ravel() for channel in range(3)], np.int64)


def _to_lab(image: Image) -> Floats:
    # OpenCV's COLOR_RGB2Lab interpolates in a coarse table, and Reinhard's method would amplify its errors.
    xyz = cv2.transform(cv2.LUT(image, _SRGB_TO_LINEAR), _TO_NORMALIZED_XYZ)
    # The transfer function is a cube root, extended near black by its tangent.
    tangent = cv2.addWeighted(xyz, 841 / 108, xyz, 0, 4 / 29)
    root = np.cbrt(xyz, out=xyz).clip(6 / 29, np.inf, out=xyz)
    return np.asarray(cv2.transform(cv2.min(root, tangent, root), _TO_LAB))


def _from_lab(lab: np.ndarray) -> Image:
    return np.asarray(cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255, beta=ROUNDING_OFFSET))
