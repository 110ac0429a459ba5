"""Dataset statistics and warnings. The field names are stored in the manifest and printed by `check --json`."""

from dataclasses import dataclass
from typing import TypedDict


class LabelConflict(TypedDict):
    paths: list[str]
    labels: list[str]  # One per path.


@dataclass(frozen=True)
class DatasetReport:
    images: int
    classes: dict[str, int]  # Image count by class.
    roles: dict[str, int]  # Image count by role. Empty without a predefined validation or test set.
    groups: int
    sizes: dict[str, list[int]]  # Width and height of the smallest, median and largest image by area.
    is_grey: bool
    deep_images: int  # The number of 16-bit or float images.
    intensity_range: tuple[float, float] | None
    duplicates: list[list[str]]  # Sets of paths with identical pixels.
    near_duplicates: list[list[str]]  # Sets of paths that include a re-encoded, resized, flipped or rotated copy.
    conflicts: list[LabelConflict]  # Sets of any kind with more than one label.
    passed_over: dict[str, list[str]]  # Ignored paths by reason.
    bad_files: dict[str, str]  # Error messages by path, for the files that `skip_bad` excluded.
    choices: list[str]  # Messages about automatic decisions, such as the detected columns.
    warnings: list[str]
    # Sets of paths that include a shifted or cropped copy. None if such copies were not searched for.
    shifted_duplicates: list[list[str]] | None = None
