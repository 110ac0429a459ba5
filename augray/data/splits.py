"""Split a dataset into training, validation and test images without separating a split group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from augray.common.arrays import Indices
from augray.config.data import DISABLED, SplitSpec
from augray.data.dataset import Dataset
from augray.data.formatting import format_count, format_list, format_quoted_list
from augray.data.sources.sample_index import DROPPED, ROLES, TEST, TRAIN, VALIDATION
from augray.data.stratification import assign_partitions
from augray.errors import InputError

DEFAULT_FOLD_COUNT = 5
_EMPTY_INDICES = np.empty(0, np.int64)
_FOLD_STREAM, _TEST_STREAM, _VALIDATION_STREAM, _SUBSAMPLE_STREAM = range(4)  # Appended to the seed.


@dataclass(frozen=True)
class Split:
    """Sorted dataset rows for training, for model selection and for evaluation."""

    repeat: int
    fold: str  # "0" to "k-1", "test" for a fixed split, or "all".
    train_indices: Indices
    validation_indices: Indices
    test_indices: Indices


@dataclass(frozen=True)
class Splits:
    comparison: tuple[Split, ...]  # Repeats × folds without validation indices, or the single fixed split.
    refit: Split  # For the selected members. Under cross-validation its test indices are the held-out test set, if any.
    assignment: Sequence[str]  # Each image's fold in the first repeat: "0"..., "train", "val", "test" or "dropped".
    notes: list[str]


def make_splits(dataset: Dataset, spec: SplitSpec) -> Splits:
    """Create the splits that `spec` requests for `dataset`.

    The result is one split if `has_fixed_split` and `spec` has no `validation_folds`, and folds otherwise.

    Raises:
        InputError: A class is too small, a predefined split separates a group, or `spec` conflicts with the dataset.
    """
    assignment = np.array(dataset.roles, dtype=object)
    if TEST in dataset.roles and spec.test_fraction:
        raise InputError("test_fraction: the data have a predefined test set. Remove test_fraction to use it.")
    if spec.test_fraction:
        assignment[sample_test_set(dataset, spec)] = TEST
    assignment[np.equal(dataset.predefined_folds, DROPPED)] = DROPPED
    notes = _drop_leaking_duplicates(dataset, assignment, TEST)
    if has_fixed_split(dataset, spec) and not spec.validation_folds:
        return _make_fixed_split(dataset, spec, assignment, notes)
    return _make_folds(dataset, spec, assignment, notes)


def has_fixed_split(dataset: Dataset, spec: SplitSpec) -> bool:
    """Whether the score is that on the dataset's own test set: it has one, and neither it nor `spec` defines folds."""
    return TEST in dataset.roles and not _count_predefined_folds(dataset) and spec.folds is None


def sample_test_set(dataset: Dataset, spec: SplitSpec) -> Indices:
    """Return the rows that `spec.test_fraction` holds out, leaving each class one group per fold if it can."""
    group_ids, is_test = dataset.split_group_ids, np.zeros(len(dataset), bool)
    is_test[_sample_held_out_set(dataset, np.arange(len(dataset)), spec, "test_fraction", _TEST_STREAM)] = True
    predefined_count = _count_predefined_folds(dataset)
    fold_count = spec.folds or predefined_count or DEFAULT_FOLD_COUNT
    if fold_count == predefined_count and spec.repeats == 1:
        return np.flatnonzero(is_test)
    group_sizes = np.bincount(group_ids)
    for label in np.flatnonzero(_count_groups(dataset, np.flatnonzero(~is_test)) < fold_count):
        is_in_class = dataset.labels == label
        missing_count = max(0, fold_count - len(np.unique(group_ids[is_in_class & ~is_test])))
        test_groups = np.unique(group_ids[is_in_class & is_test])
        smallest_first = test_groups[np.argsort(group_sizes[test_groups], kind="stable")]
        is_test &= ~np.isin(group_ids, smallest_first[:-1][:missing_count])  # The test set keeps the largest.
    return np.flatnonzero(is_test)


def subsample_split(split: Split, dataset: Dataset, fraction: float, seed: int) -> Split:
    """Return `split` with `fraction` of the training images of each class of `dataset`, and at least one.

    For a fixed `seed`, the images of a smaller fraction are a subset of those of a larger one.
    """
    shuffled_rows = np.random.default_rng([seed, _SUBSAMPLE_STREAM]).permutation(split.train_indices)
    rows_by_class = [shuffled_rows[dataset.labels[shuffled_rows] == label] for label in range(len(dataset.classes))]
    subsets = [rows[: max(1, round(fraction * len(rows)))] for rows in rows_by_class]
    return replace(split, train_indices=np.sort(np.concatenate(subsets)))


def _count_predefined_folds(dataset: Dataset) -> int:
    return len({fold for fold in dataset.predefined_folds if fold.isdecimal()})


def _count_groups(dataset: Dataset, rows: Indices) -> Indices:
    """Return the number of split groups that each class has among `rows`."""
    labels, _ = np.unique([dataset.labels[rows], dataset.split_group_ids[rows]], axis=1)
    return np.bincount(labels, minlength=len(dataset.classes))


def _drop_leaking_duplicates(dataset: Dataset, assignment: np.ndarray, role: str) -> list[str]:
    """Assign DROPPED to the exact and near duplicates of the `role` images. Return notes that list them."""
    held_out_rows = np.flatnonzero(assignment == role)
    rows = np.flatnonzero(np.isin(assignment, list({TRAIN, VALIDATION} - {role})))
    notes = []
    for duplicate_ids, relation in (
        (dataset.exact_duplicate_ids, f"identical to a {role} image"),
        (dataset.near_duplicate_ids, f"with a near copy among the {role} images"),
    ):
        is_duplicate = np.isin(duplicate_ids[rows], duplicate_ids[held_out_rows])
        dropped_rows, rows = rows[is_duplicate], rows[~is_duplicate]
        assignment[dropped_rows] = DROPPED
        if len(dropped_rows):
            count = format_count(len(dropped_rows), "image")
            notes.append(f"Dropped {count} {relation}: {_format_paths(dataset, dropped_rows)}.")
    _check_disjoint_groups(dataset, rows, held_out_rows)
    return notes


def _make_fixed_split(dataset: Dataset, spec: SplitSpec, assignment: np.ndarray, notes: list[str]) -> Splits:
    notes += _drop_leaking_duplicates(dataset, assignment, VALIDATION)
    if spec.repeats > 1:
        raise InputError("repeats: a predefined split cannot be resampled. Use replicates, or set folds.")
    origin = "predefined"
    if VALIDATION not in assignment:
        rows, origin = np.flatnonzero(assignment == TRAIN), "held out from training"
        assignment[_sample_held_out_set(dataset, rows, spec, "validation_fraction", _VALIDATION_STREAM)] = VALIDATION
    split = Split(0, TEST, *(np.flatnonzero(assignment == role) for role in ROLES))
    notes += _check_training_classes(dataset, split.train_indices)
    summary = (
        f"Fixed split: {len(split.train_indices):,} training images, {len(split.validation_indices):,} validation "
        f"images ({origin}) and {len(split.test_indices):,} test images."
    )
    return Splits((split,), split, assignment.tolist(), [summary, *notes])


def _check_training_classes(dataset: Dataset, rows: Indices) -> list[str]:
    """Raise unless `rows` have two classes. Return a note on the classes that they lack."""
    if not (missing_classes := _find_missing_classes(dataset, rows)):
        return []
    message = f"No training image of {format_quoted_list(missing_classes)} remains"
    if len(dataset.classes) - len(missing_classes) < 2:
        raise InputError(
            f"{message}. Check whether train and test contain the same images. If they are distinct but similar, "
            "set near_copies to false."
        )
    return [f"{message}, so the model cannot predict it."]


def _make_folds(dataset: Dataset, spec: SplitSpec, assignment: np.ndarray, notes: list[str]) -> Splits:
    rows, test_rows = np.flatnonzero(np.isin(assignment, [TRAIN, VALIDATION])), np.flatnonzero(assignment == TEST)
    predefined_count, group_ids = _count_predefined_folds(dataset), dataset.split_group_ids[rows]
    fold_count = spec.folds or predefined_count or DEFAULT_FOLD_COUNT
    # Validation folds only guide choices. Like validation images, they may lack a rare class or hold all of it.
    is_validation = has_fixed_split(dataset, spec)
    if is_validation and spec.validation_folds:
        notes += _check_training_classes(dataset, rows)
        fold_count = min(spec.validation_folds, max(2, len(set(group_ids))))
    splits: list[Split] = []
    for repeat in range(spec.repeats):
        if repeat == 0 and fold_count == predefined_count:
            folds = np.array([int(dataset.predefined_folds[row]) for row in rows.tolist()])
            notes += _check_predefined_folds(dataset, rows, folds)
        else:
            if not is_validation:
                _check_class_sizes(dataset, rows, fold_count)
            rng = np.random.default_rng([spec.seed, _FOLD_STREAM, repeat])
            folds = assign_partitions(group_ids, dataset.labels[rows], [1 / fold_count] * fold_count, rng)
        if repeat == 0:
            assignment[rows] = folds.astype(str).tolist()
        for fold in range(fold_count):
            if fold not in folds:
                raise InputError(f"Fold {fold} would have no images. Use fewer folds.")
            # Exclude by group and not by fold, because predefined folds may separate duplicates.
            train_rows = rows[~np.isin(group_ids, group_ids[folds == fold])]
            if not is_validation and (missing_classes := _find_missing_classes(dataset, train_rows)):
                raise InputError(
                    f"Fold {fold} contains every image of {format_quoted_list(missing_classes)}, which leaves none "
                    "for training. Change the folds, or list the class in rename or leave_out."
                )
            splits.append(Split(repeat, str(fold), train_rows, _EMPTY_INDICES, rows[folds == fold]))

    summary = (
        f"{fold_count} predefined folds"
        if fold_count == predefined_count
        else f"{fold_count} folds stratified with seed {spec.seed}"
    )
    summary += f", repeated {spec.repeats} times" if spec.repeats > 1 else ""
    summary += ", with groups and copies kept together" if len(set(group_ids)) < len(rows) else ""
    summary += f", and a held-out test set of {format_count(len(test_rows), 'image')}" if len(test_rows) else ""
    if predefined_count and fold_count != predefined_count:
        notes.append(f"The {predefined_count} predefined folds are not used, because folds is {fold_count}.")
    refit = Split(0, "all", rows, _EMPTY_INDICES, test_rows)
    return Splits(tuple(splits), refit, assignment.tolist(), [f"{summary}.", *notes])


def _sample_held_out_set(dataset: Dataset, rows: Indices, spec: SplitSpec, setting: str, stream: int) -> Indices:
    fraction, rng = getattr(spec, setting), np.random.default_rng([spec.seed, stream])
    partitions = assign_partitions(dataset.split_group_ids[rows], dataset.labels[rows], [1 - fraction, fraction], rng)
    if partitions.all() or not partitions.any():
        raise InputError(
            f"{setting}: {fraction:g} cannot be held out from {format_count(len(rows), 'image')}, because the classes "
            f"have too few images or groups. Change {setting}, or add images."
        )
    return rows[partitions == 1]


def _check_predefined_folds(dataset: Dataset, rows: Indices, folds: Indices) -> list[str]:
    separated_rows = []
    for fold in np.unique(folds):
        fold_rows, remaining_rows = rows[folds == fold], rows[folds != fold]
        _check_disjoint_groups(dataset, fold_rows, remaining_rows)
        is_separated = np.isin(dataset.split_group_ids[fold_rows], dataset.split_group_ids[remaining_rows])
        separated_rows += fold_rows[is_separated].tolist()
    if not separated_rows:
        return []
    return [
        f"The predefined folds separate {format_count(len(separated_rows), 'image')} from their copies, so each fold "
        f"excludes the copies of its test images from training: {_format_paths(dataset, separated_rows)}."
    ]


def _check_disjoint_groups(dataset: Dataset, first_rows: Indices, second_rows: Indices) -> None:
    if groups := {dataset.groups[row] for row in first_rows} & {dataset.groups[row] for row in second_rows} - {""}:
        raise InputError(
            f"The predefined split has {format_count(len(groups), 'group')} on both sides "
            f"({format_quoted_list(sorted(groups), 5)}), so its scores would be too high. Set fold_column to "
            f"{DISABLED} to split by group instead, or group_column to {DISABLED} to keep the predefined split."
        )


def _check_class_sizes(dataset: Dataset, rows: Indices, fold_count: int) -> None:
    group_counts = _count_groups(dataset, rows)
    rare_labels = np.flatnonzero(group_counts < fold_count)
    if not len(rare_labels):
        return
    noun = "group" if any(dataset.groups) else "distinct image"
    class_sizes = (
        f'class "{dataset.classes[label]}" has {format_count(int(group_counts[label]), noun)}' for label in rare_labels
    )
    advice = f"Use --folds {group_counts.min()}" if group_counts.min() >= 2 else "Add images"
    message = (
        f"{format_list(class_sizes, 10)}, too few for {fold_count} folds. "
        f"{advice}, or merge the class (rename) or remove it (leave_out)."
    )
    if np.isin(dataset.labels[dataset.near_duplicate_ids != dataset.exact_duplicate_ids], rare_labels).any():
        message += " Near copies count as one image. If they are distinct but similar, set near_copies to false."
    raise InputError(message)


def _find_missing_classes(dataset: Dataset, rows: Indices) -> list[str]:
    return [dataset.classes[label] for label in np.setdiff1d(np.arange(len(dataset.classes)), dataset.labels[rows])]


def _format_paths(dataset: Dataset, rows: Indices | Sequence[int]) -> str:
    return format_list(dataset.paths[row] for row in rows)
