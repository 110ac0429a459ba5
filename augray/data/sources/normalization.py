"""Normalize and validate the labels, groups and folds of a `SampleIndex` from any layout."""

from augray.config.data import DISABLED, DataSpec, is_disabled
from augray.data.formatting import format_count, format_quoted_list, sort_unique_names
from augray.data.sources.exported_copies import group_exported_copies
from augray.data.sources.labels import merge_spellings, normalize_labels
from augray.data.sources.named_groups import group_by_named_ids
from augray.data.sources.sample_index import DROPPED, ROLES, TEST, TRAIN, VALIDATION, Sample, SampleIndex, parse_role
from augray.errors import InputError


def normalize_index(index: SampleIndex, spec: DataSpec) -> None:
    """Normalize `index` in place. Sorting by role keeps the training rows independent of the held-out images."""
    normalize_labels(index, spec)
    groups = _map_group_names(index, spec)
    folds = _map_fold_names(index, spec)
    samples = dict.fromkeys(
        Sample(path, label, groups[group], folds[fold]) for path, label, group, fold in index.samples
    )
    if duplicate_count := len(index.samples) - len(samples):
        index.notes.append(f"Ignored {format_count(duplicate_count, 'duplicate row')}.")
    index.samples = sorted(samples)
    if not is_disabled(spec.group_column):
        group_by_named_ids(index)
        group_exported_copies(index)
    index.samples.sort(key=lambda sample: ROLES.index(sample.role))


def _map_group_names(index: SampleIndex, spec: DataSpec) -> dict[str, str]:
    # Groups that differ only in case or spacing are merged. Merging two distinct groups cannot cause a leak.
    groups = sorted({sample.group for sample in index.samples})
    if is_disabled(spec.group_column):
        return dict.fromkeys(groups, "")
    canonical_names: dict[str, str] = {}
    spellings = merge_spellings(groups)
    return {group: canonical_names.setdefault("".join(spellings[group].casefold().split()), group) for group in groups}


def _map_fold_names(index: SampleIndex, spec: DataSpec) -> dict[str, str]:
    """Map each spelling of a role to its canonical name, and the remaining fold names to numbers from 0."""
    spellings = merge_spellings(sample.fold for sample in index.samples)
    canonical_names = {fold: parse_role(fold) or spelling for fold, spelling in spellings.items()}
    roles = set(canonical_names.values()) & set(ROLES)
    folds = sort_unique_names(set(canonical_names.values()) - {"", DROPPED, *ROLES})
    is_ignored = is_disabled(spec.fold_column) and not spec.fold_file
    if is_ignored or (not folds and roles <= {TRAIN}):
        return dict.fromkeys(canonical_names, "")
    if (folds and (roles - {TEST} or len(folds) == 1)) or (not folds and TRAIN not in roles):
        advice = "Remove fold_file" if spec.fold_file else f"Set fold_column to {DISABLED}"
        raise InputError(
            f"The predefined split has {format_quoted_list(sort_unique_names(canonical_names))}. It needs train with "
            f"val or test, or at least 2 folds with an optional test. {advice} to ignore it."
        )
    if roles == {TRAIN, VALIDATION}:
        index.notes.append("The data have no test images, so the validation images are used as the test set.")
        return {fold: TEST if name == VALIDATION else name for fold, name in canonical_names.items()}
    fold_numbers = {fold: str(number) for number, fold in enumerate(folds)}
    if folds != list(fold_numbers.values()):
        index.notes.append(f"The folds {format_quoted_list(folds)} are numbered 0 to {len(folds) - 1}, in that order.")
    return {fold: fold_numbers.get(name, name) for fold, name in canonical_names.items()}
