"""The training keys of a sweep file, and the items of its `methods`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_serializer, model_validator

from augray.common.views import VIEWS, VIEWS_SUFFIX
from augray.config.base import Settings
from augray.config.ensembles import ReplicateCount
from augray.errors import suggest_choice

MAX_SIZE = 2048
MAX_TRAIN_FRACTIONS = 100
DEPENDENT_KEYS = {"recipe": "steps", "model": "weights", "size": "augment_size"}


def parse_list(value: Any) -> Any:
    """Accept one value, a list of values, or comma-separated text."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if value is None or isinstance(value, list | tuple) else [value]


def parse_choice(value: str, choices: Collection[str], description: str) -> str:
    """Return the choice that `value` spells, ignoring letter case and with spaces or hyphens for underscores."""
    choice = value.strip().lower().replace(" ", "_").replace("-", "_")
    if choice not in choices:
        raise ValueError(f'unknown {description} "{value}". {suggest_choice(value, choices)}')
    return choice


def merge_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to `settings`, and drop the keys that depend on an overridden one."""
    dropped_keys = {dependent_key for key, dependent_key in DEPENDENT_KEYS.items() if key in overrides}
    return {key: value for key, value in settings.items() if key not in dropped_keys} | dict(overrides)


AsList = BeforeValidator(parse_list)
Size = Annotated[int, Field(ge=8, le=MAX_SIZE)]


class RecipeOptions(BaseModel, frozen=True, extra="allow"):
    """A recipe's name and fields. `augray.recipes.create_recipe` validates the fields, which differ by recipe."""

    name: str

    @model_validator(mode="before")
    @classmethod
    def _accept_name(cls, value: Any) -> Any:
        return {"name": value.strip().lower()} if isinstance(value, str) else value


class TrainingOptions(Settings):
    """How models are trained, before defaults apply. A sweep sets these for all methods; an entry may override them."""

    recipe: RecipeOptions | None = None  # None is chosen for the hardware, like `size`.
    steps: int | None = Field(None, ge=1)  # Shorthand for the recipe's field, as is `balanced`.
    balanced: bool | None = None
    model: str | None = None
    weights: Path | None = None
    size: Size | None = None
    augment_size: int | None = Field(None, ge=1, le=MAX_SIZE)  # It follows the data, which can be smaller than 8 px.
    copies: int | None = Field(None, ge=1, le=256)
    max_copies: int | None = Field(None, ge=1, le=256)  # A method with more operations draws this many per image.
    references: Literal["training", "fold"] = "training"  # Where an image's reference images come from.
    train_fraction: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], AsList] = Field(
        (1.0,), min_length=1, max_length=MAX_TRAIN_FRACTIONS
    )
    views: str = "none"
    replicates: ReplicateCount = 1
    baseline: bool = True  # Whether to add `none` with the same settings. Otherwise the first baseline is used.

    @field_validator("views")
    @classmethod
    def _parse_views(cls, views: str) -> str:
        return parse_choice(views, VIEWS, "set of views")

    def get_explicit_options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in TrainingOptions.model_fields if key in self.model_fields_set}


class MethodEntry(Settings):
    """One item of `methods`: `dwt`, `dwt: {wavelet: db2, size: 64}` or `{method: dwt, wavelet: db2, size: 64}`."""

    method: Any  # A name or, from Python, a callable.
    name: str = Field(min_length=1, max_length=200)
    parameters: dict[str, Any] = Field(default_factory=dict)
    training: TrainingOptions = TrainingOptions()

    @model_validator(mode="before")
    @classmethod
    def _parse_item(cls, item: Any) -> Any:
        if isinstance(item, MethodEntry):
            return item
        if not isinstance(item, dict):
            item = {"method": item}
        elif "method" not in item:
            method, settings = next(iter(item.items()), (None, None))
            if len(item) != 1 or not isinstance(settings or {}, dict):
                raise ValueError(f'cannot tell the method in {item}. Write "- dwt" or "- dwt: {{wavelet: db2}}".')
            item = {"method": method, **(settings or {})}
        parameters = dict(item)
        method = parameters.pop("method")
        if not (isinstance(method, str) or callable(method)):
            raise ValueError(f'{method!r} is not the name of a method. The baseline is called "none".')
        name = parameters.pop("name", _get_method_name(method))
        training = {key: parameters.pop(key) for key in TrainingOptions.model_fields if key in parameters}
        return {"method": method, "name": name, "parameters": parameters, "training": training}

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if "," in name:
            raise ValueError(f'"{name}" has a comma, which separates names. Give each method an item of its own.')
        if name.endswith(VIEWS_SUFFIX):
            raise ValueError(
                f'"{name}" ends in "{VIEWS_SUFFIX}", which is reserved for the rows of `views`. Rename it.'
            )
        return name

    @model_serializer
    def _serialize_item(self) -> Any:
        method = _get_method_name(self.method)
        settings = ({} if self.name == method else {"name": self.name}) | self.parameters
        settings |= self.training.model_dump(mode="json", exclude_none=True, include=self.training.model_fields_set)
        return {method: settings} if settings else method


def _get_method_name(method: Any) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
