"""Layout: class directories at any depth, with or without train, val and test directories and tables among them."""

import posixpath

from augray.config.data import is_disabled
from augray.data import files
from augray.data.formatting import format_list
from augray.data.sources.column_names import has_configured_columns
from augray.data.sources.companions import find_companions
from augray.data.sources.directory_tree import index_directories
from augray.data.sources.filename_patterns import apply_pattern, has_field
from augray.data.sources.list_files import record_unused_files
from augray.data.sources.sample_index import COMPANIONS, DataSource, SampleIndex
from augray.data.sources.side_table_merge import merge_side_tables
from augray.data.sources.side_tables import find_side_tables, is_metadata, read_side_tables
from augray.data.sources.tables import find_tables
from augray.data.sources.unread_classes import check_unread_classes
from augray.errors import InputError


def read_directory_layout(source: DataSource) -> SampleIndex | None:
    if source.path_type != "directory":
        return None
    spec, table_names = source.spec, find_tables(source.other_paths)
    side_paths = find_side_tables(source.other_paths)
    companions = set() if spec.keep_companions else find_companions(source.image_paths)
    index = index_directories(source.location, [path for path in source.image_paths if path not in companions])
    index.ignored_paths[COMPANIONS] = sorted(companions)
    if _is_table_layout(source, index, table_names, side_paths):
        return None

    check_unread_classes(index, source)
    used_paths = merge_side_tables(index, list(read_side_tables(source, side_paths)), source.spec)
    if not has_field(spec.pattern, "label") and _count_classes(index) < 2 and not index.invalid_files:
        if table_names:
            return None
        raise _make_no_classes_error(source, index)
    apply_pattern(index, spec.pattern)
    if any(sample.fold for sample in index.samples):
        index.ignore_samples("outside the train, val and test directories", lambda sample: not sample.fold)
    index.ignore_samples("outside the class directories", lambda sample: not sample.label)
    if unused_names := [name for name in table_names if name not in used_paths]:
        index.notes.append(
            f"{format_list(unused_names)} is not used. To read labels or groups from a table, specify its path."
        )
    record_unused_files(index, source, used_paths)
    return index


def _is_table_layout(source: DataSource, index: SampleIndex, table_names: list[str], side_paths: list[str]) -> bool:
    """Return whether a top-level table describes the data by itself, so that the directories' names do not matter."""
    spec, nested_paths = source.spec, [path for path in side_paths if "/" in path]
    if any(map(is_metadata, nested_paths)) or (nested_paths and not table_names):
        return False
    has_classes = has_field(spec.pattern, "label") or _count_classes(index) > 1
    if any(map(is_metadata, table_names)) and not spec.path_column and not spec.images:
        return not has_classes and not any(sample.fold for sample in index.samples)
    if has_configured_columns(spec) and not is_disabled(spec.label_column):
        return True
    return bool(table_names) and not has_classes


def _count_classes(index: SampleIndex) -> int:
    return len({sample.label for sample in index.samples} - {""})


def _make_no_classes_error(source: DataSource, index: SampleIndex) -> InputError:
    if not source.image_paths:
        contents = f"It has {format_list(source.paths, 3)}. " if source.paths else ""
        return InputError(
            f"{source.location} contains no images. {contents}"
            f"The supported suffixes are {', '.join(sorted(files.IMAGE_SUFFIXES))}."
        )
    if table_paths := [path for path in source.other_paths if is_metadata(path)]:
        return InputError(
            f"{source.location} has fewer than 2 class directories, and no 2 labels were found in "
            f"{format_list(table_paths, 3)}. Set label_column, and path_column if need be."
        )
    companions = index.ignored_paths[COMPANIONS]
    exception = f" besides masks such as {companions[0]} (keep_companions reads those)" if companions else ""
    return InputError(
        f"{source.location} has fewer than 2 class directories{exception}. If the file names contain the label, as in "
        f"{posixpath.basename(source.image_paths[0])}, set pattern to a regular expression that captures it: "
        r"'class-(?P<label>\d+)' for class-007-sample-1.png, or '(?P<group>\d+_(?P<label>[A-Z]+))_' for "
        "41_CHR_2.jpg, which also keeps each group in one fold. Otherwise specify a table of paths and labels."
    )
