"""Merge the manifests of sweeps that have the same images and splits."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from augray.config.ensembles import ShipRule
from augray.errors import InputError
from augray.planning.manifest_builder import restrict_shippable
from augray.storage.manifest import CandidateRecord, SweepManifest, SweepSettings

INHERITED_KEYS = ("data", "metric", "positive", "validation_folds", "mlflow", "resources")


def merge_manifests(manifests: Mapping[Path, SweepManifest]) -> SweepManifest:
    """Candidates that share a name but not their trials get their directory's name as a prefix: `fast/dihedral`."""
    if not manifests:
        raise InputError("there is nothing to fuse. Give the directories of one or more sweeps.")
    (first_path, first), *_ = manifests.items()
    identities = defaultdict(set)
    for path, manifest in manifests.items():
        _check_same_splits(first, manifest, f"{first_path} and {path}")
        for candidate in manifest.candidates:
            identities[candidate.name].add(f"{candidate.trial_keys[0][0]} {candidate.views}")
        for name in manifest.ensembles:
            identities[name].add(str(path))

    has_distinct_names = len({path.name for path in manifests}) == len(manifests)
    candidates: dict[str, CandidateRecord] = {}
    ensembles = {}
    published: dict[str, float] = {}
    for number, (path, manifest) in enumerate(manifests.items(), start=1):
        prefix = path.name if has_distinct_names else str(number)
        names = {name: f"{prefix}/{name}" if len(values) > 1 else name for name, values in identities.items()}
        for candidate in manifest.candidates:
            name = names[candidate.name]
            renamed = candidate.model_copy(
                update={"name": name, "baseline": candidate.baseline and names[candidate.baseline]}
            )
            duplicates = [candidates.get(name, renamed), renamed]
            most_replicated = max(duplicates, key=lambda duplicate: len(duplicate.trial_keys))
            is_shippable = any(duplicate.shippable for duplicate in duplicates)
            candidates[name] = most_replicated.model_copy(update={"shippable": is_shippable})
        for name, model_ids in manifest.ensembles.items():
            ensembles[names[name]] = [(names[member], replicate) for member, replicate in model_ids]
        published |= {names.get(name, name): accuracy for name, accuracy in manifest.sweep.published.items()}

    restrict_shippable(records := list(candidates.values()))
    settings = {key: value for key, value in first.sweep if key in INHERITED_KEYS}
    settings |= {"fused": [*map(str, manifests)], "ship": first.sweep.ship if len(manifests) == 1 else ShipRule()}
    train_indices = sorted({index for manifest in manifests.values() for index in manifest.refit_train_indices})
    sweep = SweepSettings(**settings, published=published)
    return first.model_copy(
        update={"sweep": sweep, "candidates": records, "ensembles": ensembles, "refit_train_indices": train_indices}
    )


def _check_same_splits(first: SweepManifest, second: SweepManifest, description: str) -> None:
    """An ensemble's score is unbiased only if no member was trained on the images that it is scored on."""
    if any(getattr(first.dataset, name) != getattr(second.dataset, name) for name in ("digests", "labels", "classes")):
        raise InputError(f"{description} are of different images or labels, so they cannot be fused.")
    if (first.splits, first.refit_split, first.dataset.groups) != (
        second.splits,
        second.refit_split,
        second.dataset.groups,
    ):
        raise InputError(
            f"{description} have different folds, so they cannot be fused. Use the same folds, seed and groups."
        )
