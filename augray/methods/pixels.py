"""Pixel scaling, rounding and chunking that several methods share."""

import cv2
import numpy as np

from augray.common.arrays import Image

PAPER_SIZE = 224  # Lengths in pixels are specified at this image size, and scale with the image.
ROUNDING_OFFSET = 0.001  # Added before OpenCV rounds to nearest, so that halves round up despite floating-point error.


def get_scale_factors(image: Image) -> tuple[float, float]:
    return image.shape[1] / PAPER_SIZE, image.shape[0] / PAPER_SIZE


def to_uint8(values: np.ndarray) -> Image:
    """Round half up and clip to [0, 255], in one pass where NumPy needs four."""
    rows = values.reshape(-1, values.shape[-1])
    rounded = cv2.addWeighted(rows, 1, rows, 0, ROUNDING_OFFSET, dtype=cv2.CV_8U)
    return np.asarray(rounded, np.uint8).reshape(values.shape)


def make_chunks(length: int, chunk_size: int) -> list[slice]:
    return [slice(start, start + chunk_size) for start in range(0, length, chunk_size)]
