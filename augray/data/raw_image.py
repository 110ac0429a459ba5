"""Pixel values that Pillow would clip or misread: those of more than 8 bits, and selected bands."""

from dataclasses import dataclass

import numpy as np

from augray.errors import InputError

MAX_PIXELS = 80_000_000
SIZE_LIMIT_MESSAGE = f"the limit is {MAX_PIXELS:,} pixels. Scale it down, or cut it into tiles"
BANDS_ADVICE = "Set bands to one or three of them, such as [1, 2, 3]"


@dataclass(frozen=True)
class RawImage:
    """Unscaled pixel values, which need an intensity range for conversion to 8 bits."""

    values: np.ndarray  # (height, width, 1 or 3)
    alpha: np.ndarray | None = None  # (height, width, 1)
    orientation: int = 1  # The value of the EXIF tag.
    has_extra_band: bool = False  # Whether the file has a band of data besides `values`.
    patient_id: str = ""

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    @property
    def is_high_depth(self) -> bool:
        return self.values.dtype != np.uint8

    def get_finite_values(self) -> np.ndarray:
        finite_values = self.values[np.isfinite(self.values)] if self.values.dtype.kind == "f" else self.values
        if not finite_values.size:
            raise InputError("none of its pixels is a number. Export it again")
        return finite_values.ravel()

    def compute_value_range(self) -> tuple[float, float]:
        finite_values = self.get_finite_values()
        return float(finite_values.min()), float(finite_values.max())


def make_raw_image(array: np.ndarray, orientation: int = 1, bands: tuple[int, ...] | None = None) -> RawImage:
    """Wrap `array`, shape (height, width[, channels]). Without `bands`, a second or fourth channel is alpha."""
    array = np.atleast_3d(array)
    if array.dtype == bool:
        array = np.where(array, np.uint8(255), np.uint8(0))
    if bands:
        if max(bands) > array.shape[2]:
            raise InputError(f"it has no band {max(bands)}, as bands: {list(bands)} requires, only {array.shape[2]}")
        return RawImage(array[..., [band - 1 for band in bands]], None, orientation)
    if array.shape[2] in (2, 4):
        return RawImage(array[..., :-1], array[..., -1:], orientation)
    return RawImage(array, None, orientation)


def check_array(array: np.ndarray) -> None:
    if array.ndim not in (2, 3) or not array.size or (array.ndim == 3 and array.shape[2] > 4):
        raise InputError(
            f"its shape is {array.shape}. Give (height, width), or (height, width, channels) with 1 to 4 channels"
        )
    if array.dtype.kind not in "buif":
        raise InputError(f"its values are {array.dtype}. Give integers or floats")
    check_size(*array.shape[:2])


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"it is {width}×{height}, and {SIZE_LIMIT_MESSAGE}")


def make_stack_error(plane_count: int, plural_noun: str) -> InputError:
    return InputError(
        f"it is a stack of {plane_count} {plural_noun}. Save one of them or a projection, or save each as a file of "
        "its own and give them one group"
    )
