"""Build the `DatasetReport`, and format it for the terminal and the HTML report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from augray.common.arrays import Indices
from augray.config.preprocessing import Preprocessing
from augray.data.duplicates import Duplicates
from augray.data.file_metadata import FileMetadata
from augray.data.formatting import format_count, format_list
from augray.data.leakage_warnings import find_leakage_warnings
from augray.data.sources.sample_index import ROLES, SampleIndex
from augray.storage.dataset_report import DatasetReport, LabelConflict

_MIN_GREY_LEVELS = 16


def build_report(
    index: SampleIndex,
    classes: Sequence[str],
    metadata: FileMetadata,
    preprocessing: Preprocessing,
    duplicates: Duplicates,
    decode_warnings: Sequence[str],
) -> DatasetReport:
    paths, labels = index.paths, [sample.label for sample in index.samples]
    label_counts, role_counts = Counter(labels), Counter(index.roles)
    sizes = metadata.sizes[np.argsort(metadata.sizes.prod(axis=1), kind="stable")].tolist()
    value_ranges = metadata.statistics[np.isfinite(metadata.statistics[:, 0]), :2]
    exact_ids, near_sets = duplicates.exact_duplicate_ids, _list_duplicate_sets(duplicates.near_duplicate_ids)
    aligned_ids = duplicates.aligned_duplicate_ids
    shifted_sets = [[paths[row] for row in rows] for rows in near_sets if len(set(aligned_ids[rows])) > 1]
    choices = list(index.notes)
    if preprocessing.background is not None:
        choices.append(f"Transparent pixels become grey level {preprocessing.background}, as white would hide content.")
    return DatasetReport(
        images=len(paths),
        classes={name: label_counts[name] for name in classes},
        roles={role: role_counts[role] for role in ROLES if role_counts[role]} if len(role_counts) > 1 else {},
        groups=len({sample.group for sample in index.samples} - {""}),
        sizes={"smallest": sizes[0], "median": sizes[len(sizes) // 2], "largest": sizes[-1]},
        is_grey=preprocessing.channels == 1,
        deep_images=len(value_ranges),
        intensity_range=preprocessing.intensity_range,
        duplicates=[[paths[row] for row in rows] for rows in _list_duplicate_sets(exact_ids)],
        near_duplicates=[
            [paths[row] for row in rows] for rows in _list_duplicate_sets(aligned_ids) if len(set(exact_ids[rows])) > 1
        ],
        conflicts=[
            LabelConflict(paths=[paths[row] for row in rows], labels=[labels[row] for row in rows])
            for rows in near_sets
            if len({labels[row] for row in rows}) > 1
        ],
        passed_over={reason: ignored_paths for reason, ignored_paths in index.ignored_paths.items() if ignored_paths},
        bad_files=index.invalid_files,
        choices=choices,
        warnings=[
            *decode_warnings,
            *_find_range_warnings(value_ranges, preprocessing),
            *find_leakage_warnings(index.samples),
        ],
        shifted_duplicates=shifted_sets if duplicates.includes_shifted else None,
    )


def format_notes(report: DatasetReport) -> list[str]:
    """Return `report` as sentences: a summary, the detected settings, excluded files, duplicates and warnings."""
    notes = [_format_summary(report), *report.choices]
    if report.deep_images and report.intensity_range:
        low, high = report.intensity_range
        notes.append(
            f"In {format_count(report.deep_images, '16-bit or float image')}, {low:g} is black and {high:g} white."
        )
    notes += [
        f"Ignored as {reason}: {len(paths):,} ({format_list(paths, 3)})."
        for reason, paths in report.passed_over.items()
    ]
    if report.bad_files:
        errors = format_list(f"{path} ({message})" for path, message in report.bad_files.items())
        notes.append(f"Skipped {format_count(len(report.bad_files), 'invalid file')}: {errors}.")
    for path_sets, kind in (
        (report.duplicates, "identical images"),
        (report.near_duplicates, "near copies"),
        (report.shifted_duplicates, "shifted or cropped copies"),
    ):
        if path_sets:
            examples = format_list((f"({format_list(paths, 3)})" for paths in path_sets), 3)
            notes.append(f"Found {format_count(len(path_sets), 'set')} of {kind}: {examples}.")
    if report.conflicts:
        examples = format_list(map(_format_conflict, report.conflicts), 3)
        notes.append(f"Labels conflict within {format_count(len(report.conflicts), 'set')} of copies: {examples}.")
    return notes + report.warnings


def _format_summary(report: DatasetReport) -> str:
    images = format_count(report.images, "grey image" if report.is_grey else "colour image")
    roles = ", ".join(f"{count:,} {role}" for role, count in report.roles.items())
    sizes = _format_range(*("×".join(map(str, report.sizes[key])) for key in ("smallest", "largest")))
    class_sizes = _format_range(f"{min(report.classes.values()):,}", f"{max(report.classes.values()):,}")
    return (
        f"{images}{f' ({roles})' if roles else ''} of {sizes} px, in {len(report.classes):,} classes of {class_sizes}"
        f"{' and ' + format_count(report.groups, 'group') if report.groups else ''}."
    )


def _format_conflict(conflict: LabelConflict) -> str:
    entries = (f"{path} is {label}" for path, label in zip(conflict["paths"], conflict["labels"], strict=True))
    return f"({format_list(entries, 3)})"


def _format_range(minimum: str, maximum: str) -> str:
    return minimum if minimum == maximum else f"{minimum} to {maximum}"


def _list_duplicate_sets(duplicate_ids: Indices) -> list[list[int]]:
    rows_by_id = defaultdict(list)
    for row in np.flatnonzero(np.bincount(duplicate_ids)[duplicate_ids] > 1).tolist():
        rows_by_id[duplicate_ids[row]].append(row)
    return list(rows_by_id.values())


def _find_range_warnings(value_ranges: np.ndarray, preprocessing: Preprocessing) -> list[str]:
    if not preprocessing.intensity_range:
        return []
    if not len(value_ranges):
        return ["intensity_range has no effect, because every image has 8 bits."]
    low, high = preprocessing.intensity_range
    level_count = 255 * np.median(np.diff(value_ranges.clip(low, high))) / (high - low)
    if level_count >= _MIN_GREY_LEVELS:
        return []
    return [
        f"The range {low:g} to {high:g} leaves the median image only {level_count:.0f} grey levels. "
        "Most images are near "
        f"intensity_range: [{np.median(value_ranges[:, 0]):g}, {np.median(value_ranges[:, 1]):g}]."
    ]
