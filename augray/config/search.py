"""The sweep file's `time_budget` and `search`, and the lists of values that a sweep chooses among."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer

from augray.config.base import Settings
from augray.config.training import RecipeOptions, Size

DEFAULT_BUDGET_SECONDS = 600
MAX_BUDGET_SECONDS = 30 * 86_400
MAX_CHOICES = 20
SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1}
_TERM = r"(\d+(?:\.\d+)?)\s*(h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)\s*"


def parse_duration(value: Any) -> float:
    """Return the seconds of text such as "90s", "10 min" or "1h30m". A number without a unit is ambiguous."""
    text = str(value).strip().lower()
    if not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f'"{value}" is not a duration. Give a number and a unit, such as 90s, 10m or 2h.')
    seconds = sum(float(number) * SECONDS_BY_UNIT[unit[0]] for number, unit in re.findall(_TERM, text))
    if not 0 < seconds <= MAX_BUDGET_SECONDS:
        raise ValueError(f'"{value}" must be more than 0s and at most {format_budget(MAX_BUDGET_SECONDS)}.')
    return seconds


def format_budget(seconds: float) -> str:
    """The inverse of `parse_duration`, in the largest unit that gives a whole number."""
    unit = next((unit for unit, length in SECONDS_BY_UNIT.items() if seconds % length == 0), "s")
    return f"{seconds / SECONDS_BY_UNIT[unit]:.10g}{unit}"


Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_budget)]


class Choices(Settings):
    """The values of the keys that a sweep gives as lists."""

    model: tuple[str, ...] = Field((), max_length=MAX_CHOICES)
    size: tuple[Size, ...] = Field((), max_length=MAX_CHOICES)
    recipe: tuple[RecipeOptions, ...] = Field((), max_length=MAX_CHOICES)


class SearchRecord(Settings):
    """How a search arrived at a sweep's `methods`. It affects no trial."""

    rounds: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # The names that each round added, in order.
    untried: tuple[str, ...] = ()  # What the budget did not allow, the most promising first.
