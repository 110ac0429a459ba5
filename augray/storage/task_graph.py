"""Tasks with dependencies, and references to the shards that they will produce."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from augray.common.arrays import Floats, Indices, ShardedArray
from augray.storage.artifact_store import ArtifactStore
from augray.storage.tasks import Task


class Stage(Enum):
    """In execution order. A task depends only on tasks of earlier stages."""

    DECODE = "Decoding"
    FIT = "Fitting methods"
    AUGMENT = "Augmenting"
    EMBED = "Embedding"
    TRAIN = "Training"
    VIEW = "Predicting views"


@dataclass(frozen=True, eq=False)
class TaskNode:
    stage: Stage
    task: Task
    artifact_bytes: int  # An estimate.
    dependencies: tuple[TaskNode, ...] = ()
    can_use_gpu: bool = False
    cost_key: Hashable = None  # Tasks with equal cost keys take the same time per image.


@dataclass(frozen=True, eq=False)
class ShardRef:
    """A planned artifact with one row for each of the sorted `image_indices` of the dataset."""

    node: TaskNode
    image_indices: Indices

    @property
    def key(self) -> str:
        return self.node.task.key

    def find_range(self, sorted_indices: Indices) -> slice:
        """Return the slice of `sorted_indices` from this shard's first image to its last."""
        return slice(*np.searchsorted(sorted_indices, [self.image_indices[0], self.image_indices[-1] + 1]))

    def select_rows(self, image_indices: Indices) -> RowSelection:
        return RowSelection((self.key,), np.searchsorted(self.image_indices, image_indices).astype(np.int32))


@dataclass(frozen=True)
class RowSelection:
    """Rows of the concatenated shards `keys`. A task reads only the images that its selections name."""

    keys: tuple[str, ...]
    row_indices: np.ndarray

    def open_array(self, store: ArtifactStore, name: str) -> ShardedArray:
        return ShardedArray([store.get(key).arrays[name] for key in self.keys], self.row_indices)

    def read_soft_labels(self, store: ArtifactStore) -> Floats | None:
        return self.open_array(store, "targets")[:] if "targets" in store.get(self.keys[0]).arrays else None


def find_missing_nodes(
    roots: Iterable[TaskNode], find_missing: Callable[[Iterable[str]], Iterable[str]]
) -> dict[Stage, list[TaskNode]]:
    """Return, by stage, the `roots` whose keys `find_missing` returns and, recursively, their missing dependencies."""
    nodes_by_stage: dict[Stage, list[TaskNode]] = {stage: [] for stage in Stage}
    visited_keys: set[str] = set()
    frontier = {node.task.key: node for node in roots}
    while frontier:
        visited_keys |= frontier.keys()
        missing_nodes = [frontier[key] for key in find_missing(frontier)]
        for node in missing_nodes:
            nodes_by_stage[node.stage].append(node)
        # The many tasks that use one reference set share one tuple of dependencies, which is traversed once.
        tuples = {id(node.dependencies): node.dependencies for node in missing_nodes}.values()
        frontier = {node.task.key: node for nodes in tuples for node in nodes if node.task.key not in visited_keys}
    return nodes_by_stage
