"""List and read files, on the local file system or in an object store.

A location is an absolute path or a URI. pyarrow takes 0.09 s to import, so only the functions for URIs import it.
"""

# These functions run once per image, and pathlib takes longer than the system calls.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH116, PTH123

import os
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, Literal
from urllib.parse import unquote, urlsplit

from augray.common.files import SWEEP_MARKER_FILE
from augray.errors import InputError

if TYPE_CHECKING:
    from pyarrow import fs

MAX_FILE_BYTES = 2**30
IMAGE_SUFFIXES = {
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".tif", ".tiff", ".webp", ".bmp", ".dib", ".gif"),
    *(".avif", ".heic", ".heif", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".dcm", ".dicom"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".tga", ".pcx", ".qoi", ".psd", ".dds", ".ico"),
    *(".sgi", ".rgb", ".rgba", ".bw", ".ras", ".xbm", ".xpm"),
}
_SYSTEM_NAMES = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_SECOND_NS = 10**9


def is_remote(location: str) -> bool:
    return "://" in location


def make_absolute(location: str | Path) -> str:
    """Convert a path or a file:// URI to an absolute path with forward slashes. Other URIs are returned unchanged."""
    text = str(location)
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    return text if is_remote(text) else os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def join_path(root: str, path: str) -> str:
    """Return the location of `path`, which is relative to `root` unless it is absolute. A URI keeps its query."""
    if is_remote(path):
        return path
    directory, separator, query = root.partition("?") if is_remote(root) else (root, "", "")
    return posixpath.join(directory, path) + separator + query


def split_path(location: str) -> tuple[str, str]:
    """Split `location` into the location of its parent directory and its base name. A URI keeps its query."""
    path, separator, query = location.partition("?") if is_remote(location) else (location, "", "")
    directory, name = posixpath.split(path.rstrip("/"))
    return directory + separator + query, name


def get_suffix(path: str) -> str:
    """Return the suffix of `path` in lower case, such as ".png"."""
    return posixpath.splitext(path)[1].lower()


def has_image_suffix(path: str) -> bool:
    return get_suffix(path) in IMAGE_SUFFIXES


def get_path_type(location: str) -> Literal["file", "directory", "missing"]:
    """Return the type of the entry at `location`. Raise `InputError` if its object store is unreachable."""
    if not is_remote(location):
        return "directory" if os.path.isdir(location) else "file" if os.path.exists(location) else "missing"
    with _translate_remote_errors(location):
        filesystem, path = _resolve_uri(location)
        file_type = filesystem.get_file_info(path).type.name
    return "directory" if file_type == "Directory" else "file" if file_type == "File" else "missing"


def read_bytes(location: str) -> bytes:
    """Return the content of the file at `location`.

    Raises:
        InputError: The file is missing, unreadable or too large. The caller prefixes the message with the file name.
        OSError: A request to an object store failed, and a retry may succeed.
    """
    return read_bytes_and_fingerprint(location)[0]


def read_bytes_and_fingerprint(location: str) -> tuple[bytes, str | None]:
    """Return the result of `read_bytes`, and the fingerprint of the local file that was in fact read.

    An object has None: restoring it gives it a new modification time, so its earlier fingerprint never recurs.
    """
    try:
        with _open_remote_file(location) if is_remote(location) else open(location, "rb", buffering=0) as file:
            byte_count = file.seek(0, os.SEEK_END)
            if byte_count <= MAX_FILE_BYTES:
                file.seek(0)
                return file.read(), None if is_remote(location) else _format_fingerprint(os.fstat(file.fileno()))
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    except (OSError, ValueError) as error:
        if is_remote(location) and isinstance(error, OSError):
            raise
        raise InputError(f"it cannot be read ({getattr(error, 'strerror', error)})") from None
    raise InputError(f"it has {byte_count:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Cut it into smaller files")


def list_files(root: str) -> tuple[list[str], list[str]]:
    """Return the visible files at any depth, and the hidden files and directories, sorted and relative to `root`."""
    paths = list(_list_remote_files(root, recursive=True) if is_remote(root) else _iterate_local_files(root))
    sweep_prefixes = tuple(
        path.removesuffix(SWEEP_MARKER_FILE) for path in paths if path.endswith(f"/{SWEEP_MARKER_FILE}")
    )
    visible_paths, hidden_paths = [], set()
    for path in paths:
        components = path.split("/")
        hidden_depth = next((depth for depth, name in enumerate(components, 1) if _is_hidden(name)), None)
        if path.startswith(sweep_prefixes):
            hidden_paths.add(next(filter(path.startswith, sweep_prefixes)).rstrip("/"))
        elif hidden_depth:
            hidden_paths.add("/".join(components[:hidden_depth]))
        else:
            visible_paths.append(path)
    return sorted(visible_paths), sorted(hidden_paths)


def find_images(paths: Sequence[str | Path]) -> list[str]:
    """Replace each directory in `paths` with the image files at any depth in it. Other paths are kept as written."""
    image_paths = []
    for path in map(str, paths):
        if get_path_type(make_absolute(path)) == "directory":
            image_paths += [
                join_path(path, file) for file in list_files(make_absolute(path))[0] if has_image_suffix(file)
            ]
        else:
            image_paths.append(path)
    return image_paths


def compute_fingerprints(locations: Sequence[str]) -> list[str]:
    """Return one string per file that changes whenever its content does. It is empty if the file is missing."""
    remote_stats = {
        join_path(directory, name): (f"{info.size} {info.mtime_ns}", info.mtime_ns)
        for directory in {split_path(location)[0] for location in locations if is_remote(location)}
        for name, info in _list_remote_files(directory, recursive=False).items()
    }
    fingerprints, deadline_ns = [], 0
    for location in locations:
        fingerprint, change_ns = remote_stats.get(location, ("", 0)) if is_remote(location) else _stat_file(location)
        fingerprints.append(fingerprint)
        # A second write within the timestamp resolution would not change the fingerprint, so wait for that long.
        resolution_ns = _SECOND_NS // 50 if change_ns % _SECOND_NS else 2 * _SECOND_NS
        deadline_ns = max(deadline_ns, min(change_ns, time.time_ns()) + resolution_ns)
    time.sleep(max(0, deadline_ns - time.time_ns()) / _SECOND_NS)
    return fingerprints


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def _iterate_local_files(directory: str, prefix: str = "", ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    # os.walk(followlinks=True) does not detect symlink cycles.
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    try:
        entries = list(os.scandir(directory))
    except OSError as error:
        raise InputError(f"{directory} cannot be listed ({error.strerror}). Grant read access, or move it.") from None
    for entry in entries:
        # DirEntry.is_dir raises for a symlink loop. Such a link is listed as a file, and reading it gives the cause.
        if not _is_hidden(entry.name) and (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
            yield from _iterate_local_files(entry.path, f"{prefix}{entry.name}/", ancestors | {real_path})
        elif _is_hidden(entry.name) or entry.is_symlink() or entry.is_file():  # Reading a named pipe would block.
            yield prefix + entry.name


def _stat_file(path: str) -> tuple[str, int]:
    try:
        info = os.stat(path)
    except OSError, ValueError:
        return "", 0
    return _format_fingerprint(info), info.st_ctime_ns


def _format_fingerprint(info: os.stat_result) -> str:
    return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {info.st_ino}"


def _list_remote_files(directory: str, *, recursive: bool) -> dict[str, fs.FileInfo]:
    from pyarrow import fs  # Slow import: see the module docstring.

    with _translate_remote_errors(directory):
        filesystem, path = _resolve_uri(directory)
        infos = filesystem.get_file_info(fs.FileSelector(path, recursive=recursive, allow_not_found=True))
    return {
        PurePosixPath(info.path).relative_to(path).as_posix() if recursive else info.base_name: info
        for info in infos
        if info.is_file
    }


def _open_remote_file(uri: str) -> BinaryIO:
    filesystem, path = _resolve_uri(uri)
    return filesystem.open_input_file(path)


@contextmanager
def _translate_remote_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"{uri} cannot be reached ({error}). Check the address and the credentials.") from None


def _resolve_uri(uri: str) -> tuple[fs.FileSystem, str]:
    # Only the bucket is parsed as a URI, because object keys may contain spaces, # and %.
    address, separator, query = uri.partition("?")
    scheme, _, path = address.partition("://")
    bucket, _, object_key = path.partition("/")
    filesystem, bucket_path = _open_bucket(f"{scheme}://{bucket}{separator}{query}")
    return filesystem, posixpath.join(bucket_path, object_key).rstrip("/")


@cache
def _open_bucket(uri: str) -> tuple[fs.FileSystem, str]:
    from pyarrow import fs  # Slow import: see the module docstring.

    return fs.FileSystem.from_uri(uri)
