"""Choose the intensity range of 16-bit and float images, and detect images whose values are on another scale."""

from typing import NamedTuple

import numpy as np

from augray.config.preprocessing import ValueScale
from augray.data.formatting import format_count
from augray.data.raw_image import RawImage
from augray.errors import InputError

_MIN_DISTINCT_VALUES = 5
_MIN_OUTLIER_GAP = 3  # As a multiple of the span of the central values.
_MAX_RANGE_RATIO = 3  # Outliers stay in the range unless they widen it by more than this factor.
_MAX_OUTLIER_IMAGE_FRACTION = 0.1
_MAX_PEAK_RATIO = 3  # Two more bits multiply the values by 4.
_MIN_SCALE_RATIO = 10  # Four fewer bits divide them by 16. A smaller factor may be a dark exposure.


class ValueStatistics(NamedTuple):
    """Statistics of the finite values of one image. The last three are NaN if it has only a few distinct values."""

    minimum: float
    maximum: float
    low: float  # The limits without outliers, such as no-data values and hot pixels.
    high: float
    level: float  # The median magnitude of the non-zero values within those limits.


def compute_value_statistics(image: RawImage) -> ValueStatistics:
    values = np.sort(image.get_finite_values())
    # Distinct values count once each, so a no-data value is an outlier however many pixels have it.
    distinct = values[np.r_[True, values[1:] != values[:-1]]].astype(float)
    if len(distinct) < _MIN_DISTINCT_VALUES:
        return ValueStatistics(distinct[0], distinct[-1], np.nan, np.nan, np.nan)
    tail_length = len(distinct) // 20 + 1
    gaps = np.flatnonzero(np.diff(distinct) > _MIN_OUTLIER_GAP * (distinct[-1 - tail_length] - distinct[tail_length]))
    low = distinct[gaps[gaps < tail_length].max(initial=-1) + 1]
    high = distinct[gaps[gaps >= tail_length].min(initial=len(distinct) - 1)]
    inliers = values[(values >= low) & (values <= high) & (values != 0)]
    level = np.median(np.abs(inliers[:: len(inliers) // 1024 + 1].astype(float)))
    return ValueStatistics(distinct[0], distinct[-1], low, high, float(level))


def choose_intensity_range(statistics: np.ndarray) -> tuple[float, float] | None:
    """Return the range of the training images, or None if they have 8 bits.

    Args:
        statistics: One `ValueStatistics` per image, shape (images, 5). The row of an 8-bit image is NaN.

    Raises:
        InputError: The outliers may be the signal.
    """
    if np.isnan(statistics).all():
        return None
    minima, maxima, lows, highs, _ = statistics.T
    minimum, maximum = float(np.nanmin(minima)), float(np.nanmax(maxima))
    if scale := compute_value_scale(statistics):
        # `scale` omits images with few distinct values, such as masks, so it does not describe a dataset of them.
        is_representative = np.isfinite(lows).sum() >= np.isfinite(minima).sum() / 2
        if maximum - minimum > _MAX_RANGE_RATIO * (scale.high - scale.low) and is_representative:
            _check_outliers(np.where(minima < lows, minima, np.nan), scale, (minimum, maximum))
            _check_outliers(np.where(maxima > highs, maxima, np.nan), scale, (minimum, maximum))
            return scale.low, scale.high
    return minimum, maximum if maximum > minimum else minimum + max(1, abs(minimum))


def compute_value_scale(statistics: np.ndarray) -> ValueScale | None:
    _, _, lows, highs, levels = statistics[np.isfinite(statistics[:, -1])].T
    return ValueScale(low=lows.min(), high=highs.max(), min_level=levels.min()) if len(levels) else None


def find_minority_scale(statistics: np.ndarray) -> dict[int, str]:
    """If the images form two clusters that differ in peak and level, return an error message by row for the smaller."""
    _, _, lows, highs, levels = statistics.T
    peaks = np.maximum(np.abs(lows), np.abs(highs))
    rows = np.argsort(peaks)[: np.isfinite(peaks).sum()]
    for split_index in np.flatnonzero(peaks[rows[1:]] > _MAX_PEAK_RATIO * peaks[rows[:-1]]) + 1:
        dark_rows, bright_rows = rows[:split_index], rows[split_index:]
        ratios = [np.median(values[bright_rows]) / np.median(values[dark_rows]) for values in (peaks, levels)]
        # Another scale multiplies both by one factor, whereas bright objects mainly raise the peak.
        if min(ratios) >= _MIN_SCALE_RATIO and max(ratios) < _MAX_PEAK_RATIO * min(ratios):
            minority_rows, majority_rows = sorted((dark_rows, bright_rows), key=len)
            majority_range = lows[majority_rows].min(), highs[majority_rows].max()
            return {
                row: format_scale_mismatch((lows[row], highs[row]), majority_range) for row in minority_rows.tolist()
            }
    return {}


def describe_scale_mismatch(statistics: ValueStatistics, scale: ValueScale) -> str | None:
    """Return the error message for an image that is not on `scale`, or None. Comparisons with NaN are false."""
    _, _, low, high, level = statistics
    peak, scale_peak = max(abs(low), abs(high)), max(abs(scale.low), abs(scale.high))
    is_too_bright = peak > _MAX_PEAK_RATIO * scale_peak and level > _MAX_PEAK_RATIO * scale.min_level
    is_too_dark = peak * _MIN_SCALE_RATIO < scale_peak and level * 2 < scale.min_level
    is_far_outside = max(low - scale.high, scale.low - high) > scale.high - scale.low
    if is_too_bright or is_too_dark or is_far_outside:
        return format_scale_mismatch((low, high), (scale.low, scale.high))
    return None


def format_scale_mismatch(value_range: tuple[float, float], training_range: tuple[float, float]) -> str:
    return (
        f"its values run from {_format_range(*value_range)}, but those of most training images from "
        f"{_format_range(*training_range)}. Convert it to their scale, or train with an intensity_range for both"
    )


def _check_outliers(extremes: np.ndarray, scale: ValueScale, full_range: tuple[float, float]) -> None:
    """Raise unless the outliers are rare or share a few values. `extremes` is NaN for an image without any."""
    outliers = extremes[(extremes < scale.low) | (extremes > scale.high)]
    if len(np.unique(outliers)) > max(3, _MAX_OUTLIER_IMAGE_FRACTION * len(extremes)):
        raise InputError(
            f"The values of the training images run from {_format_range(scale.low, scale.high)}, except for a few "
            f"pixels in each of {format_count(len(outliers), 'image')}. If those are defects, set intensity_range: "
            f"[{scale.low:g}, {scale.high:g}]. If they are signal, set it to [{full_range[0]:g}, {full_range[1]:g}]."
        )


def _format_range(low: float, high: float) -> str:
    return f"{low:g} to {high:g}"
