"""The tasks that propose pairs of similar images from their thumbnails, and that compare the files of each pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from augray.common.arrays import Indices
from augray.common.hashing import make_key
from augray.config.preprocessing import Preprocessing
from augray.data import files, formats, shifted_copies
from augray.data.codec_output import suppress_codec_output
from augray.data.decoding import DECODER_VERSION, load_image, render_image
from augray.data.raw_image import RawImage
from augray.data.shards import DecodeShard, read_verified_bytes
from augray.data.similarity import COMPARISON_SIZE, are_near_duplicates, find_candidate_pairs
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.tasks import Executor, Task

SIMILARITY_VERSION = 2
_PAIRS_PER_TASK = 256
_MIN_SHIFTED_PER_TASK = 16  # Proposals are ranked, so the search ends after a task that confirms fewer.

type RowPair = tuple[int, int]
type Verdict = Literal["identical", "near", "distinct"]


class ImageRef(NamedTuple):
    location: str
    digest: str
    thumbnails_key: str
    shard_row: int


type Proposal = tuple[ImageRef, ImageRef, shifted_copies.Alignment | None]


@dataclass(frozen=True)
class CopySearch:
    """Finds copies among the images of `shards`, whose `thumbnails` artifacts must be stored."""

    shards: Sequence[DecodeShard]
    executor: Executor

    def find_aligned_pairs(self, rows: Indices) -> tuple[list[RowPair], list[RowPair]]:
        """Return the identical pairs among `rows`, and the re-encoded, resized, flipped or rotated ones."""
        pairs = self._propose_pairs(_propose_aligned_pairs, "aligned", rows).arrays["pairs"]
        verdicts = self._compare_pairs(pairs, [None] * len(pairs))
        return _list_pairs(pairs[verdicts == "identical"]), _list_pairs(pairs[verdicts == "near"])

    def find_shifted_pairs(self, rows: Indices) -> list[RowPair]:
        proposals = self._propose_pairs(_propose_shifted_pairs, "shifted", rows).arrays
        copies: list[RowPair] = []
        start = 0
        while start < len(proposals["pairs"]):
            # The more copies there are, the more tasks run in parallel.
            batch = slice(start, start + _PAIRS_PER_TASK * max(1, len(copies) // _PAIRS_PER_TASK))
            is_copy = self._compare_pairs(proposals["pairs"][batch], proposals["alignments"][batch].tolist()) == "near"
            copies += _list_pairs(proposals["pairs"][batch][is_copy])
            start = batch.stop
            if is_copy[-_PAIRS_PER_TASK:].sum() < _MIN_SHIFTED_PER_TASK:
                break
        return copies

    @cached_property
    def _thumbnails_keys(self) -> list[str]:
        return [shard.thumbnails_key for shard in self.shards]

    @cached_property
    def _shard_indices(self) -> Indices:
        return np.repeat(np.arange(len(self.shards)), [len(shard.paths) for shard in self.shards])

    def _get_image_ref(self, row: int) -> ImageRef:
        shard_index = self._shard_indices[row]
        shard = self.shards[shard_index]
        shard_row = row - shard.start
        location = files.join_path(shard.root, shard.paths[shard_row])
        return ImageRef(location, shard.file_digests[shard_row], self._thumbnails_keys[shard_index], shard_row)

    def _propose_pairs(self, propose: Callable[..., Artifact], name: str, rows: Indices) -> Artifact:
        key = make_key("copies", SIMILARITY_VERSION, name, self._thumbnails_keys, rows)
        task = Task(key, partial(propose, self._thumbnails_keys, rows), len(rows))
        self.executor.complete_tasks("Finding copies", [task])
        return self.executor.store.get(key)

    def _compare_pairs(self, pairs: Indices, alignments: Sequence[shifted_copies.Alignment | None]) -> np.ndarray:
        """Return the `Verdict` of each row of `pairs`, shape (pairs, 2)."""
        # A fixed size, so that the results, and therefore the folds, do not depend on the training size.
        preprocessing = self.shards[0].preprocessing.model_copy(update={"size": COMPARISON_SIZE})
        proposals = [
            (self._get_image_ref(first_row), self._get_image_ref(second_row), alignment)
            for (first_row, second_row), alignment in zip(pairs.tolist(), alignments, strict=True)
        ]
        tasks = []
        for chunk in batched(proposals, _PAIRS_PER_TASK):
            inputs = [(first.digest, second.digest, alignment) for first, second, alignment in chunk]
            key = make_key("copies", DECODER_VERSION, SIMILARITY_VERSION, preprocessing.dump_pixel_settings(), inputs)
            tasks.append(Task(key, partial(_compare_images, chunk, preprocessing), 2 * len(chunk)))
        self.executor.complete_tasks("Finding copies", tasks)
        artifacts = (self.executor.store.get(task.key) for task in tasks)
        return np.array([verdict for artifact in artifacts for verdict in artifact.metadata["verdicts"]], str)


def _list_pairs(pairs: Indices) -> list[RowPair]:
    return [(first_row, second_row) for first_row, second_row in pairs.tolist()]


def _read_array(name: str, keys: Sequence[str], store: ArtifactStore) -> np.ndarray:
    return np.concatenate([store.get(key).arrays[name].copy() for key in keys])  # A view keeps the memory map open.


def _propose_aligned_pairs(keys: Sequence[str], rows: Indices, store: ArtifactStore) -> Artifact:
    return Artifact({"pairs": rows[find_candidate_pairs(_read_array("thumbnails", keys, store)[rows])]})


def _propose_shifted_pairs(keys: Sequence[str], rows: Indices, store: ArtifactStore) -> Artifact:
    keypoints, descriptors = (_read_array(name, keys, store)[rows] for name in ("keypoints", "descriptors"))
    pairs, alignments = shifted_copies.propose_pairs(keypoints, descriptors)
    return Artifact({"pairs": rows[pairs], "alignments": alignments})


def _compare_images(proposals: Sequence[Proposal], preprocessing: Preprocessing, store: ArtifactStore) -> Artifact:
    @lru_cache(maxsize=64)
    def load_downscaled_image(reference: ImageRef) -> Image.Image:
        image = load_image(read_verified_bytes(reference.location, reference.digest), preprocessing)
        return image.resize([min(side, COMPARISON_SIZE) for side in image.size], Image.Resampling.BILINEAR)

    @lru_cache(maxsize=128)
    def read_details(thumbnails_key: str) -> np.ndarray:
        return store.get(thumbnails_key).arrays["details"]

    def compare_aligned(*pair: ImageRef) -> Verdict:
        first_image, second_image = map(load_downscaled_image, pair)
        is_near = are_near_duplicates(first_image, second_image)
        # Blank and tiny images are never near duplicates, but may be exact duplicates.
        if is_near or first_image.tobytes() == second_image.tobytes():
            first_pixels, second_pixels = (_read_original_pixels(reference, preprocessing) for reference in pair)
            if np.array_equal(first_pixels, second_pixels, equal_nan=True):
                return "identical"
        return "near" if is_near else "distinct"

    def compare_shifted(estimate: shifted_copies.Alignment, *pair: ImageRef) -> Verdict:
        first_detail, second_detail = (read_details(image.thumbnails_key)[image.shard_row] for image in pair)
        if not (alignment := shifted_copies.align_details(first_detail, second_detail, estimate)):
            return "distinct"
        first_image, second_image = map(load_downscaled_image, pair)
        return "near" if shifted_copies.are_shifted_copies(first_image, second_image, alignment) else "distinct"

    with suppress_codec_output():
        verdicts = [
            compare_shifted(alignment, first, second) if alignment else compare_aligned(first, second)
            for first, second, alignment in proposals
        ]
    return Artifact(metadata={"verdicts": verdicts})


def _read_original_pixels(reference: ImageRef, preprocessing: Preprocessing) -> np.ndarray:
    image = formats.open_image(read_verified_bytes(reference.location, reference.digest), preprocessing.bands)
    if isinstance(image, RawImage) and image.is_high_depth:
        return image.values if image.alpha is None else np.dstack([image.values, image.alpha])
    return np.asarray(render_image(image, background=preprocessing.background).convert("RGB"))
