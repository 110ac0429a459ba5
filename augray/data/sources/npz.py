"""Layout: a NumPy .npz file of images and labels, such as MedMNIST's train_images, train_labels, val_images..."""

import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from augray.data import files
from augray.data.formatting import format_quoted_list
from augray.data.sources.arrays import convert_to_array, save_array
from augray.data.sources.sample_index import DataSource, SampleIndex, parse_role
from augray.data.sources.tables import find_tables
from augray.data.sources.unpacking import index_records, open_container, unpack_images
from augray.errors import InputError

_COLUMN_PATTERNS = {"image": "x|images?|imgs?|data|arr_0", "label": "y|labels?|targets?|arr_1"}
_PLURAL_COLUMNS = {"groups": "group", "folds": "fold", "patients": "patient", "subjects": "subject"}


def read_npz_layout(source: DataSource) -> SampleIndex | None:
    if (location := _find_archive(source)) is None:
        return None
    with open_container(location) as file:
        try:
            records = _read_records(file)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{location} cannot be read ({error}). Save it again with numpy.savez.") from None
    return index_records(location, records, "image", source.spec)


def _find_archive(source: DataSource) -> str | None:
    if source.path_type == "file":
        return source.location if files.get_suffix(files.split_path(source.location)[1]) == ".npz" else None
    if source.image_paths or find_tables(source.paths):
        return None
    names = [path for path in source.paths if "/" not in path and files.get_suffix(path) == ".npz"]
    if len(names) > 1:
        raise InputError(f"{source.location} has several .npz files: {format_quoted_list(names)}. Specify one.")
    return files.join_path(source.location, names[0]) if names else None


def _read_records(file: BinaryIO) -> list[dict[str, Any]]:
    archive, records = zipfile.ZipFile(file), []
    subsets = _group_members(archive.namelist())
    for role, members in subsets.items():
        if "image" not in members or "label" not in members:
            raise InputError(
                f"it has the arrays {format_quoted_list(name.removesuffix('.npy') for name in archive.namelist())}. "
                "Name them images and labels, or train_images, train_labels, test_images and so on."
            )
        image_member = members.pop("image")
        paths = unpack_images(file, image_member, partial(_write_images, archive, image_member))
        labels = _read_labels(archive, members.pop("label"))
        if len(labels) != len(paths):
            raise InputError(f"{image_member} has {len(paths):,} images but {len(labels):,} labels. Save one for each.")
        columns = {"image": paths, "label": labels} | ({"split": [role] * len(paths)} if len(subsets) > 1 else {})
        for name, member in members.items():  # Such as the patient of each image.
            with archive.open(member) as stream:
                shape = _read_header(stream)[0]
            if shape in ((len(paths),), (len(paths), 1)):
                columns.setdefault(name, _read_array(archive, member).ravel().tolist())
        records += [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return records


def _group_members(member_names: list[str]) -> Mapping[str, dict[str, str]]:
    """Map each role, or "" if there is none, to its members by column name: x_train.npy is train's "image"."""
    subsets: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for member in member_names:
        words = re.split("[_-]", member.removesuffix(".npy").lower())
        role = next(filter(None, map(parse_role, words)), "")
        name = "_".join(word for word in words if not parse_role(word)) or "image"
        name = next((column for column, pattern in _COLUMN_PATTERNS.items() if re.fullmatch(pattern, name)), name)
        subsets[role][_PLURAL_COLUMNS.get(name, name)] = member
    if len(subsets) > 1 and "image" not in subsets[""]:
        del subsets[""]  # Arrays that describe the whole file.
    return subsets or {"": {}}


def _read_labels(archive: zipfile.ZipFile, member: str) -> list[Any]:
    labels = _read_array(archive, member)
    if labels.ndim == 1 or labels.shape[1:] == (1,):
        return labels.ravel().tolist()
    if labels.ndim == 2 and labels.dtype.kind in "buif" and np.isin(labels, (0, 1)).all():
        return [np.flatnonzero(row).tolist() for row in labels]
    raise InputError(f"{member} has the shape {labels.shape}. Save one label per image, or one-hot rows.")


def _read_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    with archive.open(member) as stream:
        if _read_header(stream)[2].hasobject:
            raise InputError(f"{member} is pickled, and loading it could run code. Save it as numbers or strings.")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the dtype."""
    is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(stream)


def _write_images(archive: zipfile.ZipFile, member: str, directory: Path) -> list[str]:
    images = _iterate_images(archive, member)
    return [save_array(convert_to_array(image, row), directory / f"{row:07}") for row, image in enumerate(images)]


def _iterate_images(archive: zipfile.ZipFile, member: str) -> Iterator[np.ndarray]:
    """Yield one image at a time, because numpy.load would hold the whole array in memory."""
    with archive.open(member) as stream:
        shape, is_fortran_order, dtype = _read_header(stream)
        if is_fortran_order or dtype.hasobject or not shape:
            yield from np.atleast_1d(_read_array(archive, member))
            return
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])
