"""Distinct names for candidates that were listed under one name: `dwt(wavelet=db2)`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from augray.recipes.base import RECIPES


def disambiguate_names(names: Sequence[str], attributes: Sequence[Mapping[str, Any]]) -> list[str]:
    """Append to each repeated name the `attributes` whose values differ among its holders."""
    recipe_fields = [field for recipe in RECIPES.values() for field in recipe.model_fields]
    implied_keys = {"recipe": [*recipe_fields, "copies"], "size": ["augment_size"], "model": ["weights"]}
    labels = [{key: f"{key}={_format_value(value)}" for key, value in values.items()} for values in attributes]
    name_counts = Counter(names)
    label_counts = Counter((name, label) for name, own in zip(names, labels, strict=True) for label in own.values())
    distinct_names = []
    for name, own_labels in zip(names, labels, strict=True):
        differing_keys = [key for key, label in own_labels.items() if label_counts[name, label] < name_counts[name]]
        hidden_keys = {implied for key in differing_keys for implied in implied_keys.get(key, ())}
        suffix = " ".join(own_labels[key] for key in differing_keys if key not in hidden_keys)
        distinct_names.append(f"{name}({suffix})" if suffix else name)
    return distinct_names


def _format_value(value: Any) -> str:
    """Avoid commas, which separate names on the command line."""
    return "/".join(map(_format_value, value)) if isinstance(value, list | tuple) else str(value)
