"""Resolve the paths in a table or a list file to image files."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from urllib.parse import unquote

from augray.data import files
from augray.data.formatting import format_list
from augray.data.sources.companions import find_companions
from augray.errors import InputError

_EXTERNAL_PATH_PREFIX = re.compile(r"/|[A-Za-z]:/|\.\./")
# Label Studio serves local storage by a query, and prefixes the name of an upload with a hash.
_LABEL_STUDIO_PATH = re.compile(
    r"(?:https?://[^/]+)?/data/(?:local-files/?\?d=(?P<local_path>.+)"
    r"|upload/(?:\d+/)?(?P<upload>(?:[0-9a-f]{8}(?:[0-9a-f-]{24,28})?-)?(?P<name>[^/]+)))"
)
_MAX_PATH_LENGTH = 4096


class PathResolver:
    """Accepts a path relative to `root`, a subpath with or without the file suffix, or a path on another machine."""

    def __init__(self, root: str) -> None:
        self.root = root

    def resolve_path(self, cell: str) -> str:
        """Return the matching path relative to `root`. If none matches, return `cell` to be reported as missing."""
        if match := _LABEL_STUDIO_PATH.fullmatch(cell):
            return self._resolve_label_studio_path(match) or cell
        if files.is_remote(cell):
            return cell
        if len(cell) > _MAX_PATH_LENGTH:
            raise InputError(f"it has {len(cell):,} characters, too many for a path")
        return self._find_path(cell) or _normalize_path(cell).removeprefix(f"{self.root}/")

    def find_file(self, cell: str) -> str | None:
        """Return the path of the one existing file that `cell` matches, or None. A URI is not requested."""
        try:
            if match := _LABEL_STUDIO_PATH.fullmatch(cell):
                return self._resolve_label_studio_path(match)
            path = cell.removeprefix(f"{self.root}/")
            return self._find_path(path) if 0 < len(path) <= _MAX_PATH_LENGTH and not files.is_remote(path) else None
        except InputError:
            return None

    def has_match(self, cell: str) -> bool:
        return _fold_case(_normalize_path(cell)) in self._paths_by_subpath

    def _find_path(self, cell: str) -> str | None:
        path = _normalize_path(cell).removeprefix(f"{self.root}/")
        if not files.is_remote(self.root) and files.get_path_type(files.join_path(self.root, path)) == "file":
            return path
        matches = self._paths_by_subpath.get(_fold_case(path), [])
        if path in matches:
            return path
        if matches:
            return self._select_match(matches)
        if _EXTERNAL_PATH_PREFIX.match(path):
            # It must end in a full relative path, because a base name alone could match in an unrelated directory.
            for subpath in _list_subpaths(_fold_case(path)):
                matches = [match for match in self._paths_by_subpath.get(subpath, []) if _fold_case(match) == subpath]
                if matches := [match for match in matches if len(matches) == 1 or path.endswith(f"/{match}")]:
                    return matches[0]
        return None

    def _resolve_label_studio_path(self, match: re.Match[str]) -> str | None:
        if match["local_path"]:  # It starts at Label Studio's document root, which may be above or below `root`.
            local_path = unquote(match["local_path"]).lstrip("/")
            return self._find_path(local_path) or self._find_path(f"/{local_path}")
        if path := self._find_path(match[0]) or self._find_path(unquote(match["upload"])):
            return path
        matches = self._paths_by_upload_name.get(_fold_case(unquote(match["name"])))
        return self._select_match(matches) if matches else None

    def _select_match(self, matches: list[str]) -> str:
        if len(matches) > 1:
            matches = [match for match in matches if match not in self.companions] or matches
        if len(matches) > 1:
            raise InputError(f"it could be {format_list(matches, 3)}. Specify more of its path")
        return matches[0]

    @cached_property
    def companions(self) -> set[str]:
        return find_companions(self.image_paths)

    @cached_property
    def _paths_by_upload_name(self) -> dict[str, list[str]]:
        paths_by_name = defaultdict(list)
        for path in self.image_paths:
            name = _fold_case(posixpath.basename(path))
            for spelling in {name, re.sub(r"[^-\w.]", "", name.replace(" ", "_"))}:  # As Django stores it.
                paths_by_name[spelling].append(path)
        return paths_by_name

    @cached_property
    def image_paths(self) -> list[str]:
        return list(filter(files.has_image_suffix, files.list_files(self.root)[0]))

    @cached_property
    def _paths_by_subpath(self) -> dict[str, list[str]]:
        paths_by_subpath = defaultdict(list)
        for path in self.image_paths:
            for subpath in _list_subpaths(_fold_case(f"{files.split_path(self.root)[1]}/{path}")):
                paths_by_subpath[subpath].append(path)
                paths_by_subpath[posixpath.splitext(subpath)[0]].append(path)
        return paths_by_subpath


def _normalize_path(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/"))


def _fold_case(path: str) -> str:
    # A table from Windows or macOS may differ from the file names in case or in Unicode normalization form.
    return unicodedata.normalize("NFC", path).casefold()


def _list_subpaths(path: str) -> list[str]:
    components = path.split("/")
    return ["/".join(components[start:]) for start in range(len(components))]  # "a/b" gives "a/b" and "b".
