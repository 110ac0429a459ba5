"""Detect shifted and cropped copies: images that show the same pixels in most of the area of one of them.

There are three tests, in order of cost. Matching keypoints propose a pair and its alignment, small grey images refine
and filter it, and a comparison of fine detail rejects pairs that are only alike, such as two cells or spectrograms.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from augray.data.keypoints import DETAIL_SIZE, KEYPOINT_COUNT, match_keypoints
from augray.data.similarity import have_same_content

# x scale, y scale, x offset and y offset that map the first image to the second, with both spanning 0 to 1.
type Alignment = Sequence[float]

_MIN_OVERLAP = 0.4  # As a fraction of the area of each image.
_MIN_DISPLACEMENT = 0.5  # In pixels. With less, `similarity.are_near_duplicates` decides.
_MIN_SIMILARITY = 0.8
_MAX_POSITION_ERROR = 1.5  # In pixels of a detail image.
_MIN_CORRELATION = 0.9
_MIN_SIDE = 16
_MAX_FREQUENCY = 0.25  # In cycles per pixel. Codecs and resampling alter the frequencies above it.
_MIN_COHERENCE = 0.8
_MIN_TEXTURED_FRACTION = 0.5


def propose_pairs(keypoints: np.ndarray, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (pairs, 2) rows of images with matching keypoints and their alignments, the most likely first."""
    with threadpool_limits(1, "blas"):  # On a busy machine, threads make the many small products tens of times slower.
        matches, similarities, strengths = match_keypoints(descriptors)
    is_similar = similarities >= _MIN_SIMILARITY
    matches, similarities, strengths = matches[is_similar], similarities[is_similar], strengths[is_similar]
    pairs = matches // KEYPOINT_COUNT
    pair_ids = pairs[:, 0] * len(keypoints) + pairs[:, 1]
    order = np.lexsort((-similarities, pair_ids))
    _, starts, pair_indices = np.unique(pair_ids[order], return_index=True, return_inverse=True)
    first, second = keypoints.reshape(-1, 3)[matches[order].T].astype(float)
    first_points, second_points = (first[:, :2] + 0.5) / DETAIL_SIZE, (second[:, :2] + 0.5) / DETAIL_SIZE
    scales = (second[:, 2:] / first[:, 2:])[starts]  # The best match of each pair gives the alignment.
    offsets = second_points[starts] - scales * first_points[starts]
    errors = np.abs(first_points * scales[pair_indices] + offsets[pair_indices] - second_points).max(axis=1)
    distances = np.abs(first_points - first_points[starts][pair_indices]).max(axis=1)
    is_consistent = errors <= _MAX_POSITION_ERROR / DETAIL_SIZE + 0.2 * distances
    weights = np.where(distances < 2 / DETAIL_SIZE, 0.2, 1)  # One feature may be a keypoint at several scales.
    weights[starts] = 1
    scores = np.bincount(pair_indices, strengths[order] * is_consistent * weights)
    alignments = np.column_stack([scales, scales, offsets])
    ranking = np.argsort(-scores, kind="stable")
    ranking = ranking[_compute_overlap(alignments[ranking]) >= 0.8 * _MIN_OVERLAP]
    return pairs[order][starts][ranking], alignments[ranking]


def align_details(first: np.ndarray, second: np.ndarray, estimate: Alignment) -> Alignment | None:
    """Return the alignment of two (DETAIL_SIZE, DETAIL_SIZE) images, or None unless they match where they overlap."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    alignment = _refine_alignment(first, second, estimate, iteration_count=4)
    is_match = alignment and _correlate_details(*_crop_to_overlap(first, second, alignment)) >= _MIN_CORRELATION
    return alignment if is_match else None


def are_shifted_copies(first_image: Image.Image, second_image: Image.Image, estimate: Alignment) -> bool:
    # Resample both to the resolution of the coarser one, so that they hold the same detail.
    scales = np.array(estimate[:2])
    first_size = np.minimum(first_image.size, second_image.size * scales)
    first, second = (
        np.asarray(image.resize(np.rint(size).clip(1).astype(int).tolist()).convert("YCbCr"), np.float32)
        for image, size in ((first_image, first_size), (second_image, first_size / scales))
    )
    alignment = _refine_alignment(first[..., 0], second[..., 0], estimate, iteration_count=8)
    if not alignment:
        return False
    edge_shifts = np.array([alignment[2:], np.add(alignment[:2], alignment[2:]) - 1]) * first_size
    first, second = _crop_to_overlap(first, second, alignment)
    if np.abs(edge_shifts).max() < _MIN_DISPLACEMENT or min(first.shape[:2]) < _MIN_SIDE:
        return False
    first, second = np.moveaxis(first, -1, 0), np.moveaxis(second, -1, 0)
    if not _is_textured(first[0]) or _compute_coherence(first[0], second[0]) < _MIN_COHERENCE:
        return False
    # Patches that are cut from one image are often normalized separately.
    second[0] = (second[0] - second[0].mean()) * first[0].std() / second[0].std() + first[0].mean()
    return have_same_content(first, second)


def _compute_overlap(alignments: np.ndarray) -> np.ndarray:
    scales, offsets = alignments[..., :2], alignments[..., 2:]
    sides = (np.minimum(scales + offsets, 1) - np.maximum(offsets, 0)).clip(0)
    return np.minimum(sides.prod(axis=-1), (sides / scales).prod(axis=-1))


def _refine_alignment(
    first: np.ndarray, second: np.ndarray, estimate: Alignment, iteration_count: int
) -> Alignment | None:
    """Return the alignment that maximizes the correlation, or None if there is none with enough overlap."""
    import cv2  # Deferred: 0.04 s.

    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, iteration_count, 1e-3)
    matrix = _convert_to_matrix(estimate, first, second)
    rows, columns = _find_overlap(estimate, first)  # Outside it, a shifted copy may have a fill color.
    origin = [columns.start, rows.start]
    matrix[:, 2] += matrix[:, :2] @ origin
    try:
        _, matrix = cv2.findTransformECC(  # type: ignore[call-overload]  # The stub requires a mask.
            first[rows, columns], second, matrix, cv2.MOTION_AFFINE, criteria, inputMask=None, gaussFiltSize=3
        )
    except cv2.error:  # No convergence.
        return None
    matrix[:, 2] -= matrix[:, :2] @ origin
    first_size, second_size = np.array(first.shape[1::-1]), np.array(second.shape[1::-1])
    scales = matrix.diagonal() * first_size / second_size
    alignment = np.concatenate([scales, (matrix @ [*(first_size - 1) / 2, 1] + 0.5) / second_size - scales / 2])
    return alignment.tolist() if scales.min() > 0 and _compute_overlap(alignment) >= _MIN_OVERLAP else None


def _convert_to_matrix(alignment: Alignment, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (2, 3) matrix that maps pixel coordinates in `first` to those in `second`."""
    x_scale = alignment[0] * second.shape[1] / first.shape[1]
    y_scale = alignment[1] * second.shape[0] / first.shape[0]
    x_offset = alignment[2] * second.shape[1] + (x_scale - 1) / 2
    y_offset = alignment[3] * second.shape[0] + (y_scale - 1) / 2
    return np.array([[x_scale, 0, x_offset], [0, y_scale, y_offset]], np.float32)


def _crop_to_overlap(first: np.ndarray, second: np.ndarray, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of `first` that `second` covers, and `second` resampled to the same grid."""
    import cv2  # Deferred: 0.04 s.

    matrix, flags = _convert_to_matrix(alignment, first, second), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(second, matrix, first.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    overlap = _find_overlap(alignment, first)
    return first[overlap], warped[overlap]


def _find_overlap(alignment: Alignment, first: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns of `first` that the second image covers, less a margin that resampling alters."""
    rows, columns = (
        slice(max(0, round(-offset / scale * side)) + 2, min(side, round((1 - offset) / scale * side)) - 2)
        for scale, offset, side in zip(alignment[1::-1], alignment[:1:-1], first.shape, strict=False)
    )
    return rows, columns


def _correlate_details(first: np.ndarray, second: np.ndarray) -> float:
    import cv2  # Deferred: 0.04 s.

    first, second = (cv2.Laplacian(image, -1, ksize=5)[1:-1, 1:-1] for image in (first, second))
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _is_textured(image: np.ndarray) -> bool:
    """False for a shape on a plain background, whose position may be what distinguishes the classes."""
    return bool((np.abs(image[2:, 2:] - image[:-2, :-2]) >= 1).mean() >= _MIN_TEXTURED_FRACTION)


def _compute_coherence(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean cosine of the phase differences. All frequencies count equally, so a shared pattern gives 0."""
    height, width = first.shape
    window = np.outer(np.hanning(height), np.hanning(width))
    first_spectrum, second_spectrum = (np.fft.rfft2((image - image.mean()) * window) for image in (first, second))
    frequencies = np.hypot.outer(np.fft.fftfreq(height), np.fft.rfftfreq(width))
    is_compared = (frequencies > _MAX_FREQUENCY / 3) & (frequencies <= _MAX_FREQUENCY)
    return float(np.cos(np.angle(first_spectrum * second_spectrum.conj())[is_compared]).mean())
