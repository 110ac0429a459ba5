"""Layout: a table with one row per image, or per ID that several images share. Fold files are also read here."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping

from augray.config.data import DataSpec, is_disabled
from augray.data import files
from augray.data.formatting import format_count, format_list, format_quoted_list
from augray.data.sources.column_names import FOLDS_CSV_HEADER, open_table
from augray.data.sources.columns import detect_fold_column, select_columns
from augray.data.sources.filename_patterns import apply_pattern, has_field, match_samples
from augray.data.sources.one_hot import ONE_HOT_COLUMN, collapse_one_hot_columns
from augray.data.sources.path_column import detect_path_column
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import COMPANIONS, DataSource, Sample, SampleIndex
from augray.data.sources.tables import find_tables
from augray.data.sources.text_table import Table
from augray.errors import InputError

_ARCHIVE_SUFFIXES = {".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar"}
_MAX_SHOWN_PATH_LENGTH = 200


def read_table_layout(source: DataSource) -> SampleIndex | None:
    if source.path_type == "missing":
        return None
    location = source.location
    if source.path_type == "directory":
        if not (names := find_tables(source.paths)):
            raise InputError(f"A column name is set, but {location} contains no table. Specify the table's path.")
        if len(names) > 1:
            raise InputError(
                f"Which table in {location} has the labels: {format_quoted_list(names)}? Specify the table's path."
            )
        location = files.join_path(location, names[0])
    suffix = files.get_suffix(files.split_path(location)[1])
    if suffix in files.IMAGE_SUFFIXES:
        raise InputError(f"{location} is a single image. Specify a directory of images or a table of labels.")
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(f"{location} is an archive. Extract it, and specify the directory.")
    return apply_pattern(read_label_table(location, source.spec), source.spec.pattern)


def read_label_table(location: str, spec: DataSpec, *, needs_labels: bool = True) -> SampleIndex:
    """Index the images that a table lists. Invalid rows are recorded in the result's `invalid_files`.

    Args:
        location: The absolute path or URI of a CSV, TSV, Excel, Parquet or JSON Lines file.
        spec: Supplies the column names, the encoding, the image directory and the pattern.
        needs_labels: False for prediction: labels are optional, groups and folds are not read, and no message names a
            key of `spec`.
    """
    table = open_table(location, spec, is_configurable=needs_labels)
    root = files.make_absolute(spec.images) if spec.images else files.split_path(location)[0]
    if files.get_path_type(root) != "directory":
        raise InputError(
            f"images: {root} is not a directory. Specify the directory that the table's paths are relative to."
        )
    return index_table(table, spec, PathResolver(root), needs_labels=needs_labels)


def index_table(table: Table, spec: DataSpec, resolver: PathResolver, *, needs_labels: bool = True) -> SampleIndex:
    """Select the columns of `table` and index its rows, as `read_label_table` describes."""
    one_hot_table = None if spec.label_column or has_field(spec.pattern, "label") else collapse_one_hot_columns(table)
    column_names = select_columns(one_hot_table or table, spec, resolver, needs_labels=needs_labels)
    index = SampleIndex(resolver.root, has_label_cells="label" in column_names)
    index.detected_settings = {f"{kind}_column": name for kind, name in column_names.items()}
    descriptions = {kind: f'"{name}"' for kind, name in column_names.items()}
    if one_hot_table and index.detected_settings.get("label_column") == ONE_HOT_COLUMN:
        del index.detected_settings["label_column"]  # The file has no such column.
        descriptions["label"] = "the one-hot columns"
    description = ", ".join(f"{kind} from {text}" for kind, text in descriptions.items())
    index.notes.append(f"Columns of {files.split_path(table.location)[1]}: {description}.")

    required_columns = descriptions if needs_labels else {}
    if table.header == FOLDS_CSV_HEADER:  # It has a group only for copies, unless groups were declared.
        required_columns.pop("group", None)
    _add_rows(index, one_hot_table or table, column_names, required_columns, _make_path_finder(index, resolver, spec))
    if is_disabled(spec.label_column):
        index.samples = [
            sample._replace(label=posixpath.basename(posixpath.dirname(sample.path))) for sample in index.samples
        ]
    return index


def apply_fold_file(index: SampleIndex, location: str, spec: DataSpec) -> None:
    """Replace the folds of `index` with those in a table of paths and folds, such as an earlier sweep's folds.csv."""
    table = open_table(location, spec.model_copy(update={"encoding": None}), is_configurable=False)
    fold_column = detect_fold_column(table)
    if fold_column is None:
        raise InputError(f'fold_file: {location} needs a column named "fold" or "split".')
    resolver, folds_by_path = PathResolver(index.root), defaultdict(list)
    path_column = detect_path_column(table, resolver)
    table.check_encoding([path_column, fold_column], None)
    for cell, fold in zip(table.get_column(path_column), table.get_column(fold_column), strict=True):
        try:
            if fold:
                folds_by_path[resolver.resolve_path(cell)].append(fold)
        except InputError as error:
            raise InputError(f'fold_file: {location} lists "{cell[:_MAX_SHOWN_PATH_LENGTH]}", but {error}.') from None
    message = f"{files.split_path(location)[1]} assigns it no fold. Add a row for it"
    index.fold_errors = {path: message for path in index.paths if path not in folds_by_path}
    index.samples = [
        sample._replace(fold=fold) for sample in index.samples for fold in folds_by_path.get(sample.path, [""])
    ]
    index.notes.append(f"The folds are read from {location} ({format_count(len(table.rows), 'row')}).")


def _add_rows(
    index: SampleIndex,
    table: Table,
    column_names: Mapping[str, str],
    required_columns: Mapping[str, str],
    find_paths: Callable[[str], list[str]],
) -> None:
    """Add a sample for each file of each row. `required_columns` maps a kind of column to its text in messages."""
    table_name = files.split_path(table.location)[1]
    for (line_number, _), *cells in zip(table.rows, *map(table.get_column, column_names.values()), strict=True):
        row = dict(zip(column_names, cells, strict=True))
        try:
            if empty_columns := [text for kind, text in required_columns.items() if not row[kind]]:
                raise InputError(f"there is no value for {format_list(empty_columns)}. Fill it in")
            if row["path"]:
                index.samples += [Sample(**row | {"path": path}) for path in find_paths(row["path"])]
        except InputError as error:
            shown_path = row["path"][:_MAX_SHOWN_PATH_LENGTH] or "no path"
            index.invalid_files[f"{table_name}, line {line_number} ({shown_path})"] = str(error)


def _make_path_finder(index: SampleIndex, resolver: PathResolver, spec: DataSpec) -> Callable[[str], list[str]]:
    """Return a function from a path cell to its files. If the pattern has an `id` group, the cell is that ID."""
    if not spec.pattern or not has_field(spec.pattern, "id"):
        return lambda cell: [resolver.resolve_path(cell)]
    companions = set() if spec.keep_companions else resolver.companions
    index.ignored_paths[COMPANIONS] = sorted(companions)
    paths_by_id = defaultdict(list)
    samples = (Sample(path) for path in resolver.image_paths if path not in companions)
    for sample, fields in match_samples(index, samples, spec.pattern):
        paths_by_id[fields["id"]].append(sample.path)

    def find_paths(image_id: str) -> list[str]:
        if image_id not in paths_by_id:
            raise InputError(f"no file under {index.root} has this id. Check images and pattern")
        return paths_by_id[image_id]

    return find_paths
