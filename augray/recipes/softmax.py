"""The probabilities of a linear head, in NumPy."""

from collections.abc import Mapping

import numpy as np

from augray.common.arrays import Floats, ShardedArray

BLOCK_ROWS = 1024


def predict_with_head(weights: Mapping[str, np.ndarray], features: ShardedArray | np.ndarray) -> Floats:
    blocks = (features[start : start + BLOCK_ROWS] for start in range(0, max(len(features), 1), BLOCK_ROWS))
    logits = np.concatenate([block.astype(np.float32, copy=False) @ weights["weight"].T for block in blocks])
    return np.exp(compute_log_softmax(logits + weights["bias"]))


def compute_log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
