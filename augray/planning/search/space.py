"""The networks that a search may try, and its proposals as items of `methods`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from augray.config.sweep import Sweep
from augray.config.training import MethodEntry, RecipeOptions, TrainingOptions
from augray.data.dataset import Dataset
from augray.data.sources.sample_index import TRAIN
from augray.errors import InputError
from augray.planning.candidates import BackboneLookup, override_options, resolve_training_options
from augray.recipes import create_recipe

DEFAULT_RECIPES = (RecipeOptions(name="probe"), RecipeOptions(name="fast"))
SECOND_MODEL, THIRD_MODEL = "vit_small_patch14_dinov2.lvd142m", "resnet50.tv_in1k"
SMALL_SIZES, LARGE_SIZES, LARGEST_SIZE = (112, 64), (224, 160), 320
USER_MODEL_SIZES = (112, 80)  # In place of SMALL_SIZES. Some architectures, such as Inception, fail at 64 px.
VIEWS_METHOD = "fixed_views"
MAX_COPIES = 3  # Of a method after its screening, for a frozen backbone.
MIN_REFERENCES_PER_CLASS = 15  # Fewer would leave an image little choice within its own fold.


@dataclass(frozen=True)
class Network:
    model: str
    size: int
    recipe: RecipeOptions


@dataclass(frozen=True)
class Proposal:
    """A candidate that a round may add."""

    network: Network
    method: str = "none"
    views: str = "none"
    train_fraction: float = 1.0  # Of the sweep's own fraction.
    replicates: int = 1
    is_screening: bool = False  # If True, the method makes one copy of each image.


class SearchSpace:
    """Keeps to the values that `sweep` fixes. A list of networks holds alternatives, the preferred one first."""

    def __init__(self, sweep: Sweep, dataset: Dataset, get_backbone: BackboneLookup) -> None:
        self._sweep, self._dataset, self._get_backbone = sweep, dataset, get_backbone
        self.notes: list[str] = []
        recipes = sorted(_resolve_recipes(sweep), key=lambda recipe: create_recipe(recipe).trains_backbone)
        self.recipe, *self.other_recipes = self._recipes = recipes
        self._has_fixed_models = bool(sweep.model or sweep.weights)
        self._first_model = sweep.model or create_recipe(self.recipe).default_model
        self._fixed_sizes = sorted({*sweep.choices.size, sweep.size} if sweep.size else ())
        self.has_fixed_views = "views" in sweep.model_fields_set
        self._small_sizes = USER_MODEL_SIZES if self._has_fixed_models else SMALL_SIZES

    def list_base_networks(self) -> list[Network]:
        """Return the network that the others are compared with."""
        return self._list_networks(self._first_model, self._fixed_sizes[:1] or self._small_sizes)

    def list_other_networks(self, base: Network) -> list[list[Network]]:
        """Return the other backbones at the size of `base`, and the other sizes."""
        models = self._sweep.choices.model or self._add_default_model(base.model, SECOND_MODEL)
        if self._fixed_sizes:
            return [self._list_networks(model, [size]) for size in self._fixed_sizes for model in models]
        return [*(self._list_networks(model, [base.size]) for model in models), self.list_larger_networks(base)]

    def list_larger_networks(self, network: Network) -> list[Network]:
        return [] if self._fixed_sizes else self._list_networks(network.model, LARGE_SIZES)

    def list_extra_networks(self, best: Network) -> list[list[Network]]:
        """Return the networks of lowest priority."""
        models = self._add_default_model(best.model, THIRD_MODEL)[1:]
        can_grow = not self._fixed_sizes and best.size == LARGE_SIZES[0] and self._dataset.native_size >= LARGEST_SIZE
        return [
            *(self._list_networks(model, self.list_sizes(best)) for model in models),
            self._list_networks(best.model, [LARGEST_SIZE] if can_grow else []),
        ]

    def list_sizes(self, best: Network) -> list[int]:
        """Return the size of `best` and the smaller ones."""
        return sorted({best.size, *(size for size in self._fixed_sizes or self._small_sizes if size < best.size)})[::-1]

    def get_name(self, proposal: Proposal) -> str:
        """Return a name such as `convnext_tiny-224/mirror`."""
        if proposal.is_screening:
            return proposal.method
        words = [word for word in (proposal.method, proposal.views) if word not in ("none", VIEWS_METHOD)]
        method = "-".join(words) or "none"
        fraction = f"@{proposal.train_fraction:.0%}" if proposal.train_fraction < 1 else ""
        return f"{self._format_network(proposal.network)}/{method}{fraction}"

    def build_entry(self, proposal: Proposal, name: str) -> MethodEntry:
        sweep, network = self._sweep, proposal.network
        options: dict[str, Any] = {
            "recipe": network.recipe,
            "model": network.model,
            "weights": sweep.weights,
            "size": network.size,
            "train_fraction": sweep.train_fraction[0] * proposal.train_fraction,
            "replicates": max(sweep.replicates, proposal.replicates),
            "baseline": network.recipe == self.recipe,
        }
        if proposal.views != "none":
            options["views"] = proposal.views
        if proposal.method not in ("none", VIEWS_METHOD) and not create_recipe(network.recipe).trains_backbone:
            copies = 1 if proposal.is_screening else sweep.copies or MAX_COPIES
            options |= {"copies": copies, "max_copies": min(copies, sweep.max_copies or copies)}
            has_references = self._dataset.roles.count(TRAIN) >= MIN_REFERENCES_PER_CLASS * len(self._dataset.classes)
            if has_references and "references" not in sweep.model_fields_set:
                options["references"] = "fold"
        parameters = {"kind": proposal.views} if proposal.method == VIEWS_METHOD else {}
        entry = MethodEntry.model_validate({"method": proposal.method, "name": name, **parameters})
        return entry.model_copy(update={"training": override_options(sweep, options)})

    def _list_networks(self, model: str, sizes: Sequence[int]) -> list[Network]:
        return [Network(model, size, self.recipe) for size in sizes]

    def _add_default_model(self, first_model: str, model: str) -> list[str]:
        """A backbone that the user did not ask for is left out if it cannot be downloaded."""
        if self._has_fixed_models or model == first_model:
            return [first_model]
        try:
            self._get_backbone(model, None)
        except InputError as error:
            self.notes.append(f"The search leaves out {model}: {error}")
            return [first_model]
        return [first_model, model]

    def _format_network(self, network: Network) -> str:
        model = self._get_backbone(network.model, self._sweep.weights).name
        short_names = [_shorten_model_name(name) for name in self._sweep.choices.model]
        words = [model if len(set(short_names)) < len(short_names) else _shorten_model_name(model), str(network.size)]
        if index := self._recipes.index(network.recipe):
            is_ambiguous = sum(recipe.name == network.recipe.name for recipe in self._recipes) > 1
            words.append(f"{network.recipe.name}{index + 1 if is_ambiguous else ''}")
        return "-".join(words)


def _resolve_recipes(sweep: Sweep) -> list[RecipeOptions]:
    """Return the recipes that `sweep` allows, with all their fields."""
    recipes = sweep.choices.recipe or ((sweep.recipe,) if sweep.recipe or sweep.steps else DEFAULT_RECIPES)
    resolved = (
        resolve_training_options(sweep, TrainingOptions(recipe=recipe, steps=sweep.steps), has_gpu=False).recipe
        for recipe in recipes
    )
    return list(dict.fromkeys(filter(None, resolved)))


def _shorten_model_name(model: str) -> str:
    return re.sub(r"_patch\d+(_\d+)?", "", model.partition(".")[0])
