"""`augray augment`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from augray.commands.augmentation_inputs import check_outside_data, load_dataset_and_methods, load_references
from augray.common.arrays import Indices
from augray.common.environment import isolate_process_settings
from augray.config.sweep import Sweep
from augray.data.dataset import Dataset
from augray.data.sources.sample_index import DROPPED, TEST, TRAIN
from augray.data.splits import make_splits
from augray.data.sweep_source import SweepSource, open_temporary_sweep
from augray.errors import InputError
from augray.executors.threads import ThreadExecutor
from augray.methods.export import write_augmented_images
from augray.storage.artifact_store import ArtifactStore


@isolate_process_settings()
def augment(target: SweepSource, *, out: str | Path, quiet: bool = False, **settings: Any) -> int:
    """Write augmented training images as `out/<method>/<class>/*.png`, and return their count. Otherwise as `run`."""
    output_directory = Path(out).expanduser()
    with open_temporary_sweep(target, settings) as (sweep, temp_directory):
        if not sweep.methods:
            raise InputError("say which methods to apply, such as --methods dwt,elastic.")
        check_outside_data(output_directory, sweep.data)
        executor = ThreadExecutor(ArtifactStore(temp_directory))
        dataset, methods = load_dataset_and_methods(sweep, executor)
        indices = _select_training_indices(dataset, sweep)
        digests, paths = [dataset.digests[index] for index in indices], [dataset.paths[index] for index in indices]
        total = len(indices) * sum(max(1, len(method.operations)) for method in methods.values())
        console = Console(stderr=True, quiet=quiet)
        with Progress(console=console, disable=not console.is_interactive) as bar:
            advance = partial(bar.advance, bar.add_task("Augmenting", total=total))
            references = load_references(dataset, indices, executor)
            return write_augmented_images(
                methods, references, dataset.classes, digests, paths, output_directory, sweep.seed, advance=advance
            )


def _select_training_indices(dataset: Dataset, sweep: Sweep) -> Indices:
    """Exclude validation and test images and their near duplicates, also as reference images."""
    is_held_out = np.not_equal(dataset.roles, TRAIN)
    if sweep.test_fraction or TEST in dataset.roles:
        is_held_out |= np.isin(make_splits(dataset, sweep.get_split_spec()).assignment, [TEST, DROPPED])
    return np.flatnonzero(~np.isin(dataset.near_duplicate_ids, dataset.near_duplicate_ids[is_held_out]))
