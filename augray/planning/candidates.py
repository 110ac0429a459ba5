"""Expand a sweep's `methods` into candidates: fill in defaults, expand lists of values, and add baselines."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

from augray.config import format_1
from augray.config.ensembles import add_fraction_suffix
from augray.config.sweep import Sweep
from augray.config.training import MethodEntry, RecipeOptions, TrainingOptions, merge_overrides
from augray.errors import InputError
from augray.methods import Method, expand_parameters, get_default_methods, get_parameter_names, resolve_method
from augray.methods.composition import limit_copies
from augray.methods.pixels import PAPER_SIZE
from augray.networks.backbones import Backbone
from augray.planning.names import disambiguate_names
from augray.recipes import Recipe, TrainingConfig, create_recipe
from augray.storage.manifest import CandidateSettings

DEFAULT_METHODS_NAME = "default"  # As an item of `methods`, it stands for the default list.
BackboneLookup = Callable[[str, Path | None], Backbone]  # From `model` and `weights`.


@dataclass(frozen=True)
class Candidate:
    """One method with its parameters and training configuration."""

    name: str
    method: Method
    config: TrainingConfig
    replicates: int
    entry: MethodEntry  # Its name has no training fraction, and its `training` is fully resolved.

    @property
    def is_baseline(self) -> bool:
        return self.method.name == "none"

    @property
    def views(self) -> str:
        return self.entry.training.views

    @property
    def has_fold_references(self) -> bool:
        """Whether each image takes its reference images from its own fold, so that all splits share the outputs."""
        needs_references = any(operation.needs_references for operation in self.method.operations)
        return needs_references and self.entry.training.references == "fold"

    def get_settings(self, views: str) -> CandidateSettings:
        return CandidateSettings(
            method=self.method.name,
            recipe=self.config.recipe.name,
            model=self.config.backbone.name,
            size=self.config.size,
            augment_size=self.config.augment_size,
            train_fraction=self.config.train_fraction,
            copies=len(self.method.operations),
            views=views,
        )


def resolve_training_options(
    sweep: Sweep, overrides: TrainingOptions | None = None, *, has_gpu: bool, native_size: int | None = None
) -> TrainingOptions:
    """Apply `overrides` to the sweep's options, and choose the unset ones for the hardware and the data."""
    explicit = merge_overrides(sweep.get_explicit_options(), overrides.get_explicit_options() if overrides else {})
    options = TrainingOptions(**explicit)
    shorthands = options.model_dump(include={"steps", "balanced"}, exclude_none=True)
    fields = dict(options.recipe or RecipeOptions(name="fast" if has_gpu or options.steps else "probe")) | shorthands
    recipe = create_recipe(format_1.add_recipe_defaults(fields) if sweep.format == 1 else fields)
    cpu_size = format_1.FINE_TUNE_CPU_SIZE if sweep.format == 1 and recipe.trains_backbone else recipe.default_cpu_size
    size = options.size or (PAPER_SIZE if has_gpu else cpu_size)
    resolved = {
        "recipe": RecipeOptions(**recipe.model_dump(mode="json", exclude_none=True)),
        "model": options.model or recipe.default_model,
        "size": size,
        "augment_size": options.augment_size or (native_size and min(size, native_size)),
        "copies": options.copies or recipe.default_copies,
    }
    return options.model_copy(update=resolved | {"steps": None, "balanced": None})


def build_candidates(sweep: Sweep, get_backbone: BackboneLookup, *, has_gpu: bool, native_size: int) -> list[Candidate]:
    """Return the candidates, baselines first, with one baseline for each training configuration."""
    candidates = []
    for entry in get_training_entries(sweep):
        options = resolve_training_options(sweep, entry.training, has_gpu=has_gpu, native_size=native_size)
        assert options.recipe and options.model and options.size and options.augment_size and options.copies
        recipe, backbone = create_recipe(options.recipe), get_backbone(options.model, options.weights)
        for parameters, method in _expand_entry(entry, sweep, options.copies, native_size):
            resolved_entry = entry.model_copy(update={"parameters": parameters, "training": options})
            limited_method = limit_copies(method, options.max_copies)
            for fraction in sorted(set(options.train_fraction), reverse=True):
                config = TrainingConfig(recipe, backbone, options.size, options.augment_size, fraction)
                candidates.append(Candidate(entry.name, limited_method, config, options.replicates, resolved_entry))

    baselines = [candidate for candidate in candidates if candidate.is_baseline]
    baseline_configs = {baseline.config for baseline in baselines}
    for candidate in candidates:
        if candidate.config not in baseline_configs and (candidate.entry.training.baseline or not baselines):
            baseline_configs.add(candidate.config)
            options = candidate.entry.training.model_copy(update={"views": sweep.views})
            entry = MethodEntry.model_validate("none").model_copy(update={"training": options})
            baselines.append(replace(candidate, name="none", method=resolve_method("none", {}, copies=1), entry=entry))
    others = [candidate for candidate in candidates if not candidate.is_baseline]
    return _assign_names(baselines + others, names_fractions=not sweep.search)


def to_method_entries(candidates: Sequence[Candidate], sweep_options: TrainingOptions) -> tuple[MethodEntry, ...]:
    """Return the `methods` that give exactly these candidates under `sweep_options`, on any hardware."""
    defaults = dict(sweep_options) | {"train_fraction": tuple(sorted(set(sweep_options.train_fraction), reverse=True))}
    entries = []
    for _, group in groupby(candidates, key=lambda candidate: (candidate.entry.name, candidate.entry.training)):
        first, *_ = variants = list(group)
        options = dict(first.entry.training)
        options["train_fraction"] = tuple(variant.config.train_fraction for variant in variants)
        overrides = {key: value for key, value in options.items() if value != defaults[key]}
        if "weights" in overrides:  # A file can unset `weights` only by repeating `model`.
            overrides["model"] = options["model"]
        inherited = merge_overrides(defaults, overrides)
        overrides |= {key: value for key, value in options.items() if value != inherited.get(key)}
        update = {"parameters": first.method.parameters, "training": TrainingOptions(**overrides)}
        entries.append(first.entry.model_copy(update=update))
    return tuple(entries)


def resolve_methods(sweep: Sweep, *, native_size: int) -> dict[str, Method]:
    """Return the sweep's methods by name, for commands that train nothing."""
    names, attributes, methods = [], [], []
    for entry in get_method_entries(sweep):
        copies = entry.training.copies or sweep.copies or Recipe.default_copies
        for parameters, method in _expand_entry(entry, sweep, copies, native_size):
            names.append(entry.name)
            methods.append(limit_copies(method, entry.training.max_copies or sweep.max_copies))
            attributes.append(parameters | {"copies": len(methods[-1].operations)})
    return dict(zip(disambiguate_names(names, attributes), methods, strict=True))


def get_method_entries(sweep: Sweep) -> Sequence[MethodEntry]:
    return [
        entry.model_copy(update={"method": name, "name": name}) if name else entry
        for entry in sweep.methods or [MethodEntry.model_validate(DEFAULT_METHODS_NAME)]
        for name in (get_default_methods() if str(entry.method).lower() == DEFAULT_METHODS_NAME else [None])
    ]


def get_training_entries(sweep: Sweep) -> list[MethodEntry]:
    """Return each entry once for every combination of the sweep's `choices` that it does not set itself."""
    entries = []
    for entry in get_method_entries(sweep):
        explicit = entry.training.get_explicit_options()
        choices = {key: values for key, values in sweep.choices if values and key not in explicit}
        if "recipe" in choices:  # An entry's own `recipe` would drop the sweep's `steps`.
            explicit = {"steps": sweep.steps} | explicit
        entries += [
            entry.model_copy(
                update={"training": override_options(sweep, dict(zip(choices, values, strict=True)) | explicit)}
            )
            if choices
            else entry
            for values in product(*choices.values())
        ]
    return entries


def override_options(sweep: Sweep, overrides: dict[str, Any]) -> TrainingOptions:
    """Return `overrides` for an entry, such that its own `size` keeps the sweep's `augment_size`."""
    return TrainingOptions(**({"augment_size": sweep.augment_size} if sweep.augment_size else {}) | overrides)


def format_skipped_methods(names: Sequence[str]) -> str:
    return f"The images are grey, so these colour methods are left out: {', '.join(names)}."


def _expand_entry(
    entry: MethodEntry, sweep: Sweep, copies: int, native_size: int
) -> list[tuple[dict[str, Any], Method]]:
    """Return the explicit parameters and the method for each combination of the entry's values."""
    training_keys = entry.training.model_fields_set - {"copies"}
    if ambiguous_keys := training_keys & get_parameter_names(entry.method, sweep.code):
        raise InputError(
            f'method "{entry.name}": "{min(ambiguous_keys)}" is both its parameter and a training setting. '
            "Rename the function's parameter."
        )
    return [
        (parameters, resolve_method(entry.method, parameters, copies=copies, native_size=native_size, files=sweep.code))
        for parameters in expand_parameters(entry.method, entry.parameters, sweep.code)
    ]


def _assign_names(candidates: list[Candidate], *, names_fractions: bool) -> list[Candidate]:
    fractions = {candidate.config.train_fraction for candidate in candidates if names_fractions}
    names = disambiguate_names([candidate.name for candidate in candidates], [*map(_get_attributes, candidates)])
    renamed = [
        replace(
            candidate,
            name=add_fraction_suffix(name, candidate.config.train_fraction, fractions),
            entry=candidate.entry.model_copy(update={"name": name}),
        )
        for candidate, name in zip(candidates, names, strict=True)
    ]
    name, count = Counter(candidate.name for candidate in renamed).most_common(1)[0]
    if count > 1:
        raise InputError(f'methods: "{name}" is listed twice. Remove one, or give each its own `name`.')
    return renamed


def _get_attributes(candidate: Candidate) -> dict[str, Any]:
    config = candidate.config
    return (
        candidate.entry.parameters
        | {"copies": len(candidate.method.operations), "recipe": config.recipe.name}
        | config.recipe.model_dump(exclude={"name"}, exclude_none=True)
        | {"model": config.backbone.name, "weights": config.backbone.digest[:6]}
        | {"size": config.size, "augment_size": config.augment_size, "views": candidate.views}
    )
