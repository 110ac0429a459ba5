"""The interface of a recipe, and the registry of recipes by name."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, PlainSerializer, ValidationError

from augray.common.arrays import Floats, ImageBatch, Indices, ShardedArray
from augray.config import format_1
from augray.config.base import Settings, format_validation_error
from augray.errors import InputError, suggest_choice
from augray.networks.backbones import DEFAULT_MODEL, Backbone
from augray.recipes.training import TrainingResult, TrainingSet
from augray.storage.artifact_store import ArtifactStore, make_backbone_key
from augray.storage.checkpoints import Checkpointer
from augray.storage.task_graph import ShardRef

if TYPE_CHECKING:
    from torch import nn

    from augray.networks.inference import Runtime

RECIPES: dict[str, type[Recipe]] = {}
FORWARD_PASSES_PER_WORK = 3  # See `TrialCost.work`.


@dataclass(frozen=True)
class TrialCost:
    work: float  # In images through a forward and backward pass, or their equivalent in time.
    memory_bytes: int
    artifact_bytes: int


@dataclass(frozen=True)
class TrialSpeed:
    """Times measured on this machine, in seconds."""

    per_work: float
    per_trial: float = 0
    per_prediction: float = 0
    per_input: Mapping[bool, float] = field(
        default_factory=dict
    )  # By `exact`, for tasks with the cost key (config, exact).


class Recipe(Settings):
    """A way to train a classifier. Its fields are its settings, and all are part of a trial's key.

    Planning imports every recipe, so a recipe imports PyTorch inside the methods that need it.
    """

    name: str
    balanced: bool = False  # Give each class the same weight in training.

    version: ClassVar[int] = 1  # Increment it whenever the same settings would give another result.
    default_model: ClassVar[str] = DEFAULT_MODEL
    default_cpu_size: ClassVar[int] = 112
    default_copies: ClassVar[int] = 3
    input_array: ClassVar[str] = "images"  # The array of the shards of `plan_input` that training reads.
    plans_views: ClassVar[bool] = False  # Whether `plan_input` applies its `view`. Otherwise `predict` does.
    trains_on_gpu: ClassVar[bool] = True  # If not, its trials request only CPUs.
    trains_backbone: ClassVar[bool] = True  # If not, a model ships the pretrained backbone once for all such members.

    @property
    def uses_groups(self) -> bool:
        """Whether training reads `TrainingSet.group_ids`, which are then part of a trial's key."""
        return False

    @property
    def augments_baseline(self) -> bool:
        """Whether the recipe zooms and shifts images by itself, also for the method `none`."""
        return False

    def dump_stored_fields(self) -> dict[str, Any]:
        """Return the fields that a model stores. `load_stored_recipe` restores those that are omitted."""
        return self.model_dump(mode="json", exclude_none=True)

    def get_identity(self) -> dict[str, Any]:
        """Return the recipe's part of a trial's key."""
        return self.dump_stored_fields() | {"version": self.version}

    def describe_duration(self) -> str:
        """Return a phrase such as " for 300 steps"."""
        return ""

    def describe_layers(self) -> str:
        """Name the layers of the backbone that prediction runs. Recipes with equal names share a timing."""
        return "whole"

    def plan_input(
        self, config: TrainingConfig, source: ShardRef, image_indices: Indices, *, exact: bool, view: int
    ) -> ShardRef:
        """Return the shard that trials read for `image_indices` of the image shard `source`.

        `exact` is true if the rows are also used for held-out predictions. Unless `plans_views`, the shard of a
        `view` other than 0 is passed only to `predict`, with that view.
        """
        return source

    @abstractmethod
    def estimate_cost(self, config: TrainingConfig, original_count: int, row_count: int, class_count: int) -> TrialCost:
        """Estimate a trial on `row_count` original and augmented images, without running anything."""

    @abstractmethod
    def measure_speed(self, config: TrainingConfig, examples: TrainingSet, threads: int) -> TrialSpeed:
        """Time a few seconds of work on the images of `examples`, for a trial with `threads` CPUs."""

    @abstractmethod
    def train(
        self, config: TrainingConfig, data: TrainingSet, seed: int, checkpointer: Checkpointer | None = None
    ) -> TrainingResult: ...

    @abstractmethod
    def predict(
        self,
        config: TrainingConfig,
        weights: Mapping[str, np.ndarray],
        inputs: ShardedArray | ImageBatch,
        view: int = 0,
    ) -> Floats:
        """Return probabilities shaped (images, classes), equal to those of `build_predictor`."""

    @classmethod
    @abstractmethod
    def build_predictor(
        cls, backbone: Backbone, source_size: int, size: int, members: Sequence[tuple[Self, Path]], runtime: Runtime
    ) -> nn.Module:
        """Return the shipped network of `members`, each a recipe and its weights file, that share a forward pass.

        It maps uint8 (images, source_size, source_size, channels) to logits shaped (members, images, classes), or
        (images, classes) if they are the same for all members. It must be exportable to ONNX.
        """

    @abstractmethod
    def build_untrained(self, backbone: Backbone, source_size: int, size: int, runtime: Runtime) -> nn.Module:
        """Return a network as costly as that of `build_predictor`, to be timed before any trial has finished."""


@dataclass(frozen=True)
class TrainingConfig:
    """The resolved settings that a candidate shares with its baseline."""

    recipe: Recipe
    backbone: Backbone
    size: int
    augment_size: int
    train_fraction: float = 1.0

    def fetch_backbone(self, store: ArtifactStore) -> Self:
        """Return a copy whose backbone is read from `store`, so that a worker needs no access to the hub."""
        file = store.fetch_file(make_backbone_key(self.backbone.digest))
        return replace(self, backbone=replace(self.backbone, file=file))

    def __str__(self) -> str:
        network = f"{self.recipe.name} on {self.backbone.name}{self.recipe.describe_duration()}"
        return f"Recipe {network}, at {self.size} px, augmented at {self.augment_size}."


def register_recipe[Subclass: Recipe](recipe_class: type[Subclass]) -> type[Subclass]:
    """Make a recipe available to sweep files, under the default of its `name` field."""
    RECIPES[recipe_class.model_fields["name"].default] = recipe_class
    return recipe_class


def create_recipe(options: str | Mapping[str, Any] | BaseModel, **overrides: Any) -> Recipe:
    """Validate a recipe's name or fields, with None as unset. Example: `create_recipe("fast", steps=600)`."""
    fields = ({"name": options} if isinstance(options, str) else dict(options)) | overrides
    name = fields["name"]
    if name not in RECIPES:
        raise InputError(f'recipe: unknown recipe "{name}". {suggest_choice(name, RECIPES)}')
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in fields:
        accepting_names = [f'"{other}"' for other in RECIPES if _has_field(RECIPES[other], key)]
        if accepting_names and not _has_field(RECIPES[name], key):
            raise InputError(
                f'the recipe "{name}" has no "{key}". Leave it out, or use {" or ".join(accepting_names)}.'
            )
    try:
        return RECIPES[name].model_validate(fields)
    except ValidationError as error:
        raise InputError(f"recipe: {format_validation_error(error)}") from None


def load_stored_recipe(options: Mapping[str, Any] | BaseModel) -> Recipe:
    """Validate the recipe of a manifest or a model, in which an absent field has its value in format 1."""
    return create_recipe(format_1.add_recipe_defaults(dict(options)))


def _has_field(recipe_class: type[Recipe], key: str) -> bool:
    return key in recipe_class.model_fields and recipe_class.model_fields[key].annotation is not NoneType


StoredRecipe = Annotated[
    Recipe, BeforeValidator(load_stored_recipe), PlainSerializer(lambda recipe: recipe.dump_stored_fields())
]
