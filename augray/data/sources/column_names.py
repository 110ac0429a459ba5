"""Recognize the columns of a table by their names, and ask about those that are missing or ambiguous."""

import re
from collections.abc import Sequence

from augray.config.data import DataSpec, is_disabled
from augray.data import files
from augray.data.formatting import format_list, format_quoted_list
from augray.data.sources.tables import TABLE_SUFFIXES, read_table
from augray.data.sources.text_table import Table
from augray.errors import InputError, suggest_choice

FOLDS_CSV_HEADER = ["path", "label", "group", "fold"]
_IMAGE = "(image|img|picture|photo)"
# In order of precedence: a pattern applies only if no column matches an earlier one.
NAME_PATTERNS = {
    "path": (
        f"({_IMAGE}|relative|rel|full)?(file)?paths?",
        f"{_IMAGE}?(file|filename|fname)s?",
        f"{_IMAGE}(name)?s?",
        f"({_IMAGE}|file)id",
        "id",
    ),
    "label": (
        "(class|classes|labels?|classlabel)(name|id|index|idx)?",
        "(category|diagnosis|dx|target|species)(name|id)?",
        "choice",  # Label Studio.
    ),
    "group": ("(patient|subject|participant|case|slide|specimen|lesion|group)(id|no|nr|number|name)?",),
    "fold": ("(k|cv)?fold(id|no|number)?|split|partition",),
    "role": ("set|subset|dataset|usage|phase|sampletype",),
}


def has_configured_columns(spec: DataSpec) -> bool:
    return not all(map(is_disabled, _list_configured_names(spec)))


def open_table(location: str, spec: DataSpec, *, is_configurable: bool = True) -> Table:
    patterns = [re.escape(normalize_name(name)) for name in _list_configured_names(spec) if not is_disabled(name)]
    patterns += [pattern for kind_patterns in NAME_PATTERNS.values() for pattern in kind_patterns]
    column_name = re.compile("|".join(patterns))

    def is_column_name(cell: str) -> bool:
        return column_name.fullmatch(normalize_name(cell)) is not None

    return read_table(location, is_column_name, spec.encoding, is_configurable=is_configurable)


def find_configured_column(table: Table, kind: str, configured_name: str | None) -> str | None:
    if not configured_name or configured_name in table.header:
        return configured_name
    for name in table.header:
        if normalize_name(name) == normalize_name(configured_name):
            return name
    raise InputError(
        f'{kind}_column: {table.location} has no column "{configured_name}". '
        f"{suggest_choice(configured_name, table.header)}"
    )


def get_name_rank(name: str, kind: str) -> int | None:
    """Return the index of the first pattern of `kind` that matches `name`, or None."""
    name = normalize_name(name)
    return next((rank for rank, pattern in enumerate(NAME_PATTERNS[kind]) if re.fullmatch(pattern, name)), None)


def match_columns(table: Table, kind: str) -> list[str]:
    """Return the non-empty columns that match the first applicable pattern of `kind`."""
    for rank in range(len(NAME_PATTERNS[kind])):
        if names := [
            name for name in table.header if get_name_rank(name, kind) == rank and any(table.get_column(name))
        ]:
            return names
    return []


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def make_missing_column_error(table: Table, kind: str) -> InputError:
    names = (f'"{name}"' if any(table.get_column(name)) else f'"{name}" (empty)' for name in table.header if name)
    advice = f"Set {kind}_column, or rename" if table.is_configurable else "Rename"
    has_directories = kind == "label" and files.get_suffix(table.location) in TABLE_SUFFIXES - {".parquet"}
    alternative = " If the directories are the classes, set label_column to none." if has_directories else ""
    return InputError(
        f"{table.location}: which column contains the {kind}? The columns are {format_list(names, 20)}. "
        f'{advice} that column to "{kind}".{alternative}'
    )


def make_ambiguous_column_error(table: Table, kind: str, names: Sequence[str]) -> InputError:
    cause = "They name different files" if kind == "path" else "They partition the images differently"
    advice = f"Set {kind}_column to one of them" if table.is_configurable else "Remove all but one of them"
    return InputError(
        f'{table.location}: which column contains the {kind}, {format_quoted_list(names[:-1], 5)} or "{names[-1]}"? '
        f"{cause}. {advice}."
    )


def _list_configured_names(spec: DataSpec) -> list[str]:
    return [name for name in (spec.path_column, spec.label_column, spec.group_column, spec.fold_column) if name]
