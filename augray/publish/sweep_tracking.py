"""Connect a manifest's stored trials to the MLflow tracker."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from augray.analysis import compute_scores
from augray.config.tracking import TrackingSpec
from augray.model.members import build_member
from augray.publish.tracking.records import TrialRecord
from augray.publish.tracking.tracker import Tracker
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import SweepManifest
from augray.storage.tasks import OnDone


@contextmanager
def track_sweep(
    settings: Mapping[str, Any],
    spec: TrackingSpec,
    directory: Path,
    store: ArtifactStore,
    warn: Callable[[str], object],
) -> Iterator[Tracker]:
    with Tracker(spec, directory, settings, store) as tracker:
        yield tracker
    for message in tracker.warnings:
        warn(message)


def create_trial_logger(manifest: SweepManifest, tracker: Tracker) -> OnDone:
    """Return a function that logs a stored trial, given its key."""
    classes, labels = manifest.dataset.classes, np.array(manifest.dataset.labels)
    positive_index = classes.index(manifest.sweep.positive) if manifest.sweep.positive else 1
    trials_by_key = {}
    for candidate in reversed(manifest.candidates):  # A trial that several candidates share is logged under the first.
        trials_by_key[candidate.refit_key] = (candidate, manifest.refit_split, 0)
        for replicate, keys in enumerate(candidate.trial_keys):
            trials_by_key |= {
                key: (candidate, split, replicate) for key, split in zip(keys, manifest.splits, strict=True)
            }

    def build_record(key: str) -> TrialRecord:
        candidate, split, replicate = trials_by_key[key]
        trial = candidate.load_artifact(key)
        probabilities = trial.arrays["probabilities"][len(split.validation_indices) :]
        return TrialRecord(
            key,
            candidate.name,
            split.fold,
            split.repeat,
            replicate,
            {**candidate.settings, "parameters": candidate.parameters, "training": candidate.recipe.model_extra},
            compute_scores(probabilities, labels[split.test_indices], positive_index)
            if split in manifest.splits
            else {},
            trial.arrays["losses"],
            trial.arrays["loss_steps"],
            trial.metadata["seconds"],
            build_member(candidate, key, fetch=False),
            classes,
        )

    return lambda key: tracker.log_trial(key, partial(build_record, key))
