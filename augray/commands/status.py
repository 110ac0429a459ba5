"""`augray status`."""

from pathlib import Path

from augray.storage.status import Status
from augray.storage.sweep_directory import SweepDirectory


def status(directory: str | Path) -> Status:
    """Return the state of the sweep in `directory`, with the task counts and duration of each stage."""
    return SweepDirectory(directory).read_status()
