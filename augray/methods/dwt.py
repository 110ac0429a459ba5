"""App10: one level of a two-dimensional discrete wavelet transform."""

from functools import lru_cache, partial
from typing import Annotated

import cv2
import numpy as np
import pywt
from numpy.random import Generator
from pydantic import AfterValidator

from augray.common.arrays import Floats, Image
from augray.errors import suggest_choice
from augray.methods.frequency_domain import (
    REFERENCE_COUNT,
    NoiseScale,
    add_image_scaled_noise,
    add_noise,
    compute_image_std,
    drop_coefficients,
    get_swap_probability,
    iterate_swap_masks,
    make_perturbation_operation,
    make_swap_operation,
    sample_references_per_image,
    to_planes,
)
from augray.methods.linear_algebra import BandedMatrix
from augray.methods.operation import Operation, OperationInput, OperationOutput, make_random_operation
from augray.methods.pixels import to_uint8
from augray.methods.randomness import sample_uint16
from augray.methods.registry import Fraction, Positive, Reading, register_method

_SKIP_COUNT = 1  # The first coefficient of each sub-band.


def _validate_wavelet(wavelet: str) -> str:
    wavelets = pywt.wavelist(kind="discrete")
    if wavelet not in wavelets:
        raise ValueError(f"PyWavelets has no such discrete wavelet. {suggest_choice(wavelet, wavelets)}")
    return wavelet


@register_method(version=1, alias="app10")
def dwt(
    reading: Reading = "code",
    wavelet: Annotated[str, AfterValidator(_validate_wavelet)] = "haar",
    drop: Fraction = 0.5,
    noise: Positive = 1,
    noise_scale: NoiseScale = "columns",
    swap: Fraction = 0.05,
) -> list[Operation]:
    """Wavelet coefficients dropped, made noisy, or swapped with same-class images'."""

    def apply_drop(coefficients: Floats, rng: Generator, image: Image) -> None:
        drop_coefficients(coefficients, rng, drop, skip_count=_SKIP_COUNT, tied=False)

    get_transform = partial(WaveletTransform, wavelet)
    drop_operation = make_perturbation_operation("drop", get_transform, apply_drop)
    if (wavelet, reading) == ("haar", "code"):  # A fast path: the same perturbations in the pixel domain.
        return [
            drop_operation,
            make_random_operation("noise", partial(_add_haar_noise, noise_scale, noise)),
            Operation("swap", partial(_swap_haar_blocks, swap), needs_references=True),
        ]
    apply_noise = partial(
        add_image_scaled_noise, reading=reading, noise_scale=noise_scale, gain=noise, skip_count=_SKIP_COUNT
    )
    return [
        drop_operation,
        make_perturbation_operation("noise", get_transform, apply_noise),
        make_swap_operation(
            get_transform,
            sample_references_per_image,
            probability=get_swap_probability(swap, reading),
            tied=reading == "code",
        ),
    ]


def _add_haar_noise(noise_scale: NoiseScale, gain: float, image: Image, rng: Generator) -> Image:
    """Adding x to a position's four Haar coefficients adds 2x to the top-left pixel of its 2×2 block."""
    corners = to_planes(image[None, ::2, ::2])
    scale = gain * compute_image_std(image, noise_scale)
    add_noise(corners.reshape(len(corners), 1, -1), rng, scale, skip_count=_SKIP_COUNT)
    output = image.copy()
    for channel, plane in enumerate(to_uint8(corners)):
        output[::2, ::2, channel] = plane
    return output


def _swap_haar_blocks(probability: float, inputs: OperationInput) -> OperationOutput:
    """Swapping a position's four Haar coefficients swaps its 2×2 block of pixels."""
    height, width, channel_count = inputs.images.shape[1:]

    def swap_blocks(image: Image, rng: Generator, index: int) -> Image:
        sources = inputs.references.images[np.array(inputs.references.sample_same_class(index, rng, REFERENCE_COUNT))]
        block_draws = cv2.merge(list(sample_uint16(rng, (channel_count, (height + 1) // 2, (width + 1) // 2))))
        draws = cv2.resize(block_draws, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)[:height, :width]
        output = image.reshape(height, -1).copy()
        for source, mask in zip(sources, iterate_swap_masks(draws.reshape(height, -1), probability), strict=True):
            cv2.copyTo(source.reshape(height, -1), mask, output)
        return output

    return inputs.map_images(swap_blocks, inputs.reference_indices)


@lru_cache(4)  # Building the matrices takes longer than applying them.
class WaveletTransform:
    """`pywt.dwt2` as banded matrix products, which are faster. The components are its cA, cV, cH and cD."""

    def __init__(self, wavelet: str, height: int, width: int) -> None:
        self._column_analysis, self._column_synthesis, self._band_height = _build_matrices(wavelet, height)
        self._row_analysis, self._row_synthesis, self._band_width = _build_matrices(wavelet, width)

    def forward(self, planes: Floats) -> Floats:
        quadrants = self._row_analysis.multiply_rows(self._column_analysis.multiply_columns(planes))
        bands = quadrants.reshape(-1, 2, self._band_height, 2, self._band_width).swapaxes(2, 3)
        return np.ascontiguousarray(bands).reshape(len(planes), 4, -1)

    def inverse(self, coefficients: Floats) -> Floats:
        bands = coefficients.reshape(-1, 2, 2, self._band_height, self._band_width)
        quadrants = bands.swapaxes(2, 3).reshape(len(bands), 2 * self._band_height, -1)
        return self._column_synthesis.multiply_columns(self._row_synthesis.multiply_rows(quadrants))


def _build_matrices(wavelet: str, length: int) -> tuple[BandedMatrix, BandedMatrix, int]:
    """Return the analysis and synthesis matrices and the sub-band length. An odd signal repeats its last value."""
    low_pass, high_pass = pywt.dwt(np.eye(length), wavelet, axis=0)
    synthesis = pywt.idwt(*np.split(np.eye(2 * len(low_pass)), 2), wavelet, axis=0)[:length]
    return BandedMatrix(np.vstack([low_pass, high_pass])), BandedMatrix(synthesis), len(low_pass)
