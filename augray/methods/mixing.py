"""Methods that mix an image and its label with those of a reference image: mixup and CutMix."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from augray.common.arrays import Image
from augray.methods.operation import Operation, OperationInput, OperationOutput, ReferenceSet
from augray.methods.pixels import ROUNDING_OFFSET
from augray.methods.registry import Positive, register_method


@register_method(version=1)
def mixup(copies: int, alpha: Positive = 0.2) -> list[Operation]:
    """A blend with a random training image, in a Beta(alpha, alpha) ratio."""

    def mix_images(image: Image, reference: Image, rng: Generator) -> tuple[Image, float]:
        weight = rng.beta(alpha, alpha)
        weight = max(weight, 1 - weight)  # So that every image dominates its own outputs.
        return blend_images(image, reference, weight), weight

    return [make_mixing_operation("mixup", mix_images, ReferenceSet.sample_any_class)] * copies


@register_method(version=1)
def cutmix(copies: int, alpha: Positive = 1) -> list[Operation]:
    """A rectangle pasted in from a random training image."""

    def mix_images(image: Image, reference: Image, rng: Generator) -> tuple[Image, float]:
        side_fraction = math.sqrt(1 - rng.beta(alpha, alpha))
        extents = [(int(rng.random() * length), int(side_fraction * length / 2)) for length in image.shape[:2]]
        box = tuple(slice(max(centre - half_side, 0), centre + half_side) for centre, half_side in extents)
        output = image.copy()
        output[box] = reference[box]
        return output, 1 - output[box].size / output.size

    return [make_mixing_operation("cutmix", mix_images, ReferenceSet.sample_any_class)] * copies


def make_mixing_operation(
    name: str,
    mix_images: Callable[[Image, Image, Generator], tuple[Image, float]],
    sample_reference: Callable[[ReferenceSet, int, Generator], int],
) -> Operation:
    """Make a soft-label operation. `mix_images(image, reference, rng)` returns the output and `image`'s weight."""

    def apply(inputs: OperationInput) -> OperationOutput:
        targets = inputs.copy_soft_labels()

        def transform_image(image: Image, rng: Generator, index: int, target: np.ndarray) -> Image:
            reference_index = sample_reference(inputs.references, index, rng)
            output, weight = mix_images(image, inputs.references.get_image(reference_index), rng)
            target *= weight
            target[inputs.references.labels[reference_index]] += 1 - weight
            return output

        return OperationOutput(inputs.map_images(transform_image, inputs.reference_indices, targets).images, targets)

    return Operation(name, apply, needs_references=True)


def blend_images(first: Image, second: Image, first_weight: float) -> Image:
    return np.asarray(cv2.addWeighted(first, first_weight, second, 1 - first_weight, ROUNDING_OFFSET))
