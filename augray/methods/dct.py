"""App5: the orthonormal two-dimensional DCT-II of each whole channel."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from augray.common.arrays import Floats, Image, Indices
from augray.methods.frequency_domain import (
    add_noise,
    compute_channel_stds,
    drop_coefficients,
    make_perturbation_operation,
    make_swap_operation,
    sample_references_per_channel,
)
from augray.methods.operation import Operation
from augray.methods.registry import Fraction, Positive, register_method

_SKIP_COUNT = 1  # The DC coefficient.


@register_method(version=1, alias="app5")
def dct(drop: Fraction = 0.5, noise: Positive = 1, swap: Fraction = 0.05) -> list[Operation]:
    """Cosine coefficients dropped, made noisy, or swapped with same-class images'."""

    def apply_drop(coefficients: Floats, rng: Generator, image: Image) -> None:
        drop_coefficients(coefficients, rng, drop, skip_count=_SKIP_COUNT)

    def apply_noise(coefficients: Floats, rng: Generator, image: Image) -> None:
        add_noise(coefficients, rng, noise * compute_channel_stds(coefficients) / 2, skip_count=_SKIP_COUNT)

    return [
        make_perturbation_operation("drop", CosineTransform, apply_drop),
        make_perturbation_operation("noise", CosineTransform, apply_noise),
        make_swap_operation(CosineTransform, sample_references_per_channel, probability=swap, skip_count=_SKIP_COUNT),
    ]


class CosineTransform:
    """Makhoul's algorithm, which takes half the time of SciPy's `dctn`: permute, apply a real DFT, rotate each bin.

    Along each axis the frequencies are ordered 0, 1, n − 1, 2, n − 2, and so on. The coefficients are scaled by
    √(height · width), which affects no perturbation.
    """

    def __init__(self, height: int, width: int) -> None:
        self._height, self._width = height, width
        self._row_order, self._inverse_row_order = _compute_permutations(height)
        self._column_order, self._inverse_column_order = _compute_permutations(width)

    def forward(self, planes: Floats) -> Floats:
        rows = planes.take(self._row_order, axis=1).reshape(-1, self._width)
        columns = _apply_dct(cv2.transpose(rows), self._height).take(self._column_order, axis=0)
        return _apply_dct(cv2.transpose(columns), self._width).reshape(len(planes), 1, -1)

    def inverse(self, coefficients: Floats) -> Floats:
        columns = cv2.transpose(_invert_dct(coefficients.reshape(-1, self._width), self._width))
        rows: np.ndarray = cv2.transpose(_invert_dct(columns.take(self._inverse_column_order, axis=0), self._height))
        return rows.reshape(-1, self._height, self._width).take(self._inverse_row_order, axis=1)


def _apply_dct(signals: np.ndarray, length: int) -> Floats:
    """Transform, in place, each consecutive run of `length` permuted samples."""
    rows = signals.reshape(-1, length)
    cv2.dft(rows, rows, cv2.DFT_ROWS)
    _multiply_twiddle_factors(rows, exponent=1)
    return signals


def _invert_dct(signals: np.ndarray, length: int) -> Floats:
    rows = signals.reshape(-1, length)
    _multiply_twiddle_factors(rows, exponent=-1)
    cv2.idft(rows, rows, cv2.DFT_ROWS | cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
    return signals


def _multiply_twiddle_factors(rows: np.ndarray, exponent: int) -> None:
    # OpenCV packs a row as its real first bin, its complex bins and, for an even length, its real last bin. That bin
    # and the next row's first form one complex value with factor 1, so a single, much faster product covers all rows.
    pairs = rows[:, 1:] if rows.shape[1] % 2 else rows.reshape(-1)[1:-1]
    bins = pairs.view(np.complex64)
    bins *= _compute_twiddle_factors(rows.shape[1], bins.shape[-1], exponent)


@lru_cache(32)
def _compute_twiddle_factors(length: int, count: int, exponent: int) -> np.ndarray:
    factors = np.sqrt(2) * np.exp(0.5j * np.pi * np.arange(1, (length + 1) // 2) / length)
    return np.resize(np.append(factors**exponent, 1), count).astype(np.complex64)


def _compute_permutations(length: int) -> tuple[Indices, Indices]:
    """Return the sample order (0, odd indices ascending, the other even indices descending) and its inverse."""
    order = np.r_[0, np.arange(1, length, 2), np.arange(2, length, 2)[::-1]]
    return order, np.argsort(order)
