"""Layout: Parquet files with the images inside, as Hugging Face publishes them: data/train-00000-of-00002.parquet."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from augray.config.data import DataSpec
from augray.data import files
from augray.data.formatting import format_quoted_list
from augray.data.sources.column_names import get_name_rank
from augray.data.sources.companions import has_companion_word
from augray.data.sources.parquet_files import open_parquet, read_records
from augray.data.sources.path_resolver import PathResolver
from augray.data.sources.sample_index import DataSource, SampleIndex, find_role, parse_role
from augray.data.sources.unpacking import index_records, open_container, unpack_images
from augray.errors import InputError

if TYPE_CHECKING:
    from pyarrow import parquet

_BATCH_ROWS = 16
_MAX_NAME_BYTES = 200
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+")


def read_embedded_parquet_layout(source: DataSource) -> SampleIndex | None:
    if not (locations := _find_shards(source)) or source.spec.images:
        return None
    records: list[dict[str, Any]] = []
    roles, image_column, unused_paths = _find_roles(locations), None, []
    for path, location in locations.items():
        if not (shard := _unpack_shard(location, source.spec)):
            unused_paths.append(path)
            continue
        image_column, shard_records = shard
        has_folds = source.spec.fold_column in shard_records[0] or any(
            get_name_rank(name, "fold") is not None for name in shard_records[0]
        )
        if roles[path] is None:
            unused_paths.append(path)
        else:
            records += shard_records if has_folds else [record | {"split": roles[path]} for record in shard_records]
    if image_column is None:
        return None
    _reject_multiple_subsets(source, [path for path in locations if path not in unused_paths])
    index = index_records(source.location, records, image_column, source.spec)
    index.ignored_paths["Parquet files without images, or outside train, val and test"] = unused_paths
    index.ignored_paths["outside the Parquet files"] = source.image_paths
    return index


def _find_shards(source: DataSource) -> dict[str, str]:
    """Map the relative path of each Parquet file to its location."""
    if source.path_type == "file":
        name = files.split_path(source.location)[1]
        return {name: source.location} if files.get_suffix(name) == ".parquet" else {}
    paths = [path for path in source.other_paths if files.get_suffix(path) == ".parquet"]
    if paths and source.image_paths:  # Those are the data, unless they only illustrate a repository of shards.
        has_classes = len(set(map(posixpath.dirname, source.image_paths)) - {""}) > 1
        paths = [path for path in paths if _SHARD_NUMBER.search(path) and not has_classes]
    return {path: files.join_path(source.location, path) for path in paths}


def _find_roles(paths: Iterable[str]) -> dict[str, str | None]:
    """Map each shard to its role, to "" if there is no split, or to None if it is outside the split."""
    roles = {path: find_role(path) for path in paths}
    if len(set(roles.values())) == 1:
        return dict.fromkeys(roles, "")
    return {path: role or None for path, role in roles.items()}


def _reject_multiple_subsets(source: DataSource, paths: Sequence[str]) -> None:
    # Hugging Face has a directory for each configuration, and those often hold versions of the same images.
    directories = {"/".join(name for name in path.split("/")[:-1] if not parse_role(name)) for path in paths}
    if len(directories) > 1:
        names = format_quoted_list(sorted(name or "." for name in directories))
        raise InputError(f"{source.location} has Parquet files in {names}. Specify one of those directories.")


def _unpack_shard(location: str, spec: DataSpec) -> tuple[str, list[dict[str, Any]]] | None:
    """Return the image column and the rows, with paths in place of the images. None if the file holds no images."""
    with open_container(location) as file, open_parquet(file, location) as shard:
        first_batch = next(shard.iter_batches(_BATCH_ROWS, use_threads=False), None)
        columns = first_batch.to_pydict() if first_batch else {}
        image_columns = [name for name, values in columns.items() if any(map(_is_image, values))]
        if not image_columns or _names_existing_files(location, columns):
            return None
        image_column = _select_image_column(location, image_columns, spec)
        records = read_records(shard, [name for name in columns if name not in image_columns])
        paths = unpack_images(file, image_column, partial(_write_images, shard, image_column))
    return image_column, [{image_column: path} | record for path, record in zip(paths, records, strict=True)]


def _select_image_column(location: str, names: Sequence[str], spec: DataSpec) -> str:
    if spec.path_column and spec.path_column in names:
        return spec.path_column
    names = [name for name in names if not has_companion_word(name)] or names
    if len(names) > 1:
        raise InputError(f"{location} has images in {format_quoted_list(names)}. Set path_column to one of them.")
    return names[0]


def _names_existing_files(location: str, columns: dict[str, list[Any]]) -> bool:
    """Return whether a column has the paths of files beside the table. Its images are then only previews."""
    resolver = PathResolver(files.split_path(location)[0])
    return any(
        all(isinstance(value, str) and files.has_image_suffix(value) and resolver.find_file(value) for value in values)
        for values in columns.values()
    )


def _is_image(value: object) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("bytes"), bytes)
    return isinstance(value, bytes) and _detect_suffix(value) is not None


def _detect_suffix(content: bytes) -> str | None:
    """Return the suffix of an image's format by its signature, without parsing it."""
    Image.init()
    for name in ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "AVIF", "JPEG2000", "BMP"):
        if name in Image.OPEN and (accepts := Image.OPEN[name][1]) and accepts(content[:16]):
            return {"JPEG": ".jpg", "JPEG2000": ".jp2"}.get(name, f".{name.lower()}")
    return None


def _write_images(shard: parquet.ParquetFile, column: str, directory: Path) -> list[str]:
    names, used_names = [], set()
    for row, (content, original_path) in enumerate(_iterate_images(shard, column)):
        # The original name is kept where possible, because it may tell a group or an exported copy.
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", posixpath.basename(original_path.replace("\\", "/"))).lstrip(".")
        if not name or len(name.encode()) > _MAX_NAME_BYTES:
            name = f"{row:07}{_detect_suffix(content) or ''}"
        if name.casefold() in used_names:
            name = f"row {row}/{name}"
        if content:
            used_names.add(name.casefold())
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(content)
        names.append(name if content else "")
    return names


def _iterate_images(shard: parquet.ParquetFile, column: str) -> Iterator[tuple[bytes, str]]:
    """Yield the content and the original path of each row's image. Either may be empty."""
    for batch in shard.iter_batches(_BATCH_ROWS, columns=[column], use_threads=False):
        for value in batch.column(0).to_pylist():
            image = value if isinstance(value, dict) else {"bytes": value}
            yield image.get("bytes") or b"", str(image.get("path") or "")
