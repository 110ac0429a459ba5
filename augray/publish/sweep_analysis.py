"""Load the held-out probabilities that a manifest names, and analyze them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from augray.analysis import AnalysisResult, CandidatePredictions, EvaluationData, HeldOut, analyze_predictions
from augray.common.views import VIEWS, VIEWS_SUFFIX, add_views_suffix
from augray.config.ensembles import PASS_SIZE, ModelId, add_fraction_suffix
from augray.recipes import load_stored_recipe
from augray.storage.manifest import CandidateRecord, SweepManifest


def analyze_sweep(manifest: SweepManifest) -> AnalysisResult:
    settings = manifest.sweep
    ensembles = ({} if settings.search else build_default_ensembles(manifest)) | manifest.ensembles
    result = analyze_predictions(
        load_evaluation_data(manifest), metric=settings.metric, ensembles=ensembles, ship=settings.ship
    )
    return replace(result, search=settings.search)


def load_evaluation_data(manifest: SweepManifest) -> EvaluationData:
    dataset, splits, settings = manifest.dataset, manifest.splits, manifest.sweep
    test_counts = [len(split.test_indices) for split in splits]
    validation_indices = splits[0].validation_indices  # Only a fixed split has any, and it is the only split.
    rounds = settings.search.rounds if settings.search else {}
    round_by_name = {name: {"round": round_name} for round_name, names in rounds.items() for name in names}
    return EvaluationData(
        dataset.classes,
        dataset.paths,
        np.array(dataset.labels),
        dataset.groups,
        np.array(dataset.split_group_ids),
        HeldOut(
            np.concatenate([split.test_indices for split in splits]),
            np.repeat([split.repeat for split in splits], test_counts),
            np.repeat([split.fold for split in splits], test_counts),
        ),
        np.array(validation_indices) if validation_indices else None,
        tuple(
            _load_predictions(
                candidate, len(validation_indices), round_by_name.get(candidate.name.removesuffix(VIEWS_SUFFIX), {})
            )
            for candidate in manifest.candidates
        ),
        settings.positive,
    )


def build_default_ensembles(manifest: SweepManifest) -> dict[str, list[ModelId]]:
    """Return `all`, with one model of every method but `none`, for each training fraction and with or without views."""
    fractions = {candidate.settings["train_fraction"] for candidate in manifest.candidates}
    ensembles: defaultdict[str, dict[str, ModelId]] = defaultdict(dict)
    for candidate in manifest.candidates:
        if candidate.settings["method"] != "none":
            name = add_fraction_suffix("all", candidate.settings["train_fraction"], fractions)
            members = ensembles[add_views_suffix(name, candidate.views)]
            members.setdefault(candidate.refit_key, (candidate.name, 0))  # Two names of one method count once.
    return {name: list(members.values()) for name, members in ensembles.items()}


def _load_predictions(
    candidate: CandidateRecord, validation_count: int, extra_settings: Mapping[str, str]
) -> CandidatePredictions:
    probabilities = np.stack(
        [np.concatenate([*map(candidate.load_probabilities, keys)]) for keys in candidate.trial_keys]
    )
    recipe = load_stored_recipe(candidate.recipe)
    return CandidatePredictions(
        candidate.name,
        candidate.baseline,
        candidate.shippable,
        probabilities[:, validation_count:],
        probabilities[:, :validation_count] if validation_count else None,
        {**candidate.settings, **extra_settings},
        trains_backbone=recipe.trains_backbone,
        augments_baseline=recipe.augments_baseline,
        passes=list_forward_passes(candidate),
    )


def list_forward_passes(candidate: CandidateRecord) -> dict[Hashable, float]:
    """Return `CandidatePredictions.passes`. Probes on one backbone share the passes of equal views."""
    size = candidate.settings["size"]
    is_shared = not load_stored_recipe(candidate.recipe).trains_backbone
    network = (candidate.backbone_digest, size, candidate.preprocessing) if is_shared else candidate.refit_key
    return {(network, view): (size / PASS_SIZE) ** 2 for view in VIEWS[candidate.views]}
