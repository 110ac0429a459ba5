"""`augray prune`."""

from pathlib import Path

from augray.config.sweep_file import read_store_location
from augray.storage.artifact_store import ArtifactStore
from augray.storage.leases import hold_lease
from augray.storage.sweep_directory import SweepDirectory

INTERMEDIATE_KINDS = ("pixels", "fits", "augmented", "features", "checkpoints")


def prune(directory: str | Path) -> int:
    """Delete the intermediate artifacts of the sweep in `directory`, and return the bytes freed. Results stay."""
    sweep_directory = SweepDirectory(directory)
    sweep_directory.read_marker()
    with sweep_directory.acquire_lock():
        store = ArtifactStore(read_store_location(sweep_directory.sweep_file) or sweep_directory.store_directory)
        with hold_lease(store, "`augray prune`", exclusive=True):
            return store.delete_kinds(INTERMEDIATE_KINDS)
