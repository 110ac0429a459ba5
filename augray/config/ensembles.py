"""The sweep file's `ensembles` and `ship`."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from augray.config.base import Settings
from augray.errors import InputError, suggest_choice

PASS_SIZE = 224
ModelId = tuple[str, int]  # The name of a candidate, and one of its replicates.
ReplicateCount = Annotated[int, Field(ge=1, le=100)]


class ReplicateEnsemble(Settings):
    """An ensemble of replicates of one method."""

    method: str
    replicates: ReplicateCount


class ShipRule(Settings):
    """`sum` ships every method that does not clearly hurt, `greedy` a greedy selection, and `best` one model."""

    rule: Literal["sum", "greedy", "best"] = "sum"
    max_members: int | None = Field(None, ge=1)  # None is no limit for `sum`, and 5 for `greedy`.
    max_passes: PositiveFloat | None = None  # Per image, each counted by its pixels relative to PASS_SIZE.
    members: tuple[str, ...] | None = Field(None, min_length=1)  # Overrides `rule`.

    def check_members(self, shippable_names: Sequence[str]) -> None:
        if not shippable_names:
            raise InputError("no method of this sweep can be shipped. Add one that trains on all the training images.")
        for name in self.members or ():
            if name not in shippable_names:
                suggestion = suggest_choice(name, shippable_names)
                raise InputError(f'members: "{name}" is not a method that can ship. {suggestion}')


def add_fraction_suffix(name: str, train_fraction: float, all_fractions: set[float]) -> str:
    """Return `dwt@30%` if the sweep has several training fractions, and otherwise `dwt`."""
    return f"{name}@{100 * train_fraction:g}%" if len(all_fractions) > 1 else name
