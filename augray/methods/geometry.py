"""Flips, rotations and affine warps: App1 to App3, `dihedral`, `fixed_views` and `rotation`."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field

from augray.common.arrays import Image
from augray.common.views import FLIP, MIRROR, TRANSPOSE, VIEWS, ZOOM, ZOOM_FRACTION
from augray.methods.operation import Operation, make_deterministic_operation, make_random_operation
from augray.methods.pixels import get_scale_factors
from augray.methods.registry import Bounds, Fraction, PositiveRange, Range, Reading, register_method

# Samples a 3×3 affine matrix for (x, y, 1), with the origin at the image's centre.
_MatrixSampler = Callable[[Image, Generator], np.ndarray]
_ShearAngle = Annotated[float, Field(gt=-45, lt=45)]  # The matrix is singular at 45° on both axes.


@register_method(version=1, alias="app1", text_defaults={"zoom": (1, 2)})
def flip_zoom(reading: Reading = "code", flip: Fraction = 0.5, zoom: PositiveRange = (1, 1.2)) -> list[Operation]:
    """Two random flips and a zoom."""
    return _make_operations(reading, flip, {"zoom": partial(_sample_zoom, zoom, reading)}, text_output_count=3)


@register_method(version=1, alias="app2", text_defaults={"zoom": (1, 2), "shift": (0, 5)})
def affine(
    reading: Reading = "code",
    flip: Fraction = 0.5,
    zoom: PositiveRange = (1, 1.2),
    degrees: Range = (-10, 10),
    shift: Range = (-5, 5),
    shear: tuple[_ShearAngle, _ShearAngle] = (0, 30),
) -> list[Operation]:
    """Two random flips, a zoom, a small rotation, a shift and a shear."""
    samplers = {
        "zoom": partial(_sample_zoom, zoom, reading),
        "rotate": partial(_sample_rotation, degrees),
        "shift": partial(_sample_shift, shift),
        "shear": partial(_sample_shear, (min(shear), max(shear))),
    }
    return _make_operations(reading, flip, samplers, text_output_count=6)


@register_method(version=1, alias="app3", text_defaults={"zoom": (1, 2), "shift": (0, 5)})
def flip_rotate(
    reading: Reading = "code",
    flip: Fraction = 0.5,
    zoom: PositiveRange = (1, 1),
    degrees: Range = (-10, 10),
    shift: Range = (-5, 5),
) -> list[Operation]:
    """Two random flips, a small rotation and a shift."""
    samplers = {"rotate": partial(_sample_rotation, degrees), "shift": partial(_sample_shift, shift)}
    if zoom != (1, 1):  # Only the paper's text has a zoom in App3.
        samplers = {"zoom": partial(_sample_zoom, zoom, reading), **samplers}
    return _make_operations(reading, flip, samplers, text_output_count=4)


@register_method(version=1)
def dihedral() -> list[Operation]:
    """The seven other flips and quarter turns of the image."""
    # Lambdas, as OpenCV's functions have no __module__ and do not pickle reliably.
    transforms: dict[str, Callable[..., np.ndarray]] = {
        "mirror": lambda image, dst: cv2.flip(image, 1, dst),
        "flip": lambda image, dst: cv2.flip(image, 0, dst),
        "turn_180": lambda image, dst: cv2.flip(image, -1, dst),
        "turn_90": partial(_swap_axes, lambda image, dst: cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE, dst)),
        "turn_270": partial(_swap_axes, lambda image, dst: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE, dst)),
        "transpose": partial(_swap_axes, lambda image, dst: cv2.transpose(image, dst)),
        "antitranspose": partial(_swap_axes, lambda image, dst: cv2.flip(cv2.transpose(image), -1, dst)),
    }
    return [make_deterministic_operation(name, transform) for name, transform in transforms.items()]


@register_method(version=1)
def fixed_views(kind: Literal["mirror", "flips", "dihedral", "zoom", "mirror_zoom"] = "mirror") -> list[Operation]:
    """The views that predictions can be averaged over. A probe embeds them once for both uses."""
    return [
        replace(make_deterministic_operation(f"view_{view}", partial(_apply_view, view)), view=view)
        for view in VIEWS[kind][1:]
    ]


def _apply_view(view: int, image: Image, dst: Image) -> np.ndarray:
    """The counterpart of `augray.networks.views.apply_view`, which needs PyTorch."""
    image = image[:: -1 if view & FLIP else 1, :: -1 if view & MIRROR else 1]
    if view & ZOOM:
        offset = (1 - ZOOM_FRACTION) * (len(image) - 1) / 2
        matrix = np.array([[ZOOM_FRACTION, 0, offset], [0, ZOOM_FRACTION, offset]])
        image = cv2.warpAffine(image, matrix, image.shape[:2], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)  # type: ignore[assignment]
    return image.swapaxes(0, 1) if view & TRANSPOSE else image


@register_method(version=1)
def rotation(copies: int, degrees: Range = (-180, 180)) -> list[Operation]:
    """A rotation by any angle, with the corners filled by reflection."""
    # Black corners would appear in nearly every output and in no evaluation image.
    rotate_image = partial(_warp_image, partial(_sample_rotation, degrees), border_mode=cv2.BORDER_REFLECT)
    return [make_random_operation("rotate", rotate_image)] * copies


def _make_operations(
    reading: Reading, flip_probability: float, samplers: Mapping[str, _MatrixSampler], text_output_count: int
) -> list[Operation]:
    """The authors' code has one output per flip and per sampler. In the text, every output combines them all."""
    if reading == "text":
        sample_matrix = partial(_sample_combined_matrix, flip_probability, list(samplers.values()))
        return [make_random_operation("warp", partial(_warp_image, sample_matrix))] * text_output_count
    return [
        make_random_operation("mirror", partial(_flip_image, flip_probability, 1)),
        make_random_operation("flip", partial(_flip_image, flip_probability, 0)),
        *(make_random_operation(name, partial(_warp_image, sampler)) for name, sampler in samplers.items()),
    ]


def _flip_image(probability: float, axis: int, image: Image, rng: Generator) -> np.ndarray:
    return cv2.flip(image, axis) if rng.random() < probability else image


def _warp_image(
    sample_matrix: _MatrixSampler, image: Image, rng: Generator, border_mode: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    height, width = image.shape[:2]
    centre = np.array([(width - 1) / 2, (height - 1) / 2])
    matrix = sample_matrix(image, rng)[:2]
    matrix[:, 2] += centre - matrix[:, :2] @ centre
    return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_LINEAR, borderMode=border_mode)


def _swap_axes(transform: Callable[..., np.ndarray], image: Image, dst: Image) -> np.ndarray:
    """Apply a `transform` that exchanges height and width, and resize a non-square result to the input's shape."""
    height, width = image.shape[:2]
    return transform(image, dst=dst) if height == width else cv2.resize(transform(image, dst=None), (width, height))


def _sample_combined_matrix(
    flip_probability: float, samplers: Iterable[_MatrixSampler], image: Image, rng: Generator
) -> np.ndarray:
    matrix = np.diag([*np.where(rng.random(2) < flip_probability, -1.0, 1.0), 1.0])
    for sample_matrix in samplers:
        matrix = sample_matrix(image, rng) @ matrix
    return matrix


def _sample_zoom(factors: Bounds, reading: Reading, image: Image, rng: Generator) -> np.ndarray:
    x_factor = rng.uniform(*factors)
    y_factor = rng.uniform(*factors) if reading == "text" else x_factor
    return np.array([[x_factor, 0, 0], [0, y_factor, 0], [0, 0, 1]])


def _sample_rotation(degrees: Bounds, image: Image, rng: Generator) -> np.ndarray:
    angle = math.radians(rng.uniform(*degrees))
    return np.array([[math.cos(angle), math.sin(angle), 0], [-math.sin(angle), math.cos(angle), 0], [0, 0, 1]])


def _sample_shift(pixels: Bounds, image: Image, rng: Generator) -> np.ndarray:
    x_shift, y_shift = (rng.uniform(*pixels) * factor for factor in get_scale_factors(image))
    return np.array([[1, 0, x_shift], [0, 1, y_shift], [0, 0, 1]])


def _sample_shear(degrees: Bounds, image: Image, rng: Generator) -> np.ndarray:
    x_shear, y_shear = (math.tan(math.radians(rng.uniform(*degrees))) for _ in range(2))
    return np.array([[1, x_shear, 0], [y_shear, 1, 0], [0, 0, 1]])
