"""Build a validated `Dataset` from a `DataSpec`. Workers read and decode the files; the driver sees only metadata."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from augray.common.arrays import Indices
from augray.config.data import DISABLED, DataSpec, SplitSpec
from augray.config.preprocessing import Preprocessing
from augray.data import files
from augray.data.dataset import Dataset
from augray.data.dataset_report import build_report
from augray.data.duplicates import Duplicates, find_duplicates
from augray.data.file_metadata import FILES_PER_TASK, FileMetadata, read_file_metadata
from augray.data.formatting import format_count, format_quoted_list, sort_unique_names
from augray.data.intensity import compute_value_scale
from augray.data.preprocessing_choice import (
    check_aspect_ratios,
    check_blank_images,
    choose_preprocessing,
    compute_native_size,
    find_mixed_scales,
    find_scale_mismatches,
)
from augray.data.shards import DecodeShard, plan_shards
from augray.data.sources.discovery import build_sample_index
from augray.data.sources.sample_index import TEST, TRAIN, SampleIndex
from augray.data.splits import sample_test_set
from augray.errors import InputError
from augray.storage.tasks import Executor, Task

_MAX_LISTED_FILES = 8


@dataclass(frozen=True)
class _DecodedImages:
    native_size: int
    preprocessing: Preprocessing
    shards: list[DecodeShard]
    errors: dict[str, str]  # By path.
    warnings: list[str]


def ingest_dataset(
    spec: DataSpec,
    executor: Executor,
    *,
    size: int,
    augment_size: int | None = None,
    select_subset: Callable[[Indices], Indices] | None = None,
    split_spec: SplitSpec | None = None,
) -> Dataset:
    """Index, validate and decode every image, and find the duplicates.

    Args:
        spec: The location of the data and the options for reading them.
        executor: Runs the tasks. Their artifacts are cached in its store, so a rerun opens no image.
        size: The network's input size. Images are stored at the smaller of `size` and their native size.
        augment_size: If set, images are stored at this size instead.
        select_subset: Maps the labels of the training images, shape (images,), to the indices to keep. No other
            image is opened.
        split_spec: What `make_splits` will receive. The images of its `test_fraction` do not affect the preprocessing.

    Raises:
        InputError: A file is invalid and `spec.skip_bad` is false, there are fewer than two classes, or
            decoding would discard the content of the images.
    """
    index = build_sample_index(spec)
    if select_subset and (training_samples := [sample for sample in index.samples if sample.role == TRAIN]):
        labels = np.unique([sample.label for sample in training_samples], return_inverse=True)[1]
        index.samples = [training_samples[row] for row in select_subset(labels)]
    metadata = _read_valid_metadata(index, spec, executor)
    _assign_patient_groups(index, metadata, spec)
    while True:  # Repeat after a decode error, so that skipped files affect neither the preprocessing nor the shards.
        is_training = np.equal(index.roles, TRAIN)
        decoded = _decode_images(index, metadata, is_training, spec, executor, size, augment_size)
        if not decoded.errors and (spec.skip_bad or not index.invalid_files):
            duplicates = find_duplicates(index.samples, decoded.shards, executor, spec.near_copies)
            dataset = _build_dataset(index, metadata, decoded, duplicates, spec)
            if not (split_spec and split_spec.test_fraction) or TEST in index.roles:
                return dataset
            # The test set depends on the duplicates, so it is known only after the images have been decoded once.
            is_training[sample_test_set(dataset, split_spec)] = False
            training_metadata = _update_color_flags(index, metadata, is_training, spec, executor)
            decoded = _decode_images(index, training_metadata, is_training, spec, executor, size, augment_size)
            if not decoded.errors:
                return _build_dataset(index, metadata, decoded, duplicates, spec)
        index.invalid_files |= decoded.errors
        metadata = _remove_samples(index, metadata, decoded.errors)
        if not spec.skip_bad:
            raise _make_invalid_files_error(index, "Fix or remove them, or set skip_bad (--skip-bad) to skip them.")


def _build_dataset(
    index: SampleIndex, metadata: FileMetadata, decoded: _DecodedImages, duplicates: Duplicates, spec: DataSpec
) -> Dataset:
    classes = _list_classes(index)
    class_indices = {name: class_index for class_index, name in enumerate(classes)}
    return Dataset(
        classes=classes,
        root=index.root,
        paths=index.paths,
        labels=np.array([class_indices[sample.label] for sample in index.samples]),
        groups=[sample.group for sample in index.samples],
        roles=index.roles,
        predefined_folds=[sample.fold for sample in index.samples],
        digests=[digest for shard in decoded.shards for digest in shard.file_digests],
        exact_duplicate_ids=duplicates.exact_duplicate_ids,
        near_duplicate_ids=duplicates.near_duplicate_ids,
        split_group_ids=duplicates.split_group_ids,
        preprocessing=decoded.preprocessing,
        native_size=decoded.native_size,
        report=build_report(index, classes, metadata, decoded.preprocessing, duplicates, decoded.warnings),
        spec=_resolve_spec(spec, index),
    )


def _read_valid_metadata(index: SampleIndex, spec: DataSpec, executor: Executor) -> FileMetadata:
    """Read the metadata, and remove the samples that are unreadable, too small or missing from the fold file."""
    _require_training_images(index)
    metadata, errors = read_file_metadata(index.root, index.paths, index.roles, spec, executor)
    min_side = spec.min_side or 0
    small_paths = [path for path in compress(index.paths, metadata.sizes.min(axis=1) < min_side) if path not in errors]
    index.ignored_paths["smaller than min_side"] = small_paths
    excluded_paths = {*errors, *small_paths}
    errors |= {
        path: index.fold_errors[path]
        for path in index.paths
        if path in index.fold_errors and path not in excluded_paths
    }
    index.invalid_files |= errors
    return _remove_samples(index, metadata, {*errors, *small_paths})


def _assign_patient_groups(index: SampleIndex, metadata: FileMetadata, spec: DataSpec) -> None:
    """Use the PatientID of a DICOM file as its group, unless it has one."""
    if (spec.group_column or "").lower() == DISABLED or not any(metadata.patient_ids):
        return
    rows = [row for row, sample in enumerate(index.samples) if metadata.patient_ids[row] and not sample.group]
    patient_ids = set(metadata.patient_ids[rows])
    if len(patient_ids) == 1 and len(rows) == len(index.samples):  # An anonymizer's placeholder.
        index.notes.append(f'Every file has the PatientID "{patient_ids.pop()}", so it is not used as the group.')
    elif patient_ids:
        for row in rows:
            index.samples[row] = index.samples[row]._replace(group=metadata.patient_ids[row])
        index.notes.append(f"Groups are from the DICOM PatientID. Set group_column to {DISABLED} to ignore it.")


def _update_color_flags(
    index: SampleIndex, metadata: FileMetadata, is_training: np.ndarray, spec: DataSpec, executor: Executor
) -> FileMetadata:
    """Return `metadata` with `colour` flags that no image outside the mask `is_training` has set."""
    paths = list(compress(index.paths, is_training & metadata.colour))
    has_color = any(
        read_file_metadata(index.root, chunk, [TRAIN] * len(chunk), spec, executor)[0].colour.any()
        for chunk in (paths[:FILES_PER_TASK], paths[FILES_PER_TASK:])  # The first chunk usually decides.
        if chunk
    )
    return replace(metadata, colour=metadata.colour & has_color)


def _decode_images(
    index: SampleIndex,
    metadata: FileMetadata,
    is_training: np.ndarray,
    spec: DataSpec,
    executor: Executor,
    size: int,
    augment_size: int | None,
) -> _DecodedImages:
    """Choose the preprocessing from the images in the mask `is_training`, and decode every image with it."""
    paths, roles = index.paths, index.roles
    training_metadata = metadata.select_rows(is_training)
    native_size = compute_native_size(training_metadata.sizes, spec)
    preprocessing = choose_preprocessing(training_metadata, spec, augment_size or min(size, native_size))
    warnings = check_aspect_ratios(index.samples, metadata.sizes, spec, augment_size or size)
    errors = find_scale_mismatches(metadata, paths, preprocessing)
    if errors and (spec.intensity_range or set(roles) == {TRAIN}):
        # The user has confirmed that the images share a scale, or it was checked before the test set was drawn.
        preprocessing = preprocessing.model_copy(update={"value_scale": compute_value_scale(metadata.statistics)})
        errors = {}
    if not spec.intensity_range:
        errors |= find_mixed_scales(training_metadata, list(compress(paths, is_training)))
    digests = [digest.tobytes().hex() for digest in metadata.digests]
    shards = plan_shards(index.root, paths, digests, roles, preprocessing)
    tasks = [Task(shard.thumbnails_key, shard.compute_thumbnails, len(shard.paths)) for shard in shards]
    executor.complete_tasks("Decoding", tasks)
    blank_colors: dict[int, list[int]] = {}
    for shard in shards:
        results = executor.store.get(shard.thumbnails_key).metadata
        errors |= {shard.paths[row]: message for row, message in results["bad"]}
        blank_colors |= {shard.start + row: color for row, color in results["blank"]}
    if not errors:
        warnings += check_blank_images(index.samples, digests, blank_colors, preprocessing)
    return _DecodedImages(native_size, preprocessing, shards, errors, warnings)


def _remove_samples(index: SampleIndex, metadata: FileMetadata, paths: Collection[str]) -> FileMetadata:
    row_mask = [sample.path not in paths for sample in index.samples]
    index.samples = list(compress(index.samples, row_mask))
    _require_training_images(index)
    return metadata.select_rows(row_mask)


def _require_training_images(index: SampleIndex) -> None:
    if any(sample.role == TRAIN for sample in index.samples):
        return
    if index.invalid_files:
        raise _make_invalid_files_error(
            index, "No training image remains. If a table's paths are relative to another directory, set images."
        )
    reasons = "; ".join(f"{len(paths):,} {reason}" for reason, paths in index.ignored_paths.items() if paths)
    raise InputError(f"{index.root} has no training image. Ignored: {reasons or 'nothing'}.")


def _make_invalid_files_error(index: SampleIndex, advice: str) -> InputError:
    lines = [f"  {path}: {message}." for path, message in sorted(index.invalid_files.items())]
    if len(lines) > _MAX_LISTED_FILES:
        lines[_MAX_LISTED_FILES:] = [f"  and {len(lines) - _MAX_LISTED_FILES:,} more."]
    heading = f"{format_count(len(index.invalid_files), 'file')} in {index.root} cannot be used:"
    return InputError("\n".join([heading, *lines, advice]))


def _list_classes(index: SampleIndex) -> tuple[str, ...]:
    classes = sort_unique_names(sample.label for sample in index.samples if sample.role != TEST)
    if test_only_labels := sort_unique_names({sample.label for sample in index.samples} - set(classes)):
        raise InputError(
            f"The test images have labels that no training image has: {format_quoted_list(test_only_labels)}. The "
            f"classes are {format_quoted_list(classes)}. Correct the labels, or list them in rename or leave_out."
        )
    if len(classes) < 2:
        raise InputError(f'Every image in {index.root} has the label "{classes[0]}". At least 2 classes are required.')
    return tuple(classes)


def _resolve_spec(spec: DataSpec, index: SampleIndex) -> DataSpec:
    # An inferred intensity range is omitted, so that a rerun infers it again from the current files.
    locations = spec.model_dump(include={"path", "images", "fold_file"})
    absolute_locations = {key: files.make_absolute(location) for key, location in locations.items() if location}
    if files.get_path_type(absolute_locations["path"]) == "missing":  # A named dataset, such as "cifar10".
        return spec
    return spec.model_copy(update=absolute_locations | index.detected_settings)
