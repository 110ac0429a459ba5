"""Sample outputs of each method on a few of the user's images."""

from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from augray.common.arrays import ImageBatch, Indices
from augray.methods.image_conversion import to_pil
from augray.methods.operation import Method, ReferenceSet, apply_operation, run_fit, select_stratified_indices

SAMPLE_COUNT = 8  # At least the number of operations of any built-in method.
MAX_REFERENCE_COUNT = 48

_CELL_SIZE, _CELL_GAP, _CAPTION_HEIGHT, _MARGIN = 128, 6, 18, 12  # In pixels.


def select_preview_indices(labels: Indices) -> Indices:
    """Select the images that a preview reads, evenly spaced within each of the first SAMPLE_COUNT classes.

    Args:
        labels: (images,) class indices.

    Returns:
        At most MAX_REFERENCE_COUNT sorted indices into `labels`.
    """
    indices_by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)[:SAMPLE_COUNT]]
    count_per_class = MAX_REFERENCE_COUNT // len(indices_by_class)
    selections = [indices[select_stratified_indices(labels[indices], count_per_class)] for indices in indices_by_class]
    return np.sort(np.concatenate(selections))


def generate_samples(
    methods: Mapping[str, Method],
    references: ReferenceSet,
    digests: Sequence[str],
    paths: Sequence[str],
    *,
    seed: int = 0,
) -> dict[str, ImageBatch]:
    """Apply each method to the same SAMPLE_COUNT images, cycling through its operations.

    Args:
        methods: The methods by display name. A method without operations returns the original images.
        references: The images to select from.
        digests: The content hash of each image in `references`.
        paths: The path of each image in `references`.
        seed: The sweep's seed.

    Returns:
        (SAMPLE_COUNT, height, width, channels) uint8 images per name. Too few originals are repeated.
    """
    subset_indices = select_preview_indices(references.labels)
    subset = ReferenceSet(references.images[subset_indices], references.labels[subset_indices], references.class_count)
    sample_indices = np.resize(select_stratified_indices(subset.labels, SAMPLE_COUNT), SAMPLE_COUNT)
    samples = {}
    for name, method in methods.items():
        images = samples[name] = subset.images[sample_indices]
        fitted = run_fit(method, subset)
        for operation_index in range(min(len(method.operations), SAMPLE_COUNT)):
            columns = slice(operation_index, None, len(method.operations))
            source_indices = subset_indices[sample_indices[columns]]
            images[columns] = apply_operation(
                method,
                operation_index,
                images[columns],
                seed=seed,
                replicate=0,
                digests=[digests[index] for index in source_indices],
                paths=[paths[index] for index in source_indices],
                references=subset,
                reference_indices=sample_indices[columns],
                fitted=fitted,
            ).images
    return samples


def draw_contact_sheet(
    methods: Mapping[str, Method],
    references: ReferenceSet,
    digests: Sequence[str],
    paths: Sequence[str],
    *,
    seed: int = 0,
) -> PIL.Image.Image:
    """Draw a row of originals and a row of samples per method, captioned with the operation names.

    The arguments are those of `generate_samples`. The result is an RGB image with SAMPLE_COUNT columns.
    """
    rows = {"originals": Method("none", None, ())} | {
        name: method for name, method in methods.items() if method.operations
    }
    samples = generate_samples(rows, references, digests, paths, seed=seed)
    name_font, caption_font = ImageFont.load_default(16), ImageFont.load_default(12)
    grid_left = 2 * _MARGIN + round(max(name_font.getlength(_truncate_text(name)) for name in rows))
    column_width, row_height = _CELL_SIZE + _CELL_GAP, _CELL_SIZE + _CAPTION_HEIGHT + _CELL_GAP
    sheet_size = grid_left + SAMPLE_COUNT * column_width + _MARGIN, 2 * _MARGIN + len(rows) * row_height
    sheet = PIL.Image.new("RGB", sheet_size, "white")
    draw = ImageDraw.Draw(sheet)
    for row, (name, method) in enumerate(rows.items()):
        top = _MARGIN + row * row_height
        draw.text((_MARGIN, top + _CELL_SIZE // 2), _truncate_text(name), "black", name_font, anchor="lm")
        for column, image in enumerate(samples[name]):
            left = grid_left + column * column_width
            # Interpolating a small image would hide pixel-level changes.
            resampling = PIL.Image.Resampling.NEAREST if len(image) < _CELL_SIZE else PIL.Image.Resampling.LANCZOS
            sheet.paste(to_pil(image).resize((_CELL_SIZE, _CELL_SIZE), resampling), (left, top))
            if method.operations:
                caption = _truncate_text(method.operations[column % len(method.operations)].name, max_length=20)
                draw.text((left, top + _CELL_SIZE + 2), caption, "dimgray", caption_font)
    return sheet


def _truncate_text(text: str, max_length: int = 40) -> str:
    line = " ".join(text.split())  # textwrap.shorten would drop a long name entirely, as it is one word.
    return line if len(line) <= max_length else f"{line[: max_length - 3]}..."
