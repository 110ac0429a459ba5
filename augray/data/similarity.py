"""Detect near duplicates: images that differ only by re-encoding, resizing, flips or rotations by 90 degrees.

There are three tests, in order of cost. A k-d tree over low-frequency thumbnail coefficients proposes pairs, the
thumbnails filter them, and a blockwise comparison of the images rejects pairs that share only a layout or an outline.
"""

import numpy as np
from PIL import Image

from augray.common.arrays import Indices

THUMBNAIL_SIZE = 16
COMPARISON_SIZE = 192
_FREQUENCY_COUNT = 4
NEIGHBOR_COUNT = 8
_SEARCH_RADIUS = 7.0  # In grey levels, as are the other tolerances.
_MAX_CANDIDATE_ERROR = 1.3  # Above 1, because thumbnails vary slightly with the training size and the result must not.
_BLOCK_SIZE = 8
_CODEC_NOISE = 6.0
_MIN_CONTRAST = 3.0
_MAX_COLOR_ERROR = 12.0
_MAX_MISMATCH = 0.45


def make_thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(resize_thumbnail(image.convert("L"), THUMBNAIL_SIZE))


def resize_thumbnail(grey_image: Image.Image, size: int) -> Image.Image:
    return grey_image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=4)


def find_candidate_pairs(thumbnails: np.ndarray) -> Indices:
    """Return the (pairs, 2) indices of similar thumbnails. The limit on neighbors keeps the pair count linear."""
    from scipy.spatial import KDTree  # Deferred: 0.4 s, which decode workers do not need.

    points = np.concatenate([_compute_invariant_features(chunk) for chunk in _split_into_chunks(thumbnails)])
    # A duplicate is far closer than any other image, so an approximate search (eps) finds it.
    _, neighbors = KDTree(points).query(points, NEIGHBOR_COUNT + 1, eps=1, distance_upper_bound=_SEARCH_RADIUS)
    rows, ranks = np.nonzero((neighbors < len(points)) & (neighbors != np.arange(len(points))[:, None]))
    pairs = np.unique(np.sort(np.column_stack([rows, neighbors[rows, ranks]])), axis=0)
    errors = np.concatenate([_compute_thumbnail_error(*thumbnails[chunk.T]) for chunk in _split_into_chunks(pairs)])
    return pairs[errors <= _MAX_CANDIDATE_ERROR]


def are_near_duplicates(first_image: Image.Image, second_image: Image.Image) -> bool:
    size = min(COMPARISON_SIZE, *first_image.size, *second_image.size) // _BLOCK_SIZE * _BLOCK_SIZE
    if size < THUMBNAIL_SIZE:  # So few pixels may match by chance.
        return False
    if _compute_thumbnail_error(make_thumbnail(first_image)[None], make_thumbnail(second_image)[None]) > 1:
        return False
    first, second = (_convert_to_ycbcr(image, size) for image in (first_image, second_image))
    if min(first[0].std(), second[0].std()) < _MIN_CONTRAST:  # All blank images are similar.
        return False
    second = min(_list_orientations(second), key=lambda planes: np.square(first[0] - planes[0]).sum())
    return have_same_content(first, second)


def have_same_content(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two aligned YCbCr images of shape (3, height, width), block by block."""
    # Codecs subsample chroma, so detail is compared on luma only.
    color_error = np.abs(_split_into_blocks(first[1:] - second[1:]).mean(axis=-1)).max()
    return bool(color_error <= _MAX_COLOR_ERROR and _compute_mismatch(first[0], second[0]) <= _MAX_MISMATCH)


def _compute_mismatch(first: np.ndarray, second: np.ndarray) -> float:
    """Return the maximum over blocks of the mean squared error relative to the variance. Unrelated blocks give 1."""
    first, second = _split_into_blocks(first), _split_into_blocks(second)
    variance = first.var(axis=-1) + second.var(axis=-1)
    return (np.square(first - second).mean(axis=-1) / (variance + _CODEC_NOISE**2)).max()


def _convert_to_ycbcr(image: Image.Image, size: int) -> np.ndarray:
    square = image.resize((size, size), Image.Resampling.BILINEAR).convert("YCbCr")
    return np.array([np.asarray(band) for band in square.split()], np.float32)


def _split_into_blocks(planes: np.ndarray) -> np.ndarray:
    rows, columns = planes.shape[-2] // _BLOCK_SIZE, planes.shape[-1] // _BLOCK_SIZE
    planes = planes[..., : rows * _BLOCK_SIZE, : columns * _BLOCK_SIZE]
    blocks = planes.reshape(-1, rows, _BLOCK_SIZE, columns, _BLOCK_SIZE).swapaxes(2, 3)
    return blocks.reshape(-1, rows, columns, _BLOCK_SIZE**2)  # (planes, block rows, block columns, pixels)


def _compute_invariant_features(thumbnails: np.ndarray) -> np.ndarray:
    # Low-frequency DCT coefficients. A flip changes only their signs, and a transposition swaps them in pairs.
    angles = (np.arange(THUMBNAIL_SIZE) + 0.5) * np.pi / THUMBNAIL_SIZE
    basis = np.cos(np.outer(np.arange(_FREQUENCY_COUNT), angles))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True) * np.sqrt(THUMBNAIL_SIZE)
    magnitudes = np.abs(basis @ thumbnails @ basis.T)
    transposed = magnitudes.swapaxes(1, 2)
    is_upper = np.triu(np.ones((_FREQUENCY_COUNT, _FREQUENCY_COUNT), bool))
    features = np.where(is_upper, np.maximum(magnitudes, transposed), np.minimum(magnitudes, transposed))
    return features.reshape(len(features), -1)


def _compute_thumbnail_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the RMS error of each pair, as a multiple of the error that re-encoding and resizing can cause."""
    first = first.astype(np.float32)
    squared_errors = [np.square(first - planes).mean(axis=(1, 2)) for planes in _list_orientations(second)]
    return np.sqrt(np.min(squared_errors, axis=0)) / (1.5 + 0.07 * first.std(axis=(1, 2)))


def _list_orientations(planes: np.ndarray) -> list[np.ndarray]:
    return [np.rot90(flipped, turns, axes=(1, 2)) for flipped in (planes, planes[..., ::-1]) for turns in range(4)]


def _split_into_chunks(array: np.ndarray) -> list[np.ndarray]:
    return np.split(array, range(1024, len(array), 1024))  # Bounds the size of temporary arrays.
