"""The schemas of the data and split settings."""

import re
from os import PathLike
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from augray.config.base import Location, Settings
from augray.config.preprocessing import Bands, Fit, IntensityRange, Region

DISABLED = "none"  # As `label_column`, `group_column` or `fold_column`.
CIFAR_NAMES = {"cifar10", "cifar-10"}
PATTERN_FIELDS = ("label", "group", "id")


def is_disabled(column_name: str | None) -> bool:
    return column_name is not None and column_name.lower() == DISABLED


class DataSpec(Settings):
    """The `data:` section of a sweep file. docs/data.md describes each key."""

    path: Location = Field(min_length=1)
    images: Location | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    fold_column: str | None = None
    fold_file: Location | None = None
    encoding: str | None = None
    pattern: str | None = None
    rename: dict[str, str] = Field(default_factory=dict)
    leave_out: tuple[str, ...] = ()
    combined_labels: bool | None = None
    keep_companions: bool | None = None
    min_side: int | None = Field(None, ge=1)
    region: Region | None = None
    fit: Fit = "squash"
    intensity_range: IntensityRange | None = None
    bands: Bands | None = None
    near_copies: bool | Literal["aligned"] = True  # "aligned" does not look for shifted or cropped copies.
    skip_bad: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_path_shorthand(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | PathLike) else value

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode("utf-8" if encoding is None else encoding)
        except LookupError, ValueError:
            raise ValueError(f'"{encoding}" is not a text encoding, such as windows-1252 or gbk') from None
        return encoding

    @field_validator("pattern")
    @classmethod
    def _validate_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        try:
            fields = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if not fields or not fields <= set(PATTERN_FIELDS):
            raise ValueError(r"expected groups named label, group or id, as in '(?P<label>[a-z]+)_(?P<group>\d+)'")
        return pattern


class SplitSpec(Settings):
    """How to split the images. Without `folds`, the predefined split is used, or 5 folds if there is none."""

    folds: int | None = Field(None, ge=2)
    repeats: int = Field(1, ge=1, le=100)
    test_fraction: float = Field(0, ge=0, lt=1)
    validation_fraction: float = Field(0.15, gt=0, lt=1)
    validation_folds: int | None = Field(None, ge=2)  # Replaces the validation images of a predefined split.
    seed: NonNegativeInt = 0
