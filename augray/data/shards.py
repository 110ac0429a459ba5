"""Tasks that decode files into shards of pixels, and into thumbnails for duplicate detection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from augray.common.hashing import compute_digest, make_key
from augray.config.preprocessing import Preprocessing
from augray.data import files
from augray.data.codec_output import suppress_codec_output
from augray.data.decoding import DECODER_VERSION, compute_content_digest, load_image, resize_to_square
from augray.data.file_metadata import partition_rows
from augray.data.keypoints import DETAIL_SIZE, detect_keypoints
from augray.data.similarity import THUMBNAIL_SIZE, resize_thumbnail
from augray.errors import InputError
from augray.storage.artifact_store import Artifact, ArtifactStore

THUMBNAILS_VERSION = 2
MAX_SHARD_IMAGES = 256
MAX_SHARD_BYTES = 8 * 2**20
_MAX_BLANK_CONTRAST = 2  # In grey levels.


@dataclass(frozen=True)
class DecodeShard:
    """The files of dataset rows `start` to `stop`. The artifact `key` has their pixels in `arrays["images"]`."""

    root: str
    paths: Sequence[str]
    file_digests: Sequence[str]
    preprocessing: Preprocessing
    start: int
    stop: int
    digest: str  # Depends on content and not on paths, so renaming or relabelling files does not decode them again.

    @property
    def key(self) -> str:
        return f"pixels/{self.digest}"

    @property
    def thumbnails_key(self) -> str:
        return make_key("thumbnails", THUMBNAILS_VERSION, self.digest)

    def compute_pixels(self, store: ArtifactStore) -> Artifact:
        images, errors = self._decode_files()
        if errors:
            raise InputError("\n".join(f"{self.paths[row]}: {message}." for row, message in errors))
        return Artifact({"images": images})

    def compute_thumbnails(self, store: ArtifactStore) -> Artifact:
        """Store the pixels as a side effect. The thumbnails survive pruning, so ingestion need not decode again."""
        # Converting one tall image to an array is much faster than converting each thumbnail.
        sheets = [Image.new("L", (size, size * len(self.paths))) for size in (THUMBNAIL_SIZE, DETAIL_SIZE)]

        def add_thumbnails(row: int, image: Image.Image) -> None:
            grey_image = image.convert("L")
            for sheet in sheets:
                sheet.paste(resize_thumbnail(grey_image, sheet.width), (0, row * sheet.width))

        images, errors = self._decode_files(add_thumbnails)
        thumbnails, details = (np.asarray(sheet).reshape(-1, sheet.width, sheet.width) for sheet in sheets)
        if not errors and not store.has(self.key):
            store.put(self.key, Artifact({"images": images}))
        keypoints, descriptors = detect_keypoints(details)
        arrays = {"thumbnails": thumbnails, "details": details, "keypoints": keypoints, "descriptors": descriptors}
        return Artifact(arrays, {"bad": errors, "blank": _find_blank_images(images)})

    def _decode_files(
        self, on_loaded: Callable[[int, Image.Image], None] | None = None
    ) -> tuple[np.ndarray, list[tuple[int, str]]]:
        size = self.preprocessing.size
        images = np.zeros((len(self.paths), size, size, self.preprocessing.channels), np.uint8)
        errors = []
        with suppress_codec_output():
            for row, (path, expected_digest) in enumerate(zip(self.paths, self.file_digests, strict=True)):
                content = read_verified_bytes(files.join_path(self.root, path), expected_digest)
                try:
                    image = load_image(content, self.preprocessing)
                except InputError as error:
                    errors.append((row, str(error)))
                    continue
                images[row] = resize_to_square(image, self.preprocessing)
                if on_loaded:
                    on_loaded(row, image)
        return images, errors


def plan_shards(
    root: str, paths: Sequence[str], digests: Sequence[str], roles: Sequence[str], preprocessing: Preprocessing
) -> list[DecodeShard]:
    image_bytes = preprocessing.size**2 * preprocessing.channels
    return [
        DecodeShard(
            root=root,
            paths=paths[rows],
            file_digests=digests[rows],
            preprocessing=preprocessing,
            start=rows.start,
            stop=rows.stop,
            digest=compute_digest(DECODER_VERSION, preprocessing.dump_pixel_settings(), list(digests[rows])),
        )
        for rows in partition_rows(roles, max(1, min(MAX_SHARD_IMAGES, MAX_SHARD_BYTES // image_bytes)))
    ]


def read_verified_bytes(location: str, expected_digest: str) -> bytes:
    """Return the content of the file at `location`. Raise `InputError` unless its digest is `expected_digest`."""
    try:
        content = files.read_bytes(location)
    except InputError as error:
        raise InputError(f"{location} was readable when the run started, but now {error}. Rerun the sweep.") from None
    if (actual_digest := compute_content_digest(content)) != expected_digest:
        raise InputError(
            f"{location} was modified during the run (digest {actual_digest}, expected {expected_digest}). "
            "Rerun the sweep."
        )
    return content


def _find_blank_images(images: np.ndarray) -> list[tuple[int, list[int]]]:
    """Return the row and the color of each image that has a single color."""
    is_candidate = (np.ptp(images[:, images.shape[1] // 2], axis=1) <= _MAX_BLANK_CONTRAST).all(axis=1)
    return [
        (row, images[row, 0, 0].tolist())
        for row in np.flatnonzero(is_candidate).tolist()
        if all(np.ptp(channel) <= _MAX_BLANK_CONTRAST for channel in np.moveaxis(images[row], -1, 0))
    ]
