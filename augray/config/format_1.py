"""The defaults of format 1. Its sweep files, directories and models keep them, so that their results stay valid."""

from collections.abc import Mapping
from typing import Any

NEAR_COPIES = "aligned"
FINE_TUNE_CPU_SIZE = 64
# The fields that its fine-tunes lack, with the values at which they have no effect.
ADDED_FINE_TUNE_FIELDS = {"head": "new", "depth_decay": 1.0, "frozen_depths": 0, "jitter": 0.0, "averaging": 0.0}
RECIPE_DEFAULTS: dict[str, dict[str, Any]] = {
    "probe": {"regularisation": 20.0},
    "fast": {"steps": 300, "label_smoothing": 0.1, **ADDED_FINE_TUNE_FIELDS},
}
NOTE = (
    "This sweep has format 1, so it keeps the recipes and the search for copies of augray 0.2. The current ones are "
    "more accurate: choose another --out, and remove `format` from the sweep file."
)


def add_recipe_defaults(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Give the unset fields of a recipe their values in format 1."""
    return RECIPE_DEFAULTS.get(fields["name"], {}) | {key: value for key, value in fields.items() if value is not None}
