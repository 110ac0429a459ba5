"""Combine the labels and roles that directories give with the labels, groups and folds of the tables among them."""

from collections.abc import Mapping, Sequence

from augray.config.data import DISABLED, DataSpec
from augray.data.sources.sample_index import Sample, SampleIndex, find_role
from augray.data.sources.side_tables import SideTable, is_metadata
from augray.errors import InputError


def merge_side_tables(index: SampleIndex, tables: Sequence[SideTable], spec: DataSpec) -> list[str]:
    """Apply `tables` to `index`, and return the paths of those that changed something.

    The directories keep naming the classes if the tables divide the images in the same way. Otherwise an authoritative
    table replaces them, and any other table raises `InputError`.
    """
    if not tables:
        return []
    samples = {sample.path: sample for sample in index.samples}
    label_tables = [table for table in tables if table.index.has_label_cells]
    class_names = None if label_tables and spec.label_column else _match_classes(samples, label_tables)
    if class_names is None:  # The tables name the classes.
        classes = {row.label for table in label_tables for row in table.index.samples}
    else:
        classes = {sample.label for sample in index.samples} - {""}

    has_roles = any(sample.fold for sample in index.samples)
    merged_samples, used_paths = [], []
    for table in tables:
        rows = [row._replace(label=(class_names or {}).get(row.label, row.label)) for row in table.index.samples]
        if table.index.has_label_cells and (class_names is None or _labels_new_images(table, rows, samples, classes)):
            index.has_label_cells = True
            index.invalid_files |= table.index.invalid_files
        else:
            # A table that happens to lie there may have some experiment's folds. Its groups hold regardless.
            rows = _select_groups_and_folds(rows, samples, with_folds=is_metadata(table.path) and not has_roles)
            if not rows:
                continue
        for row in rows:
            # A row whose file is missing needs a role too, or it would be ignored and not reported.
            role = samples[row.path].fold if row.path in samples else find_role(row.path) if has_roles else ""
            merged_samples.append(row._replace(fold=row.fold or role))
        used_paths.append(table.path)
        index.notes += table.index.notes

    merged_paths = {sample.path for sample in merged_samples}
    table_roles = {samples[path].fold for path in merged_paths & samples.keys()}
    index.samples = [sample for sample in index.samples if sample.path not in merged_paths]
    if index.has_label_cells:  # The directories still name the classes in a role that has no table.
        index.ignore_samples("in no table", lambda sample: sample.label not in classes and sample.fold in table_roles)
    index.samples += _merge_rows(merged_samples)
    return used_paths


def _select_groups_and_folds(
    rows: Sequence[Sample], samples: Mapping[str, Sample], *, with_folds: bool
) -> list[Sample]:
    """Return the `samples` to which `rows` give a group or a fold, with the labels of their directories."""
    return [
        samples[row.path]._replace(group=row.group, fold=row.fold if with_folds else "")
        for row in rows
        if row.path in samples and (row.group or (row.fold and with_folds))
    ]


def _match_classes(samples: Mapping[str, Sample], tables: Sequence[SideTable]) -> dict[str, str] | None:
    """Map each label in `tables` to its directory's label, or return None if the tables are to replace those."""
    directory_labels: dict[str, str] = {}
    is_replaced = False
    for table in tables:
        rows = [row for row in table.index.samples if samples.get(row.path, Sample("")).label]
        pairs = {(row.label, samples[row.path].label) for row in rows}
        if table.is_authoritative:  # Each split may have its own metadata file, so these are compared together.
            pairs |= directory_labels.items()
        if len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}):
            directory_labels |= pairs
        elif table.is_authoritative:
            is_replaced = True
        elif not any(other.is_authoritative for other in tables):
            raise _make_disagreement_error(table, [(row, samples[row.path].label) for row in rows])
    return None if is_replaced or _renames_directories(samples, tables) else directory_labels


def _renames_directories(samples: Mapping[str, Sample], tables: Sequence[SideTable]) -> bool:
    """Return whether authoritative tables give every image a class name that no directory has, such as for part0/."""
    rows = [row for table in tables if table.is_authoritative for row in table.index.samples]
    labels = {row.label.casefold() for row in rows}
    return (
        bool(rows)
        and samples.keys() <= {row.path for row in rows}
        and not all(map(str.isdecimal, labels))
        and labels.isdisjoint(sample.label.casefold() for sample in samples.values())
    )


def _labels_new_images(
    table: SideTable, rows: Sequence[Sample], samples: Mapping[str, Sample], classes: set[str]
) -> bool:
    """Return whether `rows` label images that are outside the class directories, such as those of a flat val/."""
    labels = {row.label for row in rows if row.path in samples and not samples[row.path].label}
    if table.is_authoritative or not classes:
        return bool(labels)
    # A single label is a template's placeholder. A table within a split's directory is surely about its images.
    return len(labels) > 1 and ("/" in table.path or not labels.isdisjoint(classes))


def _merge_rows(rows: Sequence[Sample]) -> list[Sample]:
    """Let the rows of one image, which may come from several tables, share its group."""
    groups = {row.path: row.group for row in rows if row.group}
    return [row._replace(group=row.group or groups.get(row.path, "")) for row in rows]


def _make_disagreement_error(table: SideTable, rows: Sequence[tuple[Sample, str]]) -> InputError:
    row, directory_label = next(((row, label) for row, label in rows if row.label != label), rows[0])
    return InputError(
        f'{table.path} and the directories divide the images differently: {row.path} is "{row.label[:40]}" in the '
        f'table and "{directory_label}" by its directory. To use the table, specify its path. To use the directories, '
        f"set label_column to {DISABLED}."
    )
