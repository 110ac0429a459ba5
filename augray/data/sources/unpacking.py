"""Unpack the images inside a file into the cache directory, once, and index them as the rows of a table."""

import hashlib
import io
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from augray.common.environment import get_cache_directory
from augray.common.files import TEMPORARY_SUFFIX
from augray.config.data import DataSpec
from augray.data import files
from augray.data.sources.filename_patterns import apply_pattern
from augray.data.sources.label_table import index_table
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import SampleIndex
from augray.data.sources.text_files import read_content
from augray.data.sources.text_table import build_table
from augray.errors import InputError

_UNPACKING_VERSION = 1
_MANIFEST_FILE = ".names.json"


@contextmanager
def open_container(location: str) -> Iterator[BinaryIO]:
    """Open a file of images. A local one is not loaded into memory, so it may have any size."""
    if files.is_remote(location):
        yield io.BytesIO(read_content(location))
        return
    try:
        file = Path(location).open("rb")  # noqa: SIM115 (The caller's own errors must not be reported as this one.)
    except OSError as error:
        raise InputError(f"{location} cannot be read ({error.strerror}). Grant read access.") from None
    with file:
        yield file


def unpack_images(file: BinaryIO, member: str, write_images: Callable[[Path], list[str]]) -> list[str]:
    """Return the paths of the images in `file`, relative to the root of the index that `index_records` builds.

    Args:
        file: The open container. Its content and `member` determine the directory.
        member: The name of the column or array that holds the images.
        write_images: Writes the images to a directory and returns their names, with "" for a missing image. It is
            called only if the cache does not have them.
    """
    file.seek(0)
    file_hash = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    file_hash.update(f"{_UNPACKING_VERSION} {member}".encode())
    directory = _get_root() / file_hash.hexdigest()[:16]
    if not (directory / _MANIFEST_FILE).exists():
        try:
            _write_directory(directory, write_images)
        except OSError as error:
            if not (directory / _MANIFEST_FILE).exists():  # Otherwise a concurrent run has unpacked the same file.
                raise InputError(
                    f"The images cannot be unpacked to {directory} ({error.strerror or error}). Remove that directory "
                    "if it exists, or set AUGRAY_CACHE to a writable directory with enough space."
                ) from None
    return [name and f"{directory.name}/{name}" for name in json.loads((directory / _MANIFEST_FILE).read_bytes())]


def index_records(location: str, records: Sequence[dict[str, Any]], path_column: str, spec: DataSpec) -> SampleIndex:
    """Index `records`, one per image of the data at `location`, whose `path_column` is from `unpack_images`."""
    table = build_table(location, enumerate(records, 1))
    index = index_table(table, spec.model_copy(update={"path_column": path_column}), PathResolver(str(_get_root())))
    index.detected_settings = {}  # The file need not have columns of these names.
    index.notes.append(f"The images are unpacked in {index.root}, which every worker must be able to read.")
    return apply_pattern(index, spec.pattern)


def _get_root() -> Path:
    return get_cache_directory() / "unpacked"


def _write_directory(directory: Path, write_images: Callable[[Path], list[str]]) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, ".", directory.parent) as temporary_directory:
        (staging_directory := Path(temporary_directory, directory.name)).mkdir()  # With the usual permissions.
        (staging_directory / _MANIFEST_FILE).write_text(json.dumps(write_images(staging_directory)))
        staging_directory.rename(directory)
