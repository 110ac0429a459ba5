"""Build the decode, augment and embed tasks that trials depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from augray.common.arrays import Indices
from augray.common.hashing import compute_digest, make_key
from augray.data.dataset import Dataset
from augray.data.splits import Splits
from augray.methods import Fit
from augray.planning.candidates import Candidate
from augray.planning.task_functions import StoredReferenceSet, augment_shard, fit_method, sample_method
from augray.recipes import TrainingConfig
from augray.storage.task_graph import RowSelection, ShardRef, Stage, TaskNode
from augray.storage.tasks import Task

MAX_FIT_COMPONENTS = 1_500  # PCA has the only large fit.


@dataclass(frozen=True, eq=False)
class _Subset:
    """Some images of the dataset at one size, such as a split's training images."""

    digest: str
    image_indices: Indices
    size: int
    shards: list[ShardRef]
    references: StoredReferenceSet
    nodes: tuple[TaskNode, ...]


class TaskGraphBuilder:
    """Builds each node once, however many trials depend on it. Index arrays are passed to caches as bytes."""

    def __init__(self, dataset: Dataset, seed: int, splits: Splits) -> None:
        self.dataset = dataset
        self.seed = seed
        self.fold_ids = np.unique(splits.assignment, return_inverse=True)[1]  # Of each image, in the first repeat.
        self._split_count = len(splits.comparison)
        self.get_original_shards = cache(self._build_original_shards)
        self._get_subset = cache(self._build_subset)
        self._fit_dependencies: dict[str, tuple[TaskNode, ...]] = {}
        self._get_input = cache(self._build_input)
        self._augmented_shards: dict[tuple[str, ShardRef], ShardRef] = {}
        self._row_arrays: dict[bytes, np.ndarray] = {}

    def find_shards(self, image_indices: Indices, size: int) -> list[ShardRef]:
        """Return the original shards that hold any of `image_indices`."""
        image_mask = np.zeros(len(self.dataset), bool)
        image_mask[image_indices] = True
        return [shard for shard in self.get_original_shards(size) if image_mask[shard.image_indices].any()]

    def select_rows(self, shards: Sequence[ShardRef], image_indices: Indices) -> RowSelection:
        """`shards` hold each of `image_indices` once."""
        shard_indices = np.concatenate([shard.image_indices for shard in shards])
        order = np.argsort(shard_indices, kind="stable")
        rows = order[np.searchsorted(shard_indices, image_indices, sorter=order)].astype(np.int32)
        # Most selections of a trial have equal rows, and one shared array is pickled only once.
        return RowSelection(tuple(shard.key for shard in shards), self._row_arrays.setdefault(rows.tobytes(), rows))

    def get_augmented_shards(
        self, candidate: Candidate, operation_index: int, replicate: int, train_indices: Indices
    ) -> list[ShardRef]:
        """Return the shards that hold the outputs of one of the method's operations for `train_indices`."""
        operation, config = candidate.method.operations[operation_index], candidate.config
        # If the splits together train on fewer images than there are, sharing whole shards would be more work.
        is_sparse = 0 < config.train_fraction * (self._split_count - 1) < 1
        is_per_subset = operation.needs_references or is_sparse
        seeds = (self.seed, replicate) if operation.is_random else None
        method_digest, shards = compute_digest(candidate.method.identity), []
        fold_ids = self.fold_ids[train_indices] * (candidate.has_fold_references and operation.needs_references)
        for fold_id in np.unique(fold_ids):
            subset = self._get_subset(train_indices[fold_ids == fold_id].tobytes(), config.augment_size)
            digest = compute_digest(method_digest, operation_index, seeds, is_per_subset and subset.digest)
            for source in subset.shards:
                if (digest, source) not in self._augmented_shards:
                    self._augmented_shards[digest, source] = self._build_augmented_shard(
                        candidate, operation_index, replicate, subset, digest, source, is_per_subset
                    )
                shards.append(self._augmented_shards[digest, source])
        return shards

    def get_inputs(
        self,
        config: TrainingConfig,
        shards: Sequence[ShardRef],
        *,
        exact: bool,
        view: int = 0,
        only: Indices | None = None,
    ) -> list[ShardRef]:
        """Return what the recipe reads for the image `shards`, or for `only` these sorted images of them."""
        return [
            self._get_input(
                config, shard, None if only is None else only[shard.find_range(only)].tobytes(), exact, view
            )
            for shard in shards
        ]

    def build_samples_node(self, candidate: Candidate, image_indices: Indices) -> TaskNode:
        """Return the task that stores example outputs of the method for the report."""
        size, method = candidate.config.augment_size, candidate.method
        subset, images = self._get_subset(image_indices.tobytes(), size), self._describe_images(image_indices)
        preprocessing = self.dataset.get_preprocessing(size).dump_pixel_settings()
        key = make_key(
            "samples", method.identity, self.seed, preprocessing, images["digests"], subset.references.labels
        )
        function = partial(sample_method, method=method, references=subset.references, seed=self.seed, **images)
        return TaskNode(Stage.AUGMENT, Task(key, function, 1, candidate.name), 0, subset.nodes)

    def _build_original_shards(self, size: int) -> list[ShardRef]:
        return [
            ShardRef(
                TaskNode(Stage.DECODE, task, self._count_bytes(task.image_count, size)),
                np.arange(shard.start, shard.stop),
            )
            for shard, task in zip(self.dataset.get_shards(size), self.dataset.build_decode_tasks(size), strict=True)
        ]

    def _build_subset(self, index_bytes: bytes, size: int) -> _Subset:
        image_indices = np.frombuffer(index_bytes, np.int64)
        shards = self.find_shards(image_indices, size)
        rows, labels = self.select_rows(shards, image_indices), self.dataset.labels[image_indices]
        references = StoredReferenceSet(rows, labels, len(self.dataset.classes))
        digest = compute_digest(rows.keys, rows.row_indices, labels, references.class_count)
        return _Subset(digest, image_indices, size, shards, references, tuple(shard.node for shard in shards))

    def _build_input(
        self, config: TrainingConfig, source: ShardRef, index_bytes: bytes | None, exact: bool, view: int
    ) -> ShardRef:
        image_indices = source.image_indices if index_bytes is None else np.frombuffer(index_bytes, np.int64)
        return config.recipe.plan_input(config, source, image_indices, exact=exact, view=view)

    def _build_augmented_shard(
        self,
        candidate: Candidate,
        index: int,
        replicate: int,
        subset: _Subset,
        digest: str,
        source: ShardRef,
        is_per_subset: bool,
    ) -> ShardRef:
        operation = candidate.method.operations[index]
        rows = source.find_range(subset.image_indices)
        image_indices = subset.image_indices[rows] if is_per_subset else source.image_indices
        dependencies: tuple[TaskNode, ...] = (source.node,)
        arguments: dict[str, Any] = {"method": candidate.method, "operation_index": index, "replicate": replicate}
        if operation.needs_references:  # It runs for each split, and only on that split's training images.
            dependencies = subset.nodes
            arguments |= {"references": subset.references, "reference_indices": np.arange(rows.start, rows.stop)}
        if operation.fit:
            dependencies = self._add_fit_node(operation.fit, subset, candidate.name)
            arguments["fit_key"] = dependencies[-1].task.key
        arguments |= self._describe_images(image_indices)
        function = partial(augment_shard, source=source.select_rows(image_indices), seed=self.seed, **arguments)
        key = make_key("augmented", digest, source.key, image_indices - source.image_indices[0])
        task = Task(key, function, len(image_indices), candidate.name)
        byte_count = self._count_bytes(len(image_indices), subset.size)
        return ShardRef(
            TaskNode(Stage.AUGMENT, task, byte_count, dependencies, cost_key=(candidate.name, subset.size)),
            image_indices,
        )

    def _add_fit_node(self, fit: Fit, subset: _Subset, name: str) -> tuple[TaskNode, ...]:
        """Return the nodes of `subset` and, last, the node of `fit`, as one tuple for all the tasks that need them."""
        key, image_count = make_key("fits", fit.identity, subset.digest), len(subset.image_indices)
        task = Task(key, partial(fit_method, fit=fit, references=subset.references), image_count, name)
        byte_count = 8 * image_count * self.dataset.preprocessing.channels * min(MAX_FIT_COMPONENTS, subset.size**2)
        node = TaskNode(Stage.FIT, task, byte_count, subset.nodes)
        return self._fit_dependencies.setdefault(key, (*subset.nodes, node))

    def _describe_images(self, image_indices: Indices) -> dict[str, Any]:
        return {
            "digests": [self.dataset.digests[index] for index in image_indices],
            "paths": [self.dataset.paths[index] for index in image_indices],
        }

    def _count_bytes(self, image_count: int, size: int) -> int:
        return image_count * size * size * self.dataset.preprocessing.channels
