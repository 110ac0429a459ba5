"""The cache of every costly result, keyed by a hash of its inputs.

An artifact is one safetensors file: arrays, with JSON metadata in its header. It is written atomically (a rename on a
disk, one upload on an object store). The header gives the file's length, so a truncated artifact counts as missing.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs
from safetensors import SafetensorError
from safetensors.numpy import save_file

from augray.common.environment import get_cache_directory
from augray.common.files import TEMPORARY_SUFFIX, write_atomically
from augray.common.hashing import compute_digest, make_key
from augray.errors import IncompleteError, InputError

ARTIFACT_SUFFIX = ".safetensors"
METADATA_FIELD = "facts"
MAX_CONCURRENT_REQUESTS = 32


@dataclass(frozen=True)
class Artifact:
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)


class ArtifactStore:
    """Artifacts in a directory, or under an object-store URI with a cache on each machine that reads them."""

    def __init__(self, location: str | Path) -> None:
        self.is_local = "://" not in str(location) or str(location).startswith("file://")
        self.location = str(location) if "://" in str(location) else str(Path(location).expanduser().resolve())
        try:
            self.filesystem, self.root = fs.FileSystem.from_uri(self.location)
        except (ValueError, OSError) as error:
            raise InputError(f"store: cannot open {location} ({error}). Give a directory or an s3:// URI.") from None

    def has(self, key: str) -> bool:
        return _is_complete(self.filesystem, self.get_filesystem_path(key))

    def find_missing(self, keys: Iterable[str]) -> list[str]:
        unique_keys = list(dict.fromkeys(keys))
        are_stored = self._map_requests(self.has, unique_keys)
        return [key for key, is_stored in zip(unique_keys, are_stored, strict=True) if not is_stored]

    def get(self, key: str) -> Artifact:
        """Return the artifact with read-only, memory-mapped arrays. The safetensors library would copy them."""
        with pa.memory_map(str(self.fetch_file(key))) as file:
            header = _read_header(file)
            if header is None:
                raise IncompleteError(f"{self.get_filesystem_path(key)} is damaged. Rerun the command to rebuild it.")
            data = memoryview(file.read_buffer())
        metadata = json.loads(header.pop("__metadata__", {}).get(METADATA_FIELD, "{}"))
        arrays = {
            name: np.frombuffer(data[slice(*info["data_offsets"])], _parse_dtype(info["dtype"])).reshape(info["shape"])
            for name, info in header.items()
        }
        return Artifact(arrays, metadata)

    def put(self, key: str, artifact: Artifact) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in artifact.arrays.items()}
        try:
            self._write_file(key, lambda path: save_file(arrays, path, {METADATA_FIELD: json.dumps(artifact.metadata)}))
        except SafetensorError as error:  # It wraps the errors of the file system, such as a full disk.
            raise OSError(str(error)) from error

    def put_file(self, key: str, safetensors_path: Path) -> None:
        self._write_file(key, lambda path: shutil.copyfile(safetensors_path, path))

    def fetch_file(self, key: str) -> Path:
        """Return the artifact's local path, after downloading it if the store is remote."""
        path = self.get_local_path(key)
        if not self.is_local and not _is_complete(fs.LocalFileSystem(), str(path)):
            write_atomically(
                path, lambda copy: fs.copy_files(self.get_filesystem_path(key), str(copy), self.filesystem)
            )
        return path

    def delete(self, key: str) -> None:
        if self.filesystem.get_file_info(self.get_filesystem_path(key)).is_file:
            self.filesystem.delete_file(self.get_filesystem_path(key))
        self.get_local_path(key).unlink(missing_ok=True)

    def delete_kinds(self, kinds: Collection[str]) -> int:
        """Delete the artifacts of `kinds`, temporary files and the local cache. Return the bytes freed in the store."""
        # Files are matched by their whole name, as `store` may be a directory that also holds the user's files.
        artifact_pattern = rf"{re.escape(self.root)}/({'|'.join(kinds)})/[0-9a-f]{{32}}\{ARTIFACT_SUFFIX}"
        pattern = re.compile(rf"{artifact_pattern}|.*(?<!/leases)/\.[0-9a-f]{{32}}\{TEMPORARY_SUFFIX}")
        files = self.filesystem.get_file_info(fs.FileSelector(self.root, allow_not_found=True, recursive=True))
        files_to_delete = [file for file in files if file.is_file and pattern.fullmatch(file.path)]
        self._map_requests(self.filesystem.delete_file, [file.path for file in files_to_delete])
        if not self.is_local:
            shutil.rmtree(self._cache_directory, ignore_errors=True)
        return sum(file.size for file in files_to_delete)

    def remove_leftovers(self) -> None:
        """Delete the temporary files of killed writers, and Tune's files of killed runs. No other run may be active."""
        for info in self.filesystem.get_file_info(fs.FileSelector(f"{self.root}/tune", allow_not_found=True)):
            if re.fullmatch("[0-9a-f]{32}", info.base_name):
                self.filesystem.delete_dir(info.path)
        for directory in Path(self.root).glob("*/") if self.is_local else ():
            for path in directory.glob(f".{'[0-9a-f]' * 32}{TEMPORARY_SUFFIX}") if directory.name != "leases" else ():
                path.unlink(missing_ok=True)

    def get_filesystem_path(self, key: str) -> str:
        return f"{self.root}/{key}{ARTIFACT_SUFFIX}"

    def get_local_path(self, key: str) -> Path:
        return (Path(self.root) if self.is_local else self._cache_directory) / f"{key}{ARTIFACT_SUFFIX}"

    @property
    def _cache_directory(self) -> Path:
        return get_cache_directory() / compute_digest(self.location)

    def _map_requests[Result](self, request: Callable[[str], Result], arguments: Iterable[str]) -> list[Result]:
        with ThreadPoolExecutor(1 if self.is_local else MAX_CONCURRENT_REQUESTS) as threads:
            return list(threads.map(request, arguments))

    def _write_file(self, key: str, write: Callable[[Path], object]) -> None:
        if self.is_local:
            write_atomically(self.get_local_path(key), write)
            return
        with tempfile.TemporaryDirectory() as staging_directory:
            write(path := Path(staging_directory, "artifact"))
            fs.copy_files(str(path), self.get_filesystem_path(key), destination_filesystem=self.filesystem)
        self.get_local_path(key).unlink(missing_ok=True)


def _parse_dtype(name: str) -> str:
    """Convert a safetensors type such as F32 to NumPy's f4."""
    return "?" if name == "BOOL" else f"{name[0].lower()}{int(name[1:]) // 8}"


def _is_complete(filesystem: fs.FileSystem, path: str) -> bool:
    try:
        with filesystem.open_input_file(path) as file:
            return _read_header(file) is not None
    except FileNotFoundError:
        return False


def _read_header(file: pa.NativeFile) -> dict[str, Any] | None:
    """Return the safetensors header, or None unless the file has exactly the length that the header gives."""
    header_length = int.from_bytes(file.read(8), "little")
    if not 0 < header_length <= file.size() - 8:
        return None
    try:
        header = json.loads(file.read(header_length))
    except ValueError:
        return None
    data_length = max((info["data_offsets"][1] for name, info in header.items() if name != "__metadata__"), default=0)
    return header if file.size() == 8 + header_length + data_length else None


def make_backbone_key(weights_digest: str) -> str:
    return make_key("backbones", weights_digest)
