"""Derive each file's label and role from the names of the directories above it."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from augray.data.formatting import format_quoted_list, sort_unique_names
from augray.data.sources.sample_index import TRAIN, Sample, SampleIndex, parse_role

_CONTAINER_NAME = re.compile(r"(\w+[_-])?(images?|imgs?|photos|pictures|data|files)|all", re.IGNORECASE)

PathComponents = tuple[str, ...]


def index_directories(root: str, paths: Sequence[str]) -> SampleIndex:
    """Index every path. The label is empty outside the class directories, and the fold outside the role directories."""
    components = {
        directory: tuple(directory.split("/")) if directory else () for directory in set(map(posixpath.dirname, paths))
    }
    roles: dict[str, str] = {}
    if (depth := _find_role_depth(components.values())) is not None:
        children = _list_children(components.values(), depth)
        for directory, names in components.items():
            if role := len(names) > depth and parse_role(names[depth]):
                # Some archives unpack to test/test/.
                role_level_count = 2 if children[names[depth]] == {names[depth]} else 1
                roles[directory], components[directory] = role, (*names[:depth], *names[depth + role_level_count :])
        components = {directory: components[directory] for directory in roles}
    # Strip the leading directories that all paths share, such as the top directory of an archive.
    while len(children := _list_children(components.values(), 0)) == 1 and any(children.values()):
        components = {directory: names[1:] for directory, names in components.items()}
    labels = {directory: names[0] for directory, names in components.items() if names}
    if roles:
        labels = _remove_container_labels(labels, roles)
    index = SampleIndex(
        root,
        [
            Sample(path, labels.get(directory, ""), fold=roles.get(directory, ""))
            for path, directory in zip(paths, map(posixpath.dirname, paths), strict=True)
        ],
    )
    if len(children) > 1 and len(common_names := set.intersection(*children.values())) > 1:
        index.notes.append(
            f"The classes are the outer directories ({format_quoted_list(sort_unique_names(children), 4)}), although "
            f"each contains {format_quoted_list(sort_unique_names(common_names), 4)}. If those are the classes, set "
            "pattern: '(?P<label>[^/]+)/[^/]+$'."
        )
    return index


def _remove_container_labels(labels: Mapping[str, str], roles: Mapping[str, str]) -> dict[str, str]:
    """Omit a directory such as val/images/, which holds the images of every class, unless training has that class."""
    classes = {label for directory, label in labels.items() if roles[directory] == TRAIN}
    return {
        directory: label
        for directory, label in labels.items()
        if label in classes or not _CONTAINER_NAME.fullmatch(label)
    }


def _find_role_depth(directories: Collection[PathComponents]) -> int | None:
    # train/ is a role if val/ or test/ is its sibling, or if it contains every class. Otherwise it is a class name.
    for depth in range(max(map(len, directories), default=0)):
        children = _list_children(directories, depth)
        children_by_role = {parse_role(name): child_names for name, child_names in children.items()}
        if (train_children := children_by_role.get(TRAIN)) is not None:
            has_all_classes = len(train_children) > 1 and all(names <= train_children for names in children.values())
            if has_all_classes or children_by_role.keys() != {TRAIN, None}:
                return depth
    return None


def _list_children(directories: Collection[PathComponents], depth: int) -> dict[str, set[str]]:
    """Map each directory name at `depth` to the names of its subdirectories."""
    children: dict[str, set[str]] = {}
    for names in directories:
        if len(names) > depth:
            children.setdefault(names[depth], set()).update(names[depth + 1 : depth + 2])
    return children
