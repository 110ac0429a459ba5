"""The parameters of decoding."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from augray.config.base import Settings
from augray.config.training import AsList


def _validate_intensity_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("expected [low, high] with low < high")
    return bounds


def _validate_region(region: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    left, top, right, bottom = region
    if left >= right or top >= bottom:
        raise ValueError("expected [left, top, right, bottom] in pixels, with left < right and top < bottom")
    return region


def _validate_bands(bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(bands) not in (1, 3):
        raise ValueError("expected one band or three, numbered from 1, such as [4, 1, 2]")
    return bands


Fit = Literal["squash", "crop", "pad"]


IntensityRange = Annotated[tuple[float, float], AfterValidator(_validate_intensity_range)]


Region = Annotated[
    tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt], AfterValidator(_validate_region)
]


Bands = Annotated[tuple[PositiveInt, ...], AsList, AfterValidator(_validate_bands)]


def _is_unset(value: object) -> bool:
    return value is None


class ValueScale(Settings):
    """The values of the 16-bit or float training images, without outliers."""

    low: float
    high: float
    min_level: float  # The median magnitude in the darkest image.


class Preprocessing(Settings):
    """The decoding parameters. They are saved with the model, so that prediction matches training."""

    size: PositiveInt
    channels: Literal[1, 3]
    fit: Fit = "squash"
    intensity_range: IntensityRange | None = None  # The black and white levels of 16-bit and float images.
    region: Region | None = None
    # The dump is hashed into store keys, so fields that earlier releases lack are omitted when they are unset.
    bands: Bands | None = Field(None, exclude_if=_is_unset)
    background: int | None = Field(None, ge=0, le=255, exclude_if=_is_unset)  # Behind transparency. None is white.
    value_scale: ValueScale | None = Field(None, exclude_if=_is_unset)  # Images on another scale are rejected.

    def dump_pixel_settings(self) -> dict[str, Any]:
        """Return the fields that determine the decoded pixels, for store keys."""
        return self.model_dump(exclude={"value_scale"})
