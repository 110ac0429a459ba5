"""The output directory of a sweep: its files, its marker and its lock."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from augray.common.files import SWEEP_MARKER_FILE, TEMPORARY_SUFFIX, remove_leftovers, write_atomically
from augray.errors import InputError
from augray.storage.status import Status

FORMAT = 1
DEFAULT_PARENT = Path("runs")
IGNORED_FILE_NAMES = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Marker(BaseModel):
    format: int
    made_from: str = ""  # The location of the data.


class SweepDirectory:
    def __init__(self, path: str | Path) -> None:
        if "://" in str(path):
            raise InputError(f"{path} is not a local directory. Keep --out on a disk, and give the URI as --store.")
        self.path = Path(path).expanduser().resolve()
        self.sweep_file = self.path / "sweep.yaml"
        self.manifest_file = self.path / "ledger.json"
        self.report_file = self.path / "report.html"
        self.log_file = self.path / "augray.log"
        self.status_file = self.path / "status.json"
        self.marker_file = self.path / SWEEP_MARKER_FILE
        self.lock_file = self.path / ".lock"
        self.model_directory = self.path / "model"
        self.store_directory = self.path / "store"

    def read_marker(self) -> Marker:
        """Raise `InputError` unless this is a sweep directory in a supported format."""
        if not self.marker_file.is_file():
            raise InputError(f"{self.path} is not a sweep directory. Give the --out of an `augray run`.")
        try:
            marker = Marker.model_validate_json(self.marker_file.read_bytes())
        except ValidationError:
            raise InputError(f'{self.marker_file} is damaged or not augray\'s. Expected {{"format": 1}}.') from None
        if marker.format > FORMAT:
            raise InputError(
                f"{self.path} has format {marker.format}, and this augray reads up to {FORMAT}. Upgrade augray."
            )
        return marker

    @contextmanager
    def acquire_lock(self, data_location: str = "") -> Iterator[None]:
        """Exclude other runs. A new or empty directory gets a marker first."""
        try:
            if not self.marker_file.is_file():
                self._check_empty()
                marker = json.dumps({"format": FORMAT, "made_from": data_location})
                write_atomically(self.marker_file, lambda path: path.write_text(marker))
            self.read_marker()
            lock = FileLock(self.lock_file).acquire(timeout=1)  # `augray status` holds it briefly.
        except Timeout:
            raise InputError(
                f"another augray is running in {self.path}. Wait for it (see `augray status`), or choose another --out."
            ) from None
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}. Choose another --out.") from None
        with lock:
            remove_leftovers(self.path)
            yield

    def read_status(self) -> Status:
        self.read_marker()
        if not self.status_file.exists():
            raise InputError(f"nothing has run in {self.path} yet.")
        try:
            with FileLock(self.lock_file).acquire(timeout=0):
                status = Status.model_validate_json(self.status_file.read_bytes())
                return status.model_copy(update={"state": "killed"}) if status.state == "running" else status
        except Timeout:
            return Status.model_validate_json(self.status_file.read_bytes()).model_copy(update={"updated": time.time()})

    def _check_empty(self) -> None:
        paths = self.path.iterdir() if self.path.exists() else ()
        names = [path.name for path in paths if path.name not in IGNORED_FILE_NAMES and path.suffix != TEMPORARY_SUFFIX]
        if names and not self.marker_file.is_file():  # A concurrent run may have just written the marker.
            raise InputError(
                f"{self.path} holds files that augray did not make, such as {min(names)}. Choose a new or empty --out."
            )


def choose_default_directory(target: Path, data_location: str) -> SweepDirectory:
    """Return runs/NAME, or runs/NAME-2 if that holds other data. A stored `sweep.yaml` gets its own directory."""
    if target.name == "sweep.yaml" and (target.parent / SWEEP_MARKER_FILE).is_file():
        return SweepDirectory(target.parent)
    stem = target.resolve().stem
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(
        directory
        for directory in (SweepDirectory(DEFAULT_PARENT / name) for name in names)
        if not directory.path.exists()
        or (directory.marker_file.is_file() and directory.read_marker().made_from == data_location)
    )
