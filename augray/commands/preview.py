"""`augray preview`."""

from pathlib import Path
from typing import Any

import numpy as np

from augray.commands.augmentation_inputs import check_outside_data, load_dataset_and_methods, load_references
from augray.common.environment import isolate_process_settings
from augray.common.files import stage_outputs
from augray.data.sweep_source import SweepSource, open_temporary_sweep
from augray.errors import InputError
from augray.executors.threads import ThreadExecutor
from augray.methods.preview import draw_contact_sheet, select_preview_indices
from augray.storage.artifact_store import ArtifactStore


@isolate_process_settings()
def preview(target: SweepSource, *, out: str | Path, **settings: Any) -> Path:
    """Write the PNG file `out`, with a few images under each method. The other arguments are those of `run`."""
    path = Path(out).expanduser()
    if path.suffix.lower() != ".png":
        raise InputError(f"cannot write a sheet to {out}. Give a file name that ends in .png.")
    with open_temporary_sweep(target, settings) as (sweep, temp_directory):
        check_outside_data(path, sweep.data)
        executor = ThreadExecutor(ArtifactStore(temp_directory))
        dataset, methods = load_dataset_and_methods(sweep, executor, select_preview_indices)
        references = load_references(dataset, np.arange(len(dataset)), executor)
        sheet = draw_contact_sheet(methods, references, dataset.digests, dataset.paths, seed=sweep.seed)
    with stage_outputs(path.parent) as staging_directory:
        sheet.save(staging_directory / path.name)
    return path
