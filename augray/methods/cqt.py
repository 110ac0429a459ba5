"""App11: an invertible constant-Q nonstationary Gabor transform of each column."""

import math
from functools import lru_cache, partial
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from augray.common.arrays import Floats, Image
from augray.methods.frequency_domain import (
    NoiseScale,
    add_image_scaled_noise,
    drop_coefficients,
    get_swap_probability,
    make_perturbation_operation,
    make_swap_operation,
    sample_references_per_image,
)
from augray.methods.linear_algebra import BandedMatrix
from augray.methods.operation import Operation
from augray.methods.registry import Fraction, Positive, Reading, register_method

_MIN_BANDWIDTH = 4  # In DFT bins.
_MIN_COLUMN_LENGTH = 8  # Shorter columns are padded with their last pixel.


@register_method(version=1, alias="app11")
def cqt(
    reading: Reading = "code",
    bins_per_octave: Annotated[int, Field(ge=2, le=48)] = 12,
    drop: Fraction = 0.5,
    noise: Positive = 1,
    noise_scale: NoiseScale = "columns",
    swap: Fraction = 0.05,
) -> list[Operation]:
    """Constant-Q Gabor coefficients dropped, made noisy, or swapped with same-class images'."""

    # Drop and noise skip band 0 at time 0 in each column, which are the first `width` positions.
    def apply_drop(coefficients: Floats, rng: Generator, image: Image) -> None:
        drop_coefficients(coefficients, rng, drop, skip_count=image.shape[1])

    def apply_noise(coefficients: Floats, rng: Generator, image: Image) -> None:
        real_parts = coefficients[:, :1]
        add_image_scaled_noise(
            real_parts, rng, image, reading=reading, noise_scale=noise_scale, gain=noise, skip_count=image.shape[1]
        )

    get_transform = partial(ConstantQTransform, bins_per_octave)
    return [
        make_perturbation_operation("drop", get_transform, apply_drop),
        make_perturbation_operation("noise", get_transform, apply_noise),
        make_swap_operation(
            get_transform, sample_references_per_image, probability=get_swap_probability(swap, reading)
        ),
    ]


def build_filter_bank(length: int, bins_per_octave: int) -> list[tuple[int, int]]:
    """Return each band's centre and width in DFT bins: DC, positive frequencies, Nyquist, negative frequencies."""
    frequencies = 2 ** (np.arange(bins_per_octave * length.bit_length()) / bins_per_octave)
    frequencies = frequencies[frequencies < length / 2]
    relative_width = 2 ** (1 / bins_per_octave) - 2 ** (-1 / bins_per_octave)
    positive_bands = [(math.floor(frequency), relative_width * frequency) for frequency in frequencies]
    negative_bands = [(length - centre, width) for centre, width in reversed(positive_bands)]
    bands = [(0, 2), *positive_bands, (length // 2, length - 2 * frequencies[-1]), *negative_bands]
    return [(centre, max(math.floor(width + 0.5), _MIN_BANDWIDTH)) for centre, width in bands]


@lru_cache(4)  # Building the matrices takes longer than applying them.
class ConstantQTransform:
    """The components are the real and imaginary parts, and the positions are (band, time, column).

    The inverse reads only the lower half of the spectrum, so only the `bands` that overlap it are computed. Each band
    covers a few adjacent bins, so both directions are a DFT and a banded matrix product.
    """

    def __init__(self, bins_per_octave: int, height: int, width: int) -> None:
        self._width = width
        length = max(height, _MIN_COLUMN_LENGTH)
        half_length = length // 2 + 1
        bank = build_filter_bank(length, bins_per_octave)
        self.time_count = max(size for _, size in bank)

        offsets = [np.arange(size) - size // 2 for _, size in bank]
        windows = [0.5 + 0.5 * np.cos(2 * np.pi * offset / len(offset)) for offset in offsets]
        bins = [(centre + offset) % length for (centre, _), offset in zip(bank, offsets, strict=True)]
        overlap = np.bincount(np.concatenate(bins), np.concatenate(windows) ** 2)
        lower_bands = [band for band in range(len(bank)) if bins[band].min() < half_length]
        self.bands = sorted(lower_bands, key=lambda band: min(bank[band][0], length - bank[band][0]))

        atoms = np.zeros((len(self.bands), self.time_count, length), np.complex64)
        for atom, band in zip(atoms, self.bands, strict=True):
            phases = np.exp(2j * np.pi * np.outer(np.arange(self.time_count), offsets[band]) / self.time_count)
            np.add.at(atom.T, bins[band], (windows[band] * phases).T)
        rows = atoms.reshape(-1, length)

        # A real column's spectrum is stored as the interleaved real and imaginary parts of its lower half. The upper
        # half is the conjugate.
        to_half_spectrum = np.kron(np.eye(half_length), [1, 1j])
        to_full_spectrum = np.vstack([to_half_spectrum, to_half_spectrum[length - half_length : 0 : -1].conj()])
        analysis = rows @ to_full_spectrum.astype(np.complex64) * (2 / length)
        synthesis = rows[:, :half_length].conj() / overlap[:half_length] * (length / (2 * self.time_count))
        self._analysis = BandedMatrix(np.vstack([analysis.real, analysis.imag]))
        self._synthesis = BandedMatrix(_interleave_complex_rows(np.vstack([synthesis, 1j * synthesis]).T))

        padding = np.eye(height)[np.minimum(np.arange(length), height - 1)]
        self._dft = _interleave_complex_rows(np.fft.rfft(padding, axis=0)).astype(np.float32)
        self._inverse_dft = np.fft.irfft(to_half_spectrum, length, axis=0)[:height].astype(np.float32)

    def forward(self, planes: Floats) -> Floats:
        return self._analysis.multiply_columns(self._dft @ planes).reshape(len(planes), 2, -1)

    def inverse(self, coefficients: Floats) -> Floats:
        columns = coefficients.reshape(len(coefficients), -1, self._width)
        return self._inverse_dft @ self._synthesis.multiply_columns(columns)


def _interleave_complex_rows(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows.real, rows.imag], axis=1).reshape(2 * len(rows), -1)
