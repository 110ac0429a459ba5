"""The target of a command: a sweep file, a directory, a table, or from Python the images themselves."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from augray.config.sweep import Sweep
from augray.config.sweep_file import STORED_IMAGES_DIRECTORY, read_sweep
from augray.data.sources.arrays import write_arrays
from augray.errors import InputError
from augray.storage.sweep_directory import SweepDirectory, choose_default_directory

SweepSource = str | os.PathLike[str] | np.ndarray | Sequence[Any]


@contextmanager
def open_sweep(
    target: SweepSource, out: str | Path | None, settings: Mapping[str, Any]
) -> Iterator[tuple[Sweep, SweepDirectory]]:
    """Yield the sweep and its locked output directory."""
    if isinstance(target, str | os.PathLike):
        sweep = read_sweep(os.fspath(target), settings)
        directory = SweepDirectory(out) if out else choose_default_directory(Path(target), sweep.data.path)
        with directory.acquire_lock(sweep.data.path):
            yield sweep, directory
    elif out is None:
        raise InputError("images in memory have no name for an output directory. Give out=.")
    else:
        with (directory := SweepDirectory(out)).acquire_lock():
            yield _write_array_sweep(target, settings, directory.path / STORED_IMAGES_DIRECTORY), directory


@contextmanager
def open_temporary_sweep(target: SweepSource, settings: Mapping[str, Any]) -> Iterator[tuple[Sweep, Path]]:
    """Yield the sweep and a temporary directory, for commands that keep no results."""
    with tempfile.TemporaryDirectory(prefix="augray") as directory:
        if isinstance(target, str | os.PathLike):
            yield read_sweep(os.fspath(target), settings), Path(directory)
        else:
            yield _write_array_sweep(target, settings, Path(directory, "images")), Path(directory)


def _write_array_sweep(images: Any, settings: Mapping[str, Any], image_directory: Path) -> Sweep:
    settings = dict(settings)
    if settings.get("labels") is None:
        raise InputError("images in memory need labels=, with one label for each.")
    image_folds = settings.pop("folds") if np.ndim(settings.get("folds", 0)) else None
    data = write_arrays(images, settings.pop("labels"), settings.pop("groups", None), image_directory, image_folds)
    return read_sweep(data.path, {"group_column": data.group_column} | settings)
