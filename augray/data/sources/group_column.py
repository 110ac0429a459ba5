"""Detect the column of groups, by its name or by values that repeat and each keep to one label."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from augray.config.data import DISABLED
from augray.data.formatting import format_count, format_quoted_list, sort_unique_names
from augray.data.sources.column_names import (
    FOLDS_CSV_HEADER,
    make_ambiguous_column_error,
    match_columns,
    normalize_name,
)
from augray.data.sources.text_table import Table
from augray.errors import InputError

_TREATMENT_ARM_NAME = re.compile(r"control|ctrl|placebo|treat|sham|vehicle|healthy|\barm\b", re.IGNORECASE)
_MAX_TREATMENT_ARMS = 4
# These are groups even if their images have several labels.
_SOURCE_NAME = re.compile(
    r"(source)?(video|clip)(id|no|nr|number|name|file|path)?"
    r"|(sequence|seq|scene|track|study|series|exam|person|individual|donor|animal|mouse|plant|tree)(id|uid|no|nr|number)"
)
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])u?id$)|[a-z]I[dD]$")
_SUBCLASS_NAME = re.compile("class|label|categor|species|type|breed|variet|grade|diagnos", re.IGNORECASE)
# If a column were unrelated to the labels, some of its repeats would differ in label from the value's first image.
_MIN_EXPECTED_MISMATCHES = 3  # With fewer, a lack of mismatches may be chance.
_MAX_MISMATCH_RATIO = 0.05  # Of observed to expected mismatches. It tolerates a few wrong labels.
_MIN_REPEAT_SHARE = 0.1  # Of the images. Duplicate files alone repeat a few file sizes or checksums.


def detect_group_column(
    table: Table, path_column: str, label_column: str | None, derive_label: Callable[[str], str]
) -> str | None:
    """Return the coarsest grouping, or None. Raise if a column may be either a group or something else.

    Without `label_column`, `derive_label` maps a cell of `path_column` to its label.
    """
    names = match_columns(table, "group")
    for name in names:
        if normalize_name(name) in ("group", "case") and table.header != FOLDS_CSV_HEADER:
            _reject_treatment_arm(table, name, label_column, names)
    other_names = [name for name in table.list_unique_names() if name not in (path_column, label_column, *names)]
    # One row per image, because the rows of two raters repeat every value.
    rows_by_path = {path: row for row, path in enumerate(table.get_column(path_column)) if path} if other_names else {}
    row_labels = (
        _select_cells(table, label_column, rows_by_path.values()) if label_column else map(derive_label, rows_by_path)
    )
    # A row without a label, such as one of totals, is reported as invalid and says nothing about the groups.
    labels_by_row = {
        row: label for row, label in zip(rows_by_path.values(), row_labels, strict=True) if label or not label_column
    }
    rows, labels = list(labels_by_row), list(labels_by_row.values())
    identifier_names: list[str] = []
    uncertain_names: list[str] = []
    for name in other_names:
        cells = _select_cells(table, name, rows)
        if _SOURCE_NAME.fullmatch(normalize_name(name)) and all(cells):
            is_class = label_column and table.is_nested(label_column, name)
            if _MAX_TREATMENT_ARMS < len(set(cells)) < len(cells) and not is_class:
                identifier_names.append(name)
                continue
        if _subdivides_labels(cells, labels):
            is_identifier = all(cells) and _IDENTIFIER_NAME.search(name) and not _SUBCLASS_NAME.search(name)
            (identifier_names if is_identifier else uncertain_names).append(name)

    if names:  # Next to a declared grouping, only a coarser one matters.
        names += [outer for outer in identifier_names if all(table.is_nested(inner, outer) for inner in names)]
    elif identifier_names:
        names = identifier_names
    elif uncertain_names:
        raise _make_likely_group_error(table, min(uncertain_names, key=lambda name: len(set(table.get_column(name)))))
    coarsest_names = [outer for outer in names if all(table.is_nested(inner, outer) for inner in names)]
    if names and not coarsest_names:
        raise make_ambiguous_column_error(table, "group", names)
    return coarsest_names[0] if coarsest_names else None


def _select_cells(table: Table, name: str, rows: Collection[int]) -> list[str]:
    cells = table.get_column(name)
    return [cells[row].casefold() for row in rows]


def _subdivides_labels(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether the values of `cells` repeat, keep to one label each, and outnumber the labels."""
    pairs = [(cell, label) for cell, label in zip(cells, labels, strict=True) if cell and label]
    first_labels = dict(reversed(pairs))
    if len(first_labels) <= len({label for _, label in pairs}):  # A class number, or a coarser class.
        return False
    if len(pairs) - len(first_labels) < _MIN_REPEAT_SHARE * len(cells):
        return False
    label_counts = Counter(labels)
    expected_count = sum(
        (count - 1) * (1 - label_counts[first_labels[cell]] / len(labels))
        for cell, count in Counter(cell for cell, _ in pairs).items()
    )
    mismatch_count = sum(label != first_labels[cell] for cell, label in pairs)
    return expected_count >= _MIN_EXPECTED_MISMATCHES and mismatch_count <= _MAX_MISMATCH_RATIO * expected_count


def _describe_values(cells: Sequence[str]) -> str:
    values = sort_unique_names(filter(None, cells))
    return f"{format_count(len(values), 'value')} ({format_quoted_list((value[:40] for value in values), 4)})"


def _make_likely_group_error(table: Table, name: str) -> InputError:
    return InputError(
        f'{table.location}: is the column "{name}" a group? Its {_describe_values(table.get_column(name))} repeat, '
        "and each keeps to one label. If each identifies a video, a patient or similar, whose images must stay in one "
        f'fold, set group_column to "{name}". If they are subclasses or measurements, set group_column to {DISABLED}.'
    )


def _reject_treatment_arm(table: Table, name: str, label_column: str | None, group_columns: Sequence[str]) -> None:
    # In a study, "group" and "case" often mean the treatment arm, and holding out a whole arm is not intended.
    cells, labels = table.get_column(name), table.get_column(label_column) if label_column else [""]
    values = sort_unique_names(filter(None, cells))
    is_determined_by_label = all(labels) and len(set(zip(labels, cells, strict=True))) == len(set(labels))
    has_arm_names = not re.search(r"\d", "".join(values)) and any(map(_TREATMENT_ARM_NAME.search, values))
    if len(values) <= _MAX_TREATMENT_ARMS or is_determined_by_label or has_arm_names:
        alternative = next((f'"{column}"' for column in group_columns if column != name), DISABLED)
        raise InputError(
            f'{table.location}: is the column "{name}" a treatment arm? It has {_describe_values(cells)}. If so, set '
            f"group_column to {alternative}. If each value identifies a patient or similar, whose images must stay in "
            f'one fold, set group_column to "{name}".'
        )
