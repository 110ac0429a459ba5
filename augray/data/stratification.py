"""Stratified partitioning of groups, for cross-validation folds and for held-out sets."""

from collections.abc import Sequence

import numpy as np

from augray.common.arrays import Indices


def assign_partitions(
    group_ids: Indices, labels: Indices, fractions: Sequence[float], rng: np.random.Generator
) -> Indices:
    """Assign whole groups to partitions, so that each gets approximately its fraction of every class.

    Groups are taken in order of decreasing size. Each goes to the partition with the lowest load in its classes, and
    ties go to the lowest total load. scikit-learn's StratifiedGroupKFold supports only equal fractions.

    Args:
        group_ids: Shape (images,).
        labels: Class indices, shape (images,).
        fractions: The target fraction of each partition.
        rng: Shuffles groups of equal size.

    Returns:
        Indices into `fractions`, shape (images,).
    """
    _, group_ids, group_sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    # A sparse table: group pair_groups[i] has pair_counts[i] images of class pair_labels[i].
    (pair_groups, pair_labels), pair_counts = np.unique([group_ids, labels], axis=1, return_counts=True)
    offsets = np.searchsorted(pair_groups, np.arange(len(group_sizes) + 1))
    weights = pair_counts / np.bincount(labels)[pair_labels] ** 2  # Rare and common classes have equal influence.
    class_counts, partition_sizes = np.zeros((len(fractions), labels.max() + 1)), np.zeros(len(fractions))
    partitions = np.empty(len(group_sizes), np.int64)
    shuffled_groups, target_fractions = rng.permutation(len(group_sizes)), np.asarray(fractions)
    for group in shuffled_groups[np.argsort(-group_sizes[shuffled_groups], kind="stable")]:
        pairs = slice(offsets[group], offsets[group + 1])
        loads = ((class_counts[:, pair_labels[pairs]] + pair_counts[pairs] / 2) * weights[pairs]).sum(axis=1)
        partitions[group] = partition = np.lexsort((partition_sizes / target_fractions, loads / target_fractions))[0]
        class_counts[partition, pair_labels[pairs]] += pair_counts[pairs]
        partition_sizes[partition] += group_sizes[group]
    return partitions[group_ids]
