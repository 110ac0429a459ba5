"""The input and output of training, and the class weights that recipes share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from augray.common.arrays import Floats, Indices, ShardedArray


class Embedding(NamedTuple):
    features: np.ndarray  # (images, features), in blocks such as the means of one depth.
    widths: tuple[int, ...]  # The number of features in each block.
    scales: tuple[float, ...]  # The weight that a head should give each block.


@dataclass(frozen=True)
class TrainingSet:
    inputs: ShardedArray | np.ndarray  # (rows, ...): the originals, then the outputs of each operation.
    targets: Floats  # (rows, classes), one-hot or soft.
    original_count: int
    feature_widths: tuple[int, ...] = ()  # As in `Embedding`, if the inputs are features.
    feature_scales: tuple[float, ...] = ()
    group_ids: Indices | None = None  # Of the originals. None if each is a group of its own.

    def compute_balancing_weights(self) -> Floats:
        """Return a weight for each row, with mean 1, under which each class of the originals has the same total."""
        weights = self.targets @ (1 / np.maximum(self.targets[: self.original_count].sum(axis=0), 1))
        return weights / weights.mean()


@dataclass(frozen=True)
class TrainingResult:
    weights: dict[str, np.ndarray]
    losses: Floats  # The training loss at each of `loss_steps`.
    loss_steps: Indices
