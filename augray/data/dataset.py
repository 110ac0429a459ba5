"""The result of ingestion: per-image metadata, and the tasks that decode the pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from augray.common.arrays import ImageBatch, Indices
from augray.config.data import DataSpec
from augray.config.preprocessing import Preprocessing
from augray.data import files
from augray.data.decoding import decode
from augray.data.shards import DecodeShard, plan_shards, read_verified_bytes
from augray.storage.dataset_report import DatasetReport
from augray.storage.tasks import Task


@dataclass(frozen=True)
class Dataset:
    """One row per image, sorted by role (train, val, test) and then by path."""

    classes: tuple[str, ...]
    root: str
    paths: Sequence[str]  # Relative to `root`.
    labels: Indices  # Indices into `classes`.
    groups: Sequence[str]  # "" for an image without a group.
    roles: Sequence[str]  # All "train" unless the data have a predefined validation or test set.
    predefined_folds: Sequence[str]  # A role, a fold number, "dropped", or "".
    digests: Sequence[str]  # Of each file's bytes.
    exact_duplicate_ids: Indices  # The lowest row with identical pixels, in any file format.
    near_duplicate_ids: Indices  # The lowest row that is connected by exact or near duplicates, shifted ones too.
    split_group_ids: Indices  # Numbered from 0: groups, merged where they share duplicates. No split separates one.
    preprocessing: Preprocessing
    native_size: int  # The median side of the training images, in pixels.
    report: DatasetReport
    spec: DataSpec  # With absolute locations and the detected column names.

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def is_grey(self) -> bool:
        return self.preprocessing.channels == 1

    def get_preprocessing(self, size: int) -> Preprocessing:
        """Return the preprocessing for images of `size` × `size` pixels."""
        return self.preprocessing.model_copy(update={"size": size})

    def get_shards(self, size: int) -> list[DecodeShard]:
        """Return the shards of `size` × `size` images in row order. Their artifacts need not exist yet."""
        return plan_shards(self.root, self.paths, self.digests, self.roles, self.get_preprocessing(size))

    def build_decode_tasks(self, size: int) -> list[Task]:
        """Return one task per shard of `get_shards(size)`, in the same order."""
        return [Task(shard.key, shard.compute_pixels, len(shard.paths)) for shard in self.get_shards(size)]

    def read_images(self, indices: Sequence[int] | Indices, size: int) -> ImageBatch:
        """Decode the rows `indices` without the store, into a uint8 array (len(indices), size, size, channels)."""
        preprocessing = self.get_preprocessing(size)
        images = np.empty((len(indices), size, size, preprocessing.channels), np.uint8)
        for output_index, row in enumerate(indices):
            images[output_index] = decode(
                read_verified_bytes(files.join_path(self.root, self.paths[row]), self.digests[row]), preprocessing
            )
        return images
