"""Find and read the tables that lie among a directory's images, such as train/metadata.csv."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from augray.config.data import DISABLED, is_disabled
from augray.data import files
from augray.data.sources.column_names import FOLDS_CSV_HEADER, get_name_rank, match_columns, open_table
from augray.data.sources.filename_patterns import has_field
from augray.data.sources.label_table import index_table
from augray.data.sources.list_files import read_lists
from augray.data.sources.one_hot import ROBOFLOW_TABLE, collapse_one_hot_columns
from augray.data.sources.path_column import find_path_column
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import DataSource, SampleIndex, parse_role
from augray.data.sources.tables import is_table
from augray.errors import InputError

_METADATA_NAMES = {"metadata.csv", "metadata.jsonl", "metadata.parquet", ROBOFLOW_TABLE}
_ANNOTATION_LIST_NAME = re.compile(r"(.*(annotations?|labels|truth)|val|valid|validation|test)\.txt", re.IGNORECASE)
_OUTPUT_NAME = re.compile("submission|predict", re.IGNORECASE)
_PREDICTIONS_HEADER = ["path", "label", "confidence"]
_BOUNDING_BOX = re.compile(r"([\s,;]+-?[\d.]+){4}$")


@dataclass(frozen=True)
class SideTable:
    path: str  # Relative to the data's directory, as are the paths in `index`.
    index: SampleIndex
    is_authoritative: bool  # By convention or by `label_column`, its labels replace those of the directories.


def find_side_tables(paths: Sequence[str]) -> list[str]:
    """Return the metadata files at any depth, and the other tables at the top or directly in a role's directory."""
    table_paths = []
    for path in paths:
        directory, name = posixpath.split(path)
        is_candidate = (is_table(name) or _ANNOTATION_LIST_NAME.fullmatch(name)) and not _OUTPUT_NAME.search(name)
        if is_metadata(path) or (is_candidate and (not directory or parse_role(posixpath.basename(directory)))):
            table_paths.append(path)
    return table_paths


def is_metadata(path: str) -> bool:
    return posixpath.basename(path).lower() in _METADATA_NAMES


def read_side_tables(source: DataSource, table_paths: Sequence[str]) -> Iterator[SideTable]:
    """Yield the tables that name images in `source`. The others are about something else, and are skipped."""
    for path in table_paths:
        directory = posixpath.dirname(path)
        resolver = PathResolver(files.join_path(source.location, directory) if directory else source.location)
        read_file = _read_annotation_list if files.get_suffix(path) == ".txt" else _read_side_table
        if index := read_file(source, path, resolver):
            if directory:
                _prefix_paths(index, directory)
            label_column = index.detected_settings.get("label_column", "label")
            # A column such as "species" may describe the images and not be what the directories classify.
            is_conventional = is_metadata(path) and get_name_rank(label_column, "label") == 0
            yield SideTable(path, index, is_conventional or bool(source.spec.label_column))


def _read_side_table(source: DataSource, path: str, resolver: PathResolver) -> SampleIndex | None:
    spec = source.spec
    try:
        table = open_table(files.join_path(source.location, path), spec)
    except InputError:
        if is_metadata(path) and not is_disabled(spec.label_column):
            raise
        return None
    is_output = (table.header == FOLDS_CSV_HEADER and "folds" in path) or table.header[:3] == _PREDICTIONS_HEADER
    if is_output and not is_metadata(path):
        return None
    has_labels = spec.label_column or match_columns(table, "label") or collapse_one_hot_columns(table)
    is_configured = spec.path_column in table.header or (spec.path_column and is_metadata(path))
    if not is_configured and find_path_column(table, resolver) is None:
        path_columns = match_columns(table, "path")
        if is_metadata(path) and has_labels and path_columns and not is_disabled(spec.label_column):
            table.check_encoding(path_columns, spec.encoding)
            raise InputError(
                f'{table.location} has labels, but its column "{path_columns[0]}" names no image in {resolver.root}. '
                f"Correct the paths, or set label_column to {DISABLED} to take the labels from the directories."
            )
        return None
    overrides: dict[str, str | None] = {"pattern": None}  # It is applied later, to every image.
    if not has_labels or has_field(spec.pattern, "label"):
        overrides["label_column"] = DISABLED
    if has_field(spec.pattern, "group"):
        overrides["group_column"] = DISABLED
    return index_table(table, spec.model_copy(update=overrides), resolver)


def _read_annotation_list(source: DataSource, path: str, resolver: PathResolver) -> SampleIndex | None:
    if is_disabled(source.spec.label_column) or has_field(source.spec.pattern, "label"):
        return None
    if index := read_lists({files.join_path(source.location, path): ""}, resolver, source.spec.encoding, 1):
        index.samples = [sample._replace(label=_BOUNDING_BOX.sub("", sample.label)) for sample in index.samples]
        index.notes = [f"Labels are read from {posixpath.basename(path)}."]
    return index


def _prefix_paths(index: SampleIndex, directory: str) -> None:
    index.samples = [
        sample._replace(path=posixpath.normpath(posixpath.join(directory, sample.path)))
        if not files.is_remote(sample.path)
        else sample
        for sample in index.samples
    ]
    index.notes = [f"{directory}/: {note}" for note in index.notes]
    index.invalid_files = {f"{directory}/{row}": message for row, message in index.invalid_files.items()}
