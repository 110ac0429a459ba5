"""The array types that pass between stages."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # (height, width, channels), with 1 or 3 channels
ImageBatch = NDArray[np.uint8]  # (images, height, width, channels)
Indices = NDArray[np.int64]
Floats = NDArray[np.float32]


class ShardedArray:
    """The rows `row_indices` of concatenated memory-mapped `shards`. Rows are copied only when they are indexed."""

    def __init__(self, shards: Sequence[np.ndarray], row_indices: Indices | None = None) -> None:
        self._shards = shards
        self._offsets = np.cumsum([0, *map(len, shards)])
        self._row_indices = np.arange(self._offsets[-1]) if row_indices is None else row_indices
        self.shape: tuple[int, ...] = (len(self._row_indices), *shards[0].shape[1:])
        self.dtype = np.result_type(*{shard.dtype for shard in shards})

    @classmethod
    def concatenate(cls, arrays: Sequence[ShardedArray]) -> ShardedArray:
        offsets = np.cumsum([0, *(array._offsets[-1] for array in arrays[:-1])])
        indices = np.concatenate([array._row_indices + offset for array, offset in zip(arrays, offsets, strict=True)])
        return cls([shard for array in arrays for shard in array._shards], indices)

    def __len__(self) -> int:
        return len(self._row_indices)

    def __getitem__(self, selection: Indices | slice) -> np.ndarray:
        row_indices = self._row_indices[selection]
        shard_indices = np.searchsorted(self._offsets, row_indices, side="right") - 1
        rows = np.empty((len(row_indices), *self.shape[1:]), self.dtype)
        for shard_index in np.unique(shard_indices):
            mask = shard_indices == shard_index
            rows[mask] = self._shards[shard_index][row_indices[mask] - self._offsets[shard_index]]
        return rows
