"""Widely used augmentations: torchvision's two policies, random resized crops and random erasing."""

import math
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field

from augray.common.arrays import Image
from augray.methods.global_rng import lock_global_rngs, seed_global_rngs
from augray.methods.image_conversion import to_pil
from augray.methods.operation import Operation, OperationInput, OperationOutput, make_random_operation
from augray.methods.registry import Bounds, FractionRange, PositiveRange, register_method


@register_method(version=1)
def trivialaugment(copies: int) -> list[Operation]:
    """One random change at a random strength (torchvision's TrivialAugmentWide)."""
    return [_make_policy_operation("TrivialAugmentWide")] * copies


@register_method(version=1)
def randaugment(
    copies: int,
    changes: Annotated[int, Field(ge=1, le=14)] = 2,
    magnitude: Annotated[int, Field(ge=0, le=30)] = 9,
) -> list[Operation]:
    """Random changes in a row at a fixed strength (torchvision's RandAugment)."""
    return [_make_policy_operation("RandAugment", num_ops=changes, magnitude=magnitude)] * copies


@register_method(version=1)
def resized_crop(
    copies: int, area: FractionRange = (0.35, 1), aspect: PositiveRange = (3 / 4, 4 / 3)
) -> list[Operation]:
    """A random rectangle, scaled up to the whole image."""

    def crop_image(image: Image, rng: Generator) -> np.ndarray:
        box = sample_box(image, rng, area, aspect, margin=0)
        return cv2.resize(image[box], image.shape[1::-1]) if box else image

    return [make_random_operation("crop", crop_image)] * copies


@register_method(version=1)
def random_erasing(
    copies: int, area: FractionRange = (0.02, 0.33), aspect: PositiveRange = (0.3, 3.3)
) -> list[Operation]:
    """A random rectangle made black."""

    def erase_box(image: Image, rng: Generator) -> Image:
        output = image.copy()
        if box := sample_box(image, rng, area, (1 / aspect[1], 1 / aspect[0]), margin=1):
            output[box] = 0
        return output

    return [make_random_operation("erase", erase_box)] * copies


def sample_box(
    image: Image, rng: Generator, area: Bounds, aspect: Bounds, margin: int, max_attempts: int = 10
) -> tuple[slice, slice] | None:
    """Sample a box with a uniform area fraction and a log-uniform width/height, or return None if no attempt fits.

    This is torchvision's distribution, without the import of PyTorch and its global generator.
    """
    height, width = image.shape[:2]
    for _ in range(max_attempts):
        area_draw, aspect_draw, top_draw, left_draw = rng.random(4).tolist()
        pixel_count = height * width * (area[0] + area_draw * (area[1] - area[0]))
        ratio = aspect[0] * (aspect[1] / aspect[0]) ** aspect_draw
        box_height, box_width = round(math.sqrt(pixel_count / ratio)), round(math.sqrt(pixel_count * ratio))
        if 0 < box_height <= height - margin and 0 < box_width <= width - margin:
            top, left = int(top_draw * (height - box_height + 1)), int(left_draw * (width - box_width + 1))
            return slice(top, top + box_height), slice(left, left + box_width)
    return None


def _make_policy_operation(class_name: str, **options: Any) -> Operation:
    def apply(inputs: OperationInput) -> OperationOutput:
        # Deferred, as planning and quick commands must not import PyTorch.
        from torchvision.transforms import InterpolationMode, v2

        policy = getattr(v2, class_name)(interpolation=InterpolationMode.BILINEAR, **options)

        def transform_image(image: Image, rng: Generator) -> Image:
            seed_global_rngs(rng)
            return np.asarray(policy(to_pil(image)))

        with lock_global_rngs():
            return inputs.map_images(transform_image)

    return Operation(class_name.lower(), apply)
