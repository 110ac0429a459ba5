"""Choose the preprocessing from the training images, and check that it preserves their content."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from augray.config.data import DataSpec
from augray.config.preprocessing import Preprocessing
from augray.data.file_metadata import FileMetadata
from augray.data.formatting import format_count, format_list, format_quoted_list
from augray.data.intensity import (
    ValueStatistics,
    choose_intensity_range,
    compute_value_scale,
    describe_scale_mismatch,
    find_minority_scale,
)
from augray.data.sources.sample_index import Sample
from augray.data.transparency import choose_background
from augray.errors import InputError

_MIN_EXTREME_ASPECT_RATIO = 10
_MAX_DOWNSCALE_FACTOR = 4  # Of the long side of such an image.
_MAX_AFFECTED_FRACTION = 0.1  # Of a class. Fewer such images are stray banners, and are listed.
_COLOR_STEP = 4  # Blank images whose levels have the same quotient are indistinguishable.


def compute_native_size(sizes: np.ndarray, spec: DataSpec) -> int:
    sizes = _apply_region(sizes, spec)
    sides = sizes.min(axis=1) if spec.fit == "crop" else sizes.max(axis=1)
    return int(np.sort(sides)[len(sides) // 2])


def choose_preprocessing(training: FileMetadata, spec: DataSpec, size: int) -> Preprocessing:
    return Preprocessing(
        size=size,
        channels=3 if training.colour.any() else 1,
        fit=spec.fit,
        intensity_range=spec.intensity_range or choose_intensity_range(training.statistics),
        region=spec.region,
        bands=spec.bands,
        background=choose_background(training.is_hidden),
        value_scale=compute_value_scale(training.statistics),
    )


def find_mixed_scales(training: FileMetadata, paths: Sequence[str]) -> dict[str, str]:
    """Return, by path, the error message of each training image that is on another scale than most."""
    return {paths[row]: message for row, message in find_minority_scale(training.statistics).items()}


def find_scale_mismatches(metadata: FileMetadata, paths: Sequence[str], preprocessing: Preprocessing) -> dict[str, str]:
    """Return, by path, the error message of each image that is on another scale than the training images."""
    if not (scale := preprocessing.value_scale):
        return {}
    messages = (describe_scale_mismatch(ValueStatistics(*row), scale) for row in metadata.statistics.tolist())
    return {path: message for path, message in zip(paths, messages, strict=True) if message}


def check_aspect_ratios(samples: Sequence[Sample], sizes: np.ndarray, spec: DataSpec, size: int) -> list[str]:
    """Raise if making the images square would discard most of a class's detail. Warn if it affects few images."""
    sizes = _apply_region(sizes, spec)
    long_sides = sizes.max(axis=1)
    is_affected = long_sides >= _MIN_EXTREME_ASPECT_RATIO * sizes.min(axis=1)
    if spec.fit != "crop":
        is_affected &= (long_sides > _MAX_DOWNSCALE_FACTOR * size) & ("fit" not in spec.model_fields_set)
    if not (affected_samples := list(compress(samples, is_affected))):
        return []
    width, height = sizes[is_affected][0].tolist()
    long_side, short_side = max(width, height), min(width, height)
    effect = (
        f"fit: crop keeps {short_side / long_side:.0%} of it"
        if spec.fit == "crop"
        else f"At {size} px its long side shrinks by a factor of {long_side / size:.0f}, which erases small details"
    )
    message = (
        f"The aspect ratio is {_MIN_EXTREME_ASPECT_RATIO}:1 or more in {format_count(len(affected_samples), 'image')}, "
        f"such as {affected_samples[0].path} ({width}×{height}). {effect}. Cut such images into tiles that share a "
        "group, or set region to the part that matters. To shrink them anyway, set fit to squash or pad."
    )
    if _find_affected_classes(affected_samples, samples, _MAX_AFFECTED_FRACTION):
        raise InputError(message)
    return [message]


def check_blank_images(
    samples: Sequence[Sample],
    digests: Sequence[str],
    blank_colors: Mapping[int, Sequence[int]],
    preprocessing: Preprocessing,
) -> list[str]:
    """Raise if two classes decode to the same single color. One blank class may be valid, and gives a warning.

    Args:
        samples: Every image.
        digests: Those of the files. A few identical files are reported as duplicates instead.
        blank_colors: The color of each blank image, by row.
        preprocessing: The settings that may be the cause.
    """
    rows_by_color = defaultdict(list)
    for row, color in blank_colors.items():
        rows_by_color[tuple(level // _COLOR_STEP for level in color)].append(row)
    for rows in rows_by_color.values():
        classes = _find_affected_classes([samples[row] for row in rows], samples, 0.5) if len(rows) > 1 else []
        if len(classes) > 1 and len({digests[row] for row in rows}) > 2 * len(classes):
            keys = [key for key in ("region", "intensity_range", "bands") if getattr(preprocessing, key)]
            keys += ["fit"] if preprocessing.fit == "crop" else []
            advice = f"Change {' or '.join(keys)}" if keys else "Set a larger size, or export them with more contrast"
            raise InputError(
                f"Most images of {format_quoted_list(classes, 5)} are blank and alike once decoded, such as "
                f"{samples[rows[0]].path}. {advice}."
            )
    if not blank_colors:
        return []
    paths = format_list((samples[row].path for row in blank_colors), 3)
    return [f"Blank once decoded: {len(blank_colors):,} ({paths})."]


def _find_affected_classes(affected: Sequence[Sample], samples: Sequence[Sample], min_fraction: float) -> list[str]:
    class_sizes, counts = (Counter(sample.label for sample in subset) for subset in (samples, affected))
    return [label for label, count in counts.items() if count >= min_fraction * class_sizes[label]]


def _apply_region(sizes: np.ndarray, spec: DataSpec) -> np.ndarray:
    if not spec.region:
        return sizes
    left, top, right, bottom = spec.region
    return np.broadcast_to([right - left, bottom - top], sizes.shape)
