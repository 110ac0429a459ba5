"""Detect and match keypoints, which survive shifts and crops.

As in SIFT, a keypoint is an extremum of a difference of Gaussians. OpenCV's detectors take longer per image than
decoding a small file, so these functions process a whole shard at once.
"""

from functools import cache

import numpy as np

from augray.common.arrays import Indices

DETAIL_SIZE = 32  # The side of the grey images that keypoints are detected in.
KEYPOINT_COUNT = 8
_SIGMAS = 0.8 * 1.36 ** np.arange(6)
_CHUNK_SIZE = 32  # The temporary arrays fit in the processor cache.
_GRID_SIZE = 6
_GRID_SPACING = 1.15  # In multiples of the keypoint's sigma.
_MIN_RESPONSE = 0.3  # In grey levels.
_TYPICAL_SIMILARITY = 0.85  # Of the nearest unrelated descriptor. It applies if no tree finds one.
_NOISE = 0.005  # The cosine distance between the descriptors of one keypoint in two copies.
_SIMILARITY_WEIGHT = 0.1  # Orders the matches that are equally distinctive.
_LEAF_SIZE = 192
_MIN_TREE_COUNT, _MAX_TREE_COUNT = 2, 12
_SEARCH_BUDGET = 150_000  # Descriptors × trees. A small dataset gets more trees.


def detect_keypoints(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strongest keypoints of `images`, shape (images, DETAIL_SIZE, DETAIL_SIZE).

    Returns:
        The x, y and sigma of each keypoint, shape (images, KEYPOINT_COUNT, 3), and their int8 descriptors, shape
        (images, KEYPOINT_COUNT, features). The descriptor is zero where an image has too few keypoints.
    """
    chunks = [_detect_in_chunk(images[start : start + _CHUNK_SIZE]) for start in range(0, len(images), _CHUNK_SIZE)]
    keypoints, descriptors = zip(*chunks, strict=True)
    return np.concatenate(keypoints), np.concatenate(descriptors)


def match_keypoints(descriptors: np.ndarray) -> tuple[Indices, np.ndarray, np.ndarray]:
    """Pair each descriptor with its approximate nearest neighbor in another image, using random projection trees.

    Returns:
        Indices into the flattened (images, KEYPOINT_COUNT) axes, shape (matches, 2), their cosine similarities, and
        their strengths. A match is weak if other descriptors are almost as close, as in images that all look alike.
    """
    indices = np.flatnonzero(descriptors.any(axis=-1))
    if not len(indices):
        return np.empty((0, 2), np.int64), np.empty(0), np.empty(0)
    vectors = descriptors.reshape(-1, descriptors.shape[-1])[indices].astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    tree_count = np.clip(_SEARCH_BUDGET // len(indices), _MIN_TREE_COUNT, _MAX_TREE_COUNT)
    neighbors, similarities = np.zeros((tree_count, len(indices)), np.int64), np.zeros((tree_count, len(indices)))
    for tree in range(tree_count):
        for leaf in _split_into_leaves(vectors, rng):
            leaf_vectors = vectors[leaf]
            products = leaf_vectors @ leaf_vectors.T.copy()
            np.fill_diagonal(products, 0)
            best = products.argmax(axis=1)
            neighbors[tree, leaf], similarities[tree, leaf] = leaf[best], products[np.arange(len(leaf)), best]
    neighbors = indices[neighbors]
    similarities[neighbors // KEYPOINT_COUNT == indices // KEYPOINT_COUNT] = 0
    best_trees = similarities.argmax(axis=0), np.arange(len(indices))
    best_neighbors, best_similarities = neighbors[best_trees], similarities[best_trees]
    rival_similarities = np.where(neighbors == best_neighbors, 0, similarities).max(axis=0).clip(_TYPICAL_SIMILARITY)
    strengths = np.log((_NOISE + 1 - rival_similarities) / (_NOISE + 1 - best_similarities)).clip(0)
    strengths -= _SIMILARITY_WEIGHT * np.log(_NOISE + 1 - best_similarities)
    matches = np.sort(np.column_stack([indices, best_neighbors]))
    _, unique_rows = np.unique(matches[:, 0] * descriptors.size + matches[:, 1], return_index=True)
    return matches[unique_rows], best_similarities[unique_rows], strengths[unique_rows]


def _split_into_leaves(vectors: np.ndarray, rng: np.random.Generator) -> list[Indices]:
    leaves = [np.arange(len(vectors))]
    while len(leaves[0]) > _LEAF_SIZE:
        projections = vectors @ rng.standard_normal(vectors.shape[1:], np.float32)
        halves = []
        for leaf in leaves:
            middle = (len(leaf) + 1) // 2
            ordered = leaf[np.argpartition(projections[leaf], middle)]
            halves += [ordered[:middle], ordered[middle:]]
        leaves = halves
    return leaves


def _detect_in_chunk(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import cv2  # Deferred: 0.04 s.

    filters, count, area = _build_gaussian_filters(), len(images), DETAIL_SIZE**2
    blurred = filters @ images.astype(np.float32)[:, None] @ filters.swapaxes(1, 2).copy()  # (images, sigmas, y, x)
    responses = blurred[:, 1:] - blurred[:, :-1]
    flat = np.abs(responses, out=responses).ravel()
    local_maxima = cv2.dilate(flat.reshape(-1, area), np.ones((1, 3), np.uint8)).reshape(responses.shape)
    is_row_peak = (responses == local_maxima) & _build_search_mask()
    peaks = np.flatnonzero(is_row_peak)
    peak_values, row_maxima = flat[peaks], local_maxima.ravel()
    is_peak = (peak_values > row_maxima[peaks - DETAIL_SIZE]) & (peak_values >= row_maxima[peaks + DETAIL_SIZE])
    peaks = peaks[is_peak & (peak_values > _MIN_RESPONSE)]
    rows, levels = np.divmod(peaks // area, len(_SIGMAS) - 1)
    scale_offsets = _interpolate_peak(flat, peaks, area)
    # Maxima over the scale axis come first. The others are less repeatable, but a smooth image has few keypoints.
    order = np.argsort(rows * 1024 - flat[peaks] * np.where(np.abs(scale_offsets) < 0.5, 1, 0.4), kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(rows, rows)
    order, ranks = order[ranks < KEYPOINT_COUNT], ranks[ranks < KEYPOINT_COUNT]
    peaks, rows, levels = peaks[order], rows[order], levels[order]
    x = peaks % DETAIL_SIZE + _interpolate_peak(flat, peaks, 1)
    y = peaks % area // DETAIL_SIZE + _interpolate_peak(flat, peaks, DETAIL_SIZE)
    sigmas = _SIGMAS[levels] * (_SIGMAS[1] / _SIGMAS[0]) ** scale_offsets[order]

    patches = _sample_patches(blurred[rows, levels - 1], x, y, sigmas)
    features = np.vecmat(patches, _build_whitening_matrix())  # One large product would start BLAS threads.
    keypoints = np.ones((count, KEYPOINT_COUNT, 3), np.float32)
    descriptors = np.zeros((count, KEYPOINT_COUNT, features.shape[1]), np.int8)
    keypoints[rows, ranks] = np.column_stack([x, y, sigmas])
    descriptors[rows, ranks] = np.rint(127 * features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-6))
    return keypoints, descriptors


def _interpolate_peak(values: np.ndarray, peaks: Indices, step: int) -> np.ndarray:
    """Return the offset of the vertex of the parabola through each peak and its neighbors at a distance of `step`."""
    before, center, after = values[peaks - step], values[peaks], values[peaks + step]
    return np.clip((after - before) / (2 * np.maximum(2 * center - before - after, 1e-6)), -0.5, 0.5)


def _sample_patches(images: np.ndarray, x: np.ndarray, y: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    offsets = np.outer(sigmas * _GRID_SPACING, np.arange(_GRID_SIZE) - (_GRID_SIZE - 1) / 2)
    positions = np.clip([y[:, None] + offsets, x[:, None] + offsets], 0, DETAIL_SIZE - 1).astype(np.float32)
    # Bilinear interpolation, as one matrix for each axis.
    weights = positions[..., None] - np.arange(DETAIL_SIZE, dtype=np.float32)
    np.minimum(np.abs(weights, out=weights), 1, out=weights)
    np.subtract(1, weights, out=weights)
    return (weights[0] @ images @ weights[1].swapaxes(1, 2)).reshape(len(images), _GRID_SIZE**2)


@cache
def _build_gaussian_filters() -> np.ndarray:
    distances = np.subtract.outer(np.arange(DETAIL_SIZE), np.arange(DETAIL_SIZE))
    filters = np.exp(-0.5 * (distances / _SIGMAS[:, None, None]) ** 2)
    filters[filters < 1e-4] = 0  # Subnormal numbers are slow to multiply.
    return (filters / filters.sum(axis=-1, keepdims=True)).astype(np.float32)


@cache
def _build_search_mask() -> np.ndarray:
    """Exclude the first and last scale, which lack a neighbor, and the margin where a patch would exceed the image."""
    mask = np.zeros((len(_SIGMAS) - 1, DETAIL_SIZE, DETAIL_SIZE), bool)
    for level in range(1, len(mask) - 1):
        margin = round(2.6 * _SIGMAS[level])
        mask[level, margin:-margin, margin:-margin] = True
    return mask


@cache
def _build_whitening_matrix() -> np.ndarray:
    """Return a DCT without the mean, weighted by frequency because the amplitudes of images fall with it."""
    frequencies = np.arange(_GRID_SIZE)
    basis = np.cos(np.outer(frequencies + 0.5, frequencies) * np.pi / _GRID_SIZE)
    basis /= np.linalg.norm(basis, axis=0)
    radii = np.hypot.outer(frequencies, frequencies).ravel()
    return (np.kron(basis, basis) * radii**1.5)[:, (radii > 0) & (radii < 5.5)].astype(np.float32)
