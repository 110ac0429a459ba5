"""Standardized features, read block by block in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np

from augray.common.arrays import Floats, Indices, ShardedArray

BLOCK_ROWS = 256
MAX_CACHED_BYTES = 2**30  # Further rows are read from the mapped shards each time.
MIN_STD_FRACTION = 0.02  # Of a block's median. Standardizing a nearly constant feature would amplify rounding errors.
MIN_STD = 1e-4


class StandardizedRows:
    """`features`, centred and scaled to a mean squared norm of 1, with a last column of ones for the intercept.

    Args:
        features: Shaped (rows, features).
        widths: The number of features in each block. The default is one block.
        scales: The standard deviation of each block's features, relative to the other blocks.
    """

    def __init__(self, features: ShardedArray | np.ndarray, widths: Sequence[int], scales: Sequence[float]) -> None:
        self._features = features
        self.shape = (len(features), features.shape[1] + 1)
        self.slices = [slice(start, start + BLOCK_ROWS) for start in range(0, len(features), BLOCK_ROWS)]
        origin, sums = features[:1][0].astype(np.float32), np.zeros((2, features.shape[1]))
        for rows in self.slices:
            block = features[rows] - origin
            sums += block.sum(axis=0), np.einsum("ij,ij->j", block, block)
        if not np.isfinite(sums).all():
            raise FloatingPointError("the features are not finite")
        shift, mean_square = sums / len(features)
        stds = np.sqrt(np.maximum(mean_square - shift**2, 0))
        floors = [
            np.full(len(block), max(MIN_STD_FRACTION * np.median(block), MIN_STD))
            for block in np.split(stds, np.cumsum(widths[:-1], dtype=int))
        ]
        gains = (np.repeat(scales, widths) if scales else 1) / np.maximum(stds, np.concatenate(floors))
        self.mean = (origin + shift).astype(np.float32)
        self.gains = (gains / max(float(np.linalg.norm(gains * stds)), 1)).astype(np.float32)
        self._cache = [self.read_rows(rows) for rows in self.slices[: MAX_CACHED_BYTES // (4 * BLOCK_ROWS * len(stds))]]

    def read_rows(self, selection: Indices | slice) -> Floats:
        features = self._features[selection]
        rows = np.ones((len(features), self.shape[1]), np.float32)
        np.subtract(features, self.mean, out=rows[:, :-1], casting="same_kind")
        rows[:, :-1] *= self.gains
        return rows

    def sum_products(self, get_factors: Callable[[Floats, slice], Floats]) -> Floats:
        """Return the sum of `block.T @ get_factors(block, rows)` over all blocks of rows."""
        total = np.zeros((1, 1), np.float32)
        for index, rows in enumerate(self.slices):
            block = self._cache[index] if index < len(self._cache) else self.read_rows(rows)
            total = total + get_factors(block, rows).T @ block
        return total.T

    def restore_units(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the bias that give the same outputs on the features as they are."""
        weights = (coefficients[:-1] * self.gains[:, None]).astype(np.float32)
        return weights, coefficients[-1] - self.mean.astype(np.float64) @ weights
