"""Protect the results that a directory already holds."""

import itertools
from pathlib import Path
from typing import Any

from augray.config.search import DEFAULT_BUDGET_SECONDS
from augray.config.sweep import TWO_CLASS_METRICS, Sweep
from augray.errors import InputError
from augray.storage.manifest import SweepManifest
from augray.storage.sweep_directory import SweepDirectory

MIN_SHARED_FRACTION = 0.5  # Of the smaller data set. With fewer shared images, two data sets are unrelated.


def read_previous_manifest(directory: SweepDirectory) -> SweepManifest | None:
    """Return None if the directory has no results, or a damaged manifest that this run rebuilds."""
    try:
        return SweepManifest.load(directory)
    except InputError:
        return None


def inherit_settings(sweep: Sweep, previous: SweepManifest | None) -> Sweep:
    """Keep the defaults under which the previous results were made, unless the sweep sets others."""
    if previous is None:
        return sweep
    inherited: dict[str, Any] = {}
    if previous.sweep.format and "format" not in sweep.model_fields_set:
        inherited["format"] = previous.sweep.format
    if inherited.get("format") == 1 and previous.sweep.search and not (sweep.methods or sweep.time_budget):
        inherited["time_budget"] = DEFAULT_BUDGET_SECONDS  # Without a budget, format 1 would not search.
    # Release 0.2 could decide by sensitivity without naming a class, and then used the second.
    if not (sweep.positive or previous.sweep.positive) and previous.sweep.metric in TWO_CLASS_METRICS:
        inherited["positive"] = previous.dataset.classes[1]
    return sweep.model_copy(update=inherited)


def is_other_task(previous: SweepManifest | None, current: SweepManifest) -> bool:
    """Whether most of the images, or most of their labels, have changed."""
    return previous is not None and _is_mostly_disjoint(_get_labelled_images(previous), _get_labelled_images(current))


def check_same_dataset(previous: SweepManifest | None, current: SweepManifest, directory: SweepDirectory) -> None:
    """Raise for other images from another location. If images were replaced in place, the results get a backup."""
    if previous is None or previous.dataset.root == current.dataset.root:
        return
    if _is_mostly_disjoint(set(previous.dataset.digests), set(current.dataset.digests)):
        raise InputError(
            f"{directory.path} holds the results of other images, from {previous.dataset.root}. "
            "Choose another --out, or delete that directory."
        )


def choose_backup_directory(directory: SweepDirectory) -> Path:
    paths = (directory.path / f"previous-{number}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _get_labelled_images(manifest: SweepManifest) -> set[tuple[str, str]]:
    dataset = manifest.dataset
    return {(digest, dataset.classes[label]) for digest, label in zip(dataset.digests, dataset.labels, strict=True)}


def _is_mostly_disjoint[Item](first: set[Item], second: set[Item]) -> bool:
    return len(first & second) < MIN_SHARED_FRACTION * min(len(first), len(second))
