"""Draw docs/gallery.jpg, which shows one photograph under every operation: `python docs/gallery.py`."""

import math
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont

from augray.methods import ReferenceSet, apply_operation, describe, resolve_method
from augray.methods.operation import run_fit

IMAGE_SIZE, TILE_SIZE, GAP, CAPTION_HEIGHT = 224, 112, 4, 30  # In pixels.
COLUMN_COUNT = 9


def make_references() -> ReferenceSet:
    """Image 0 is the cat. Its class also has crops of the coffee, so that same-class references are visible."""
    rng = np.random.default_rng(0)
    photos = [Image.fromarray(load()) for load in (skimage.data.chelsea, skimage.data.coffee, skimage.data.astronaut)]
    images = [photos[0].resize((IMAGE_SIZE, IMAGE_SIZE), box=(75, 0, 375, 300))]
    for photo in photos[1:]:
        for x, y in rng.integers(120, size=(12, 2)):
            images.append(photo.resize((IMAGE_SIZE, IMAGE_SIZE), box=(x + 60, y, x + 340, y + 280)))
    return ReferenceSet(np.array(images), np.array([0] * 13 + [1] * 12), class_count=2)


def generate_tiles(references: ReferenceSet) -> list[tuple[str, np.ndarray]]:
    original = references.get_image(0)
    tiles = [("original", original)]
    for description in describe():
        method = resolve_method(description.name, {}, copies=1)
        fitted = run_fit(method, references)
        for operation_index, operation in enumerate(method.operations):
            # Some seeds barely change the image, so show the output that differs most from the original.
            outputs = [
                apply_operation(
                    method,
                    operation_index,
                    original[None],
                    seed=seed,
                    replicate=0,
                    digests=["cat"],
                    paths=["cat"],
                    references=references,
                    reference_indices=np.array([0]),
                    fitted=fitted,
                ).images[0]
                for seed in range(3)
            ]
            caption = f"{method.name}\n{operation.name}" if len(method.operations) > 1 else method.name
            tiles.append((caption, max(outputs, key=lambda image: np.abs(image - original.astype(int)).mean())))
    return tiles


if __name__ == "__main__":
    tiles = generate_tiles(make_references())
    row_count = math.ceil(len(tiles) / COLUMN_COUNT)
    column_width, row_height = TILE_SIZE + GAP, TILE_SIZE + CAPTION_HEIGHT + GAP
    gallery = Image.new("RGB", (COLUMN_COUNT * column_width + GAP, row_count * row_height + GAP), "white")
    draw = ImageDraw.Draw(gallery)
    for index, (caption, image) in enumerate(tiles):
        left, top = GAP + index % COLUMN_COUNT * column_width, GAP + index // COLUMN_COUNT * row_height
        gallery.paste(Image.fromarray(image).resize((TILE_SIZE, TILE_SIZE)), (left, top))
        draw.text((left, top + TILE_SIZE + 1), caption, "black", ImageFont.load_default(12), spacing=1)
    gallery.save(Path(__file__).with_name("gallery.jpg"), quality=72, optimize=True)
