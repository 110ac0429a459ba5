"""Detect the layout of the data and index its samples."""

from collections.abc import Callable

from augray.config.data import DataSpec
from augray.data import files
from augray.data.sources.cifar import read_cifar_layout
from augray.data.sources.embedded_parquet import read_embedded_parquet_layout
from augray.data.sources.image_directory import read_directory_layout
from augray.data.sources.label_table import apply_fold_file, read_table_layout
from augray.data.sources.list_files import read_list_layout
from augray.data.sources.normalization import normalize_index
from augray.data.sources.npz import read_npz_layout
from augray.data.sources.sample_index import DataSource, SampleIndex
from augray.errors import InputError

# Tried in order. A reader returns None unless the source has its layout, and applies `spec.pattern` if it supports it.
LAYOUT_READERS: tuple[Callable[[DataSource], SampleIndex | None], ...] = (
    read_cifar_layout,
    read_npz_layout,
    read_embedded_parquet_layout,
    read_list_layout,
    read_directory_layout,
    read_table_layout,  # Last: it reads or rejects every remaining file and directory.
)


def build_sample_index(spec: DataSpec) -> SampleIndex:
    """Return the normalized index of every labelled image that `spec` describes, without opening an image."""
    location = files.make_absolute(spec.path)
    path_type = files.get_path_type(location)
    paths, hidden_paths = files.list_files(location) if path_type == "directory" else ([], [])
    source = DataSource(spec, location, path_type, paths, hidden_paths)
    for read_layout in LAYOUT_READERS:
        if index := read_layout(source):
            if spec.fold_file:
                apply_fold_file(index, files.make_absolute(spec.fold_file), spec)
            normalize_index(index, spec)
            return index
    raise InputError(f"{spec.path} does not exist. Specify a directory of images, a table of labels or cifar10.")
