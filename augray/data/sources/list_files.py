"""Layout: list files such as train.txt and test.txt, in which a line is a path, white space and an optional label."""

import posixpath
import re
from collections.abc import Collection, Mapping
from itertools import dropwhile

from augray.data import files
from augray.data.sources.column_names import has_configured_columns
from augray.data.sources.filename_patterns import apply_pattern
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import TRAIN, DataSource, Sample, SampleIndex, parse_role
from augray.data.sources.text_files import SURROGATE, make_encoding_error, read_text
from augray.errors import InputError

_SUFFIXES = "|".join(re.escape(suffix) for suffix in sorted(files.IMAGE_SUFFIXES))
# The image suffix marks the end of the path, so both the path and the label may contain spaces.
_LINE = re.compile(rf"""["']?(?P<path>.+?(?:{_SUFFIXES}))["']?(?:[\s,;]+["']?(?P<label>.*?)["']?[\s,;]*)?""", re.I)
_LINE_WITHOUT_SUFFIX = re.compile(r"(?P<path>[^\s,;]+)[\s,;]*(?P<label>.*)")


def read_list_layout(source: DataSource) -> SampleIndex | None:
    if source.path_type == "file" and files.get_suffix(files.split_path(source.location)[1]) == ".txt":
        roles, max_title_lines = {source.location: ""}, 0  # After a header, the file is a table.
    elif (list_paths := _find_list_files(source)) and not has_configured_columns(source.spec):
        roles, max_title_lines = {files.join_path(source.location, path): role for path, role in list_paths.items()}, 9
    else:
        return None
    resolver = PathResolver(files.make_absolute(source.spec.images or files.split_path(min(roles))[0]))
    index = read_lists(roles, resolver, source.spec.encoding, max_title_lines)
    if index is None:
        return None
    listed_locations = {files.join_path(index.root, path) for path in index.paths}
    index.ignored_paths["in no list"] = [
        path for path in source.image_paths if files.join_path(source.location, path) not in listed_locations
    ]
    apply_pattern(index, source.spec.pattern)
    record_unused_files(index, source)
    return index


def record_unused_files(index: SampleIndex, source: DataSource, used_paths: Collection[str] = ()) -> None:
    """Add the hidden entries of `source` and its unread files, other than images, to `index.ignored_paths`."""
    list_paths = _find_list_files(source)
    index.ignored_paths["hidden"] = source.hidden_paths
    index.ignored_paths["not images"] = [
        path for path in source.other_paths if path not in list_paths and path not in used_paths
    ]


def _find_list_files(source: DataSource) -> dict[str, str]:
    """Return the role of each list file in the directory of the topmost train.txt, if all images are below it."""
    text_paths = (path for path in source.other_paths if path.lower().endswith(".txt"))
    roles = {path: parse_role(posixpath.basename(path)[:-4]) for path in text_paths}
    directory = min((posixpath.dirname(path) for path, role in roles.items() if role == TRAIN), key=len, default=None)
    if directory and not all(path.startswith(f"{directory}/") for path in source.image_paths):
        return {}
    return {path: role for path, role in roles.items() if role and posixpath.dirname(path) == directory}


def read_lists(
    roles: Mapping[str, str], resolver: PathResolver, encoding: str | None, max_title_lines: int
) -> SampleIndex | None:
    """Read the list at each location in `roles`. Return None if one names no image after `max_title_lines` lines."""
    index = SampleIndex(resolver.root, has_label_cells=True)
    for location, role in roles.items():
        numbered_lines = enumerate(map(str.strip, read_text(location, encoding).splitlines()), 1)
        lines = [(line_number, line) for line_number, line in numbered_lines if line and not line.startswith("#")]
        if not any(_parse_line(line, resolver) for _, line in lines[: max_title_lines + 1]):
            return None
        for line_number, line in dropwhile(lambda item: not _parse_line(item[1], resolver), lines):
            if SURROGATE.search(line):
                raise make_encoding_error(location, line_number, encoding)
            try:
                if not (match := _parse_line(line, resolver)):
                    raise InputError(f'"{line[:60]}" is not the path of an image followed by a label')
                path = resolver.resolve_path(match["path"])
                label = match["label"] or posixpath.basename(posixpath.dirname(path))
                index.samples.append(Sample(path, label, fold=role))
            except InputError as error:
                index.invalid_files[f"{files.split_path(location)[1]}, line {line_number}"] = str(error)
    names = " and ".join(files.split_path(location)[1] for location in roles)
    index.notes.append(f"The images and their labels are those listed in {names}.")
    return index


def _parse_line(line: str, resolver: PathResolver) -> re.Match[str] | None:
    if match := _LINE.fullmatch(line):
        return match
    match = _LINE_WITHOUT_SUFFIX.fullmatch(line)
    # With numbered images, any log whose lines start with a number would otherwise parse as a list.
    return match if match and not match["path"].isdecimal() and resolver.has_match(match["path"]) else None
