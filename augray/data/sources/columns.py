"""Select the path, label, group and fold columns of a table. An ambiguous choice raises `InputError`."""

import posixpath
from functools import partial

from augray.config.data import DataSpec, is_disabled
from augray.data.sources.column_names import (
    find_configured_column,
    make_ambiguous_column_error,
    make_missing_column_error,
    match_columns,
)
from augray.data.sources.filename_patterns import has_field, match_fields
from augray.data.sources.group_column import detect_group_column
from augray.data.sources.path_column import detect_path_column
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import parse_role
from augray.data.sources.text_table import Table


def select_columns(table: Table, spec: DataSpec, resolver: PathResolver, *, needs_labels: bool) -> dict[str, str]:
    """Map "path", "label", "group" and "fold" to configured or detected column names, omitting the absent ones."""
    path = find_configured_column(table, "path", spec.path_column)
    if path is None and has_field(spec.pattern, "id"):  # The cells are IDs, which do not resolve as paths.
        path = next(iter(match_columns(table, "path")), None)
    if path is None:
        path = detect_path_column(table, resolver)
    label = group = fold = None
    if not has_field(spec.pattern, "label") and not is_disabled(spec.label_column):
        label = find_configured_column(table, "label", spec.label_column) or _detect_label_column(table)
        if needs_labels and label is None:
            raise make_missing_column_error(table, "label")
    table.check_encoding([path, *filter(None, [label])], spec.encoding)
    if needs_labels and not has_field(spec.pattern, "group") and not is_disabled(spec.group_column):
        group = find_configured_column(table, "group", spec.group_column)
        group = group or detect_group_column(table, path, label, partial(_derive_label, resolver, spec.pattern))
    if needs_labels and not spec.fold_file and not is_disabled(spec.fold_column):
        fold = find_configured_column(table, "fold", spec.fold_column) or detect_fold_column(table)
    table.check_encoding(filter(None, [group, fold]), spec.encoding)
    names = {"path": path, "label": label, "group": group, "fold": fold}
    return {kind: name for kind, name in names.items() if name is not None}


def detect_fold_column(table: Table) -> str | None:
    names = match_columns(table, "fold") + [
        name for name in match_columns(table, "role") if all(map(parse_role, filter(None, table.get_column(name))))
    ]
    if len(names) > 1:
        raise make_ambiguous_column_error(table, "fold", names)
    return names[0] if names else None


def _derive_label(resolver: PathResolver, pattern: str | None, cell: str) -> str:
    """Return the label that `pattern` or else the directory gives the file that `cell` names."""
    path = resolver.find_file(cell) or ""
    fields = (match_fields(pattern, path) if pattern else None) or {}
    return fields.get("label", posixpath.basename(posixpath.dirname(path)))


def _detect_label_column(table: Table) -> str | None:
    names = match_columns(table, "label")
    if not all(table.is_nested(inner, outer) for inner in names for outer in names if inner != outer):
        raise make_ambiguous_column_error(table, "label", names)
    # The columns define the same partition, so prefer class names to class numbers.
    return min(names, key=lambda name: all(map(str.isdecimal, table.get_column(name))), default=None)
