"""The three perturbations that App4, App5, App10 and App11 apply to transform coefficients: drop, noise and swap.

An image's coefficients are (channels, components, positions) float32, and are modified in place. The components are a
complex number's real and imaginary parts, or a wavelet transform's four sub-bands. With `tied`, the components at a
position share one random draw. The first `skip_count` positions are not modified.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, Protocol

import cv2
import numpy as np
from numpy.random import Generator

from augray.common.arrays import Floats, Image, ImageBatch
from augray.methods.linear_algebra import limit_blas_threads
from augray.methods.operation import Operation, OperationInput, OperationOutput, ReferenceSet
from augray.methods.pixels import make_chunks, to_uint8
from augray.methods.randomness import UINT16_LEVELS, sample_uint16
from augray.methods.registry import Reading

REFERENCE_COUNT = 5  # Reference images per swap.
_CHUNK_BYTES = 2**18  # Coefficients per transform call: enough to amortize its overhead, and within the CPU cache.
_MAX_REFERENCE_BYTES = 2**28  # Coefficients of reference images that are in memory at once.

NoiseScale = Literal["columns", "image"]
ReferenceCoefficients = Sequence[Sequence[Floats]]  # Indexed by channel, then reference: (components, positions).


class Transform(Protocol):
    """An invertible map from (planes, height, width) to (planes, components, positions), for one image size."""

    def forward(self, planes: Floats) -> Floats: ...

    def inverse(self, coefficients: Floats) -> Floats: ...


def drop_coefficients(
    coefficients: Floats, rng: Generator, probability: float, *, skip_count: int = 0, tied: bool = True
) -> None:
    """Set each coefficient to zero with `probability`, rounded to a multiple of 1/65536."""
    keep_mask = _sample_draws(coefficients, rng, tied) < round((1 - probability) * UINT16_LEVELS)
    keep_mask[..., :skip_count] = True
    coefficients *= keep_mask


def add_noise(coefficients: Floats, rng: Generator, scale: float | np.ndarray, *, skip_count: int = 0) -> None:
    """Add tied U(−0.5, 0.5) noise times `scale`, which is a scalar or has shape (channels,)."""
    noise = _sample_draws(coefficients, rng, tied=True).view(np.int16).astype(np.float32)
    noise *= np.asarray(scale, np.float32).reshape(-1, 1, 1) / UINT16_LEVELS
    noise[..., :skip_count] = 0
    coefficients += noise


def add_image_scaled_noise(
    coefficients: Floats,
    rng: Generator,
    image: Image,
    *,
    reading: Reading,
    noise_scale: NoiseScale,
    gain: float,
    skip_count: int,
) -> None:
    """Add the noise of App10 and App11, whose amplitude is a standard deviation of `image`'s pixels."""
    if reading == "text":
        coefficients += np.float32(gain * (compute_image_std(image, "image") + rng.uniform(-0.5, 0.5)))
    else:
        add_noise(coefficients, rng, gain * compute_image_std(image, noise_scale) / 2, skip_count=skip_count)


def swap_coefficients(
    coefficients: Floats,
    rng: Generator,
    references: ReferenceCoefficients,
    probability: float,
    *,
    skip_count: int = 0,
    tied: bool = True,
) -> None:
    """For each reference image in order, overwrite each coefficient with the reference's with `probability`."""
    component_count = coefficients.shape[1]
    skipped = coefficients[..., :skip_count].copy()
    for index, masks in enumerate(iterate_swap_masks(_sample_draws(coefficients, rng, tied), probability)):
        for destination, sources, mask in zip(coefficients, references, masks, strict=True):
            full_mask = mask if len(mask) == component_count else mask.repeat(component_count, axis=0)
            cv2.copyTo(sources[index], full_mask, destination)
    coefficients[..., :skip_count] = skipped


def iterate_swap_masks(draws: np.ndarray, probability: float) -> Iterator[np.ndarray]:
    """Yield, per reference image, the mask of the elements that it or a later one overwrites.

    Applying these nested masks in order is equivalent to independent swaps, and needs one uint16 draw per element.
    """
    for remaining_count in range(REFERENCE_COUNT, 0, -1):
        yield (draws < round((1 - (1 - probability) ** remaining_count) * UINT16_LEVELS)).view(np.uint8)


def get_swap_probability(probability: float, reading: Reading) -> float:
    """Return the probability per reference image. In the paper's text, `probability` is that of any swap."""
    return 1 - (1 - probability) ** (1 / REFERENCE_COUNT) if reading == "text" else probability


def sample_references_per_channel(references: ReferenceSet, index: int, rng: Generator) -> list[list[int]]:
    """Sample (channels, REFERENCE_COUNT) indices as App4 and App5 do: per channel, without replacement."""
    channel_count = references.images.shape[3]
    return [references.sample_same_class(index, rng, REFERENCE_COUNT, distinct=True) for _ in range(channel_count)]


def sample_references_per_image(references: ReferenceSet, index: int, rng: Generator) -> list[list[int]]:
    """Sample (channels, REFERENCE_COUNT) indices as App10 and App11 do: once for all channels, with replacement."""
    return [references.sample_same_class(index, rng, REFERENCE_COUNT)] * references.images.shape[3]


def compute_channel_stds(coefficients: Floats) -> np.ndarray:
    # Unlike np.std, einsum allocates no temporary array.
    count = coefficients[0].size
    sums = np.einsum("ijk->i", coefficients)
    squared_deviations = np.einsum("ijk,ijk->i", coefficients, coefficients) - sums**2 / max(count, 1)
    return np.sqrt(np.maximum(squared_deviations, 0) / max(count - 1, 1))


def compute_image_std(image: Image, noise_scale: NoiseScale) -> float:
    """For "columns", follow the authors' code: reduce by standard deviation over rows, columns and then channels."""
    values: np.ndarray = image if noise_scale == "columns" else image.ravel()
    while values.ndim:
        # As in MATLAB, and unlike np.std(ddof=1), a single value gives 0 and not NaN.
        centred = values.astype(np.float32)
        centred -= centred.sum(axis=0) / len(values)
        values = np.sqrt(np.einsum("i...,i...->...", centred, centred) / max(len(values) - 1, 1))
    return float(values)


def to_planes(images: ImageBatch) -> Floats:
    """Convert (images, height, width, channels) to (channels × images, height, width)."""
    _, height, width, channel_count = images.shape
    return np.array(cv2.split(images.reshape(-1, width, channel_count)), np.float32).reshape(-1, height, width)


def make_perturbation_operation(
    name: str, get_transform: Callable[[int, int], Transform], perturb: Callable[[Floats, Generator, Image], None]
) -> Operation:
    """Make an operation that applies `get_transform(height, width)`, `perturb` and the inverse to each image."""

    def apply(inputs: OperationInput) -> OperationOutput:
        with limit_blas_threads():
            transform = _ChunkedTransform(get_transform, inputs.images)
            images = transform.perturb_images(inputs.images, perturb, inputs.rngs, list(inputs.images))
        return OperationOutput(images, inputs.targets)

    return Operation(name, apply)


def make_swap_operation(
    get_transform: Callable[[int, int], Transform],
    sample_references: Callable[[ReferenceSet, int, Generator], list[list[int]]],
    **swap_options: Any,
) -> Operation:
    """Make an operation that calls `swap_coefficients` with `swap_options` in the transform's domain."""
    swap = partial(swap_coefficients, **swap_options)

    def apply(inputs: OperationInput) -> OperationOutput:
        indices = [
            sample_references(inputs.references, index, rng)
            for index, rng in zip(inputs.reference_indices, inputs.rngs, strict=True)
        ]
        images = np.empty_like(inputs.images)
        with limit_blas_threads():
            transform = _ChunkedTransform(get_transform, inputs.images)
            bytes_per_image = REFERENCE_COUNT * images.shape[3] * transform.plane_bytes
            for rows in make_chunks(len(images), max(_MAX_REFERENCE_BYTES // bytes_per_image, 1)):
                # No variable holds the references' coefficients, so they are freed before the next chunk's exist.
                images[rows] = transform.perturb_images(
                    inputs.images[rows],
                    swap,
                    inputs.rngs[rows],
                    transform.transform_references(inputs.references, indices[rows]),
                )
        return OperationOutput(images, inputs.targets)

    return Operation("swap", apply, needs_references=True)


class _ChunkedTransform:
    def __init__(self, get_transform: Callable[[int, int], Transform], images: ImageBatch) -> None:
        _, height, self._width, self._channel_count = images.shape
        self._transform = get_transform(height, self._width)
        (coefficients,) = self._transform.forward(np.zeros((1, height, self._width), np.float32))
        self._plane_shape, self.plane_bytes = coefficients.shape, coefficients.nbytes
        # OpenCV's DFT rounds differently for inputs of at most 64 values, so the chunk size would affect the output.
        self._planes_per_chunk = max(_CHUNK_BYTES // self.plane_bytes, 1) if height * self._width > 64 else 1

    def perturb_images(
        self, images: ImageBatch, perturb: Callable[..., None], rngs: Sequence[Generator], arguments: Sequence[Any]
    ) -> ImageBatch:
        outputs = np.empty(images.shape, np.uint8)
        for rows in make_chunks(len(images), max(self._planes_per_chunk // self._channel_count, 1)):
            coefficients = self._transform.forward(to_planes(images[rows]))
            by_image = coefficients.reshape(self._channel_count, -1, *self._plane_shape).swapaxes(0, 1)
            for image_coefficients, rng, argument in zip(by_image, rngs[rows], arguments[rows], strict=True):
                perturb(image_coefficients, rng, argument)
            channels = to_uint8(self._transform.inverse(coefficients)).reshape(self._channel_count, -1, self._width)
            cv2.merge(list(channels), outputs[rows].reshape(-1, self._width, self._channel_count))
        return outputs

    def transform_references(
        self, references: ReferenceSet, indices: Sequence[list[list[int]]]
    ) -> list[ReferenceCoefficients]:
        """Return the coefficients for (images, channels, REFERENCE_COUNT) `indices` into `references`.

        Adjacent images mostly have the same class and sample the same planes, so each plane is transformed once.
        """
        plane_ids = np.array(indices) * self._channel_count + np.arange(self._channel_count)[:, None]
        unique_plane_ids, plane_indices = np.unique(plane_ids, return_inverse=True)
        image_ids, channels = np.divmod(unique_plane_ids, self._channel_count)
        unique_image_ids, image_indices = np.unique(image_ids, return_inverse=True)
        images = references.images[unique_image_ids]
        coefficients = np.empty((len(unique_plane_ids), *self._plane_shape), np.float32)
        for rows in make_chunks(len(coefficients), self._planes_per_chunk):
            sources = zip(image_indices[rows].tolist(), channels[rows].tolist(), strict=True)
            planes = [cv2.extractChannel(images[index], channel) for index, channel in sources]
            coefficients[rows] = self._transform.forward(np.array(planes, np.float32))
        return [[[coefficients[index] for index in channel] for channel in image] for image in plane_indices.tolist()]


def _sample_draws(coefficients: Floats, rng: Generator, tied: bool) -> np.ndarray:
    channel_count, component_count, position_count = coefficients.shape
    return sample_uint16(rng, (channel_count, 1 if tied else component_count, position_count))
