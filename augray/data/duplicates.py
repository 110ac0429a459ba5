"""Find exact and near duplicates, and the split groups: sets of images that must be on the same side of a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from augray.common.arrays import Indices
from augray.data.copy_search import CopySearch, RowPair
from augray.data.shards import DecodeShard
from augray.data.similarity import NEIGHBOR_COUNT
from augray.data.sources.sample_index import TEST, Sample
from augray.storage.tasks import Executor


@dataclass(frozen=True)
class Duplicates:
    """Per-image IDs, as the `Dataset` fields of the same names describe them."""

    exact_duplicate_ids: Indices
    aligned_duplicate_ids: Indices  # As `near_duplicate_ids`, but without shifted and cropped copies.
    near_duplicate_ids: Indices
    split_group_ids: Indices
    includes_shifted: bool


def find_duplicates(
    samples: Sequence[Sample], shards: Sequence[DecodeShard], executor: Executor, near_copies: bool | Literal["aligned"]
) -> Duplicates:
    """Compare the images of `shards`, whose thumbnails must be stored. `near_copies` is the key of the `DataSpec`."""
    digests = [digest for shard in shards for digest in shard.file_digests]
    first_row_by_digest: dict[str, int] = {}
    first_rows = [first_row_by_digest.setdefault(digest, row) for row, digest in enumerate(digests)]
    exact_pairs = [(first_row, row) for row, first_row in enumerate(first_rows) if first_row != row]
    near_pairs: list[RowPair] = []
    search, rows = CopySearch(shards, executor), np.array(list(first_row_by_digest.values()))
    while True:
        identical_pairs, aligned_pairs = search.find_aligned_pairs(rows)
        exact_pairs += identical_pairs
        near_pairs += aligned_pairs if near_copies else []
        aligned_ids = find_components(len(digests), exact_pairs + near_pairs)
        is_crowded = np.bincount(aligned_ids[rows]).max() > NEIGHBOR_COUNT // 2
        rows = np.unique(aligned_ids)
        if not is_crowded:  # A large set fills its members' neighbor lists, so search again with one image per set.
            break
    if near_copies is True:
        near_pairs += search.find_shifted_pairs(rows)
    exact_ids = find_components(len(digests), exact_pairs)
    return Duplicates(
        exact_duplicate_ids=exact_ids,
        aligned_duplicate_ids=aligned_ids,
        near_duplicate_ids=find_components(len(digests), exact_pairs + near_pairs),
        split_group_ids=_compute_split_group_ids(samples, exact_ids.tolist(), near_pairs),
        includes_shifted=near_copies is True,
    )


def find_components(row_count: int, pairs: Sequence[RowPair]) -> Indices:
    """Return, for each row, the lowest row of its connected component in the graph whose edges are `pairs`."""
    from scipy import sparse  # Deferred: 0.4 s, which decode workers do not need.

    graph = sparse.coo_array((np.ones(len(pairs)), np.array(pairs, np.int64).reshape(-1, 2).T), (row_count, row_count))
    _, component_ids = sparse.csgraph.connected_components(graph, directed=False)
    return np.unique(component_ids, return_index=True)[1][component_ids]


def _compute_split_group_ids(samples: Sequence[Sample], exact_ids: list[int], near_pairs: list[RowPair]) -> Indices:
    # No edge connects a test image to a non-test image. Otherwise the test set would affect the training folds.
    first_rows: dict[tuple[str | int, bool], int] = {}  # By (exact duplicate ID or group name, is_test).
    edges = []
    for row, (sample, exact_id) in enumerate(zip(samples, exact_ids, strict=True)):
        keys: list[str | int] = [exact_id, sample.group] if sample.group else [exact_id]
        for key in keys:
            if (first_row := first_rows.setdefault((key, sample.role == TEST), row)) != row:
                edges.append((first_row, row))
    for first_row, second_row in near_pairs:
        for is_test in (False, True):
            first_key, second_key = (exact_ids[first_row], is_test), (exact_ids[second_row], is_test)
            if first_key in first_rows and second_key in first_rows:
                edges.append((first_rows[first_key], first_rows[second_key]))
    return np.unique(find_components(len(samples), edges), return_inverse=True)[1]
