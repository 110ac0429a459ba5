"""Write in-memory images as files and a label table, so that they are ingested like any other data."""

import csv
import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from augray.common.files import write_atomically
from augray.common.hashing import compute_digest
from augray.config.data import DISABLED, DataSpec
from augray.data import formats
from augray.data.decoding import render_image
from augray.data.sources.text_table import format_cell
from augray.errors import InputError
from augray.spreadsheet import guard_cell


def write_arrays(
    images: Sequence[Any] | np.ndarray,
    labels: Iterable[Any],
    groups: Iterable[Any] | None,
    directory: Path,
    folds: Iterable[Any] | None = None,
) -> DataSpec:
    """Save `images` losslessly with a label table, unless they are already saved, and return the table's spec.

    Args:
        images: PIL images, or arrays of shape (height, width) or (height, width, channels).
        labels: One label per image.
        groups: One group per image, or None.
        directory: The files go in a subdirectory that is named by the digest of the other arguments.
        folds: One fold name or role per image, or None.
    """
    column_values = {"label": labels, "group": groups, "fold": folds}
    columns = {name: _format_column(values) for name, values in column_values.items() if values is not None}
    for name, cells in columns.items():
        if len(cells) != len(images):
            raise InputError(f"There are {len(images):,} images but {len(cells):,} {name}s. Pass one per image.")
    image_hash = hashlib.sha256()
    for row, image in enumerate(images):
        image_hash.update(compute_digest(convert_to_array(image, row)).encode())
    table_path = Path(directory).absolute() / compute_digest(image_hash.hexdigest(), columns) / "labels.csv"
    if not table_path.exists():  # The table is written last, so the images exist if it does.
        table_path.parent.mkdir(parents=True, exist_ok=True)
        names = [
            save_array(convert_to_array(image, row), table_path.parent / f"{row:07}")
            for row, image in enumerate(images)
        ]
        buffer = io.StringIO()
        csv.writer(buffer).writerows([["path", *columns], *zip(names, *columns.values(), strict=True)])
        write_atomically(table_path, lambda path: path.write_bytes(buffer.getvalue().encode("utf-8-sig")))
    return DataSpec(path=str(table_path), group_column=DISABLED if groups is None else "group")


def _format_column(values: Iterable[Any]) -> list[str]:
    items = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    if any(isinstance(item, list | tuple) for item in items):
        raise InputError("Each label, group and fold must be a scalar. Convert one-hot labels with argmax.")
    return [guard_cell(format_cell(item)) for item in items]


def convert_to_array(image: Any, row: int) -> np.ndarray:
    try:
        is_8_bit_pillow = isinstance(image, Image.Image) and isinstance(formats.from_pillow(image), Image.Image)
        array = np.asarray(_convert_pillow_image(image) if is_8_bit_pillow else image)
        formats.check_array(array)
    except InputError as error:
        raise InputError(f"image {row}: {error}.") from None
    return array[..., 0] if array.shape[2:] == (1,) else array


def _convert_pillow_image(image: Image.Image) -> Image.Image:
    """Return grey or RGB, upright. Transparency is kept, as its background depends on all the training images."""
    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        return ImageOps.exif_transpose(image).convert("RGBA")
    return render_image(image)


def save_array(array: np.ndarray, stem: Path) -> str:
    image, buffer = formats.from_array(array), io.BytesIO()
    if isinstance(image, Image.Image):
        path = stem.with_suffix(".png")
        image.save(buffer, "PNG", compress_level=1)
    else:
        import tifffile  # Deferred: 0.05 s.

        path = stem.with_suffix(".tif")
        tifffile.imwrite(
            buffer,
            array,
            photometric="rgb" if image.values.shape[2] == 3 else "minisblack",
            planarconfig="contig",
            extrasamples=None if image.alpha is None else ["unassalpha"],
        )
    if not path.exists() or path.read_bytes() != buffer.getvalue():  # A concurrent run may be reading the file.
        path.write_bytes(buffer.getvalue())
    return path.name
