"""The tracking URI of a sweep, the tags that identify its runs, and the record of what is already logged.

The file names and tag values in this module are persisted.
"""

import json
import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from augray.common.files import write_atomically
from augray.common.hashing import compute_digest
from augray.config.tracking import TrackingSpec

DATABASE_FILE = "mlflow.db"
ARTIFACT_DIRECTORY = "mlartifacts"
ID_FILE = ".mlflow-id"
SYNC_STATE_FILE = ".mlflow-receipt"

SWEEP_TAG = "augray.sweep"
KEY_TAG = "augray.key"
DIRECTORY_TAG = "augray.folder"
HOST_TAG = "augray.host"
EMBEDDED_SWEEP_ID = "own"  # The ID of a sweep in the database within its directory. It does not depend on the path.

MAX_NAME_LENGTH = 120  # Two names fit in the 250 characters that MLflow allows.
SQLITE_PREFIX = "sqlite:///"


class Destination:
    """The server or database that the sweep in `directory` is logged to.

    Attributes:
        database: The SQLite file, or None for a server.
        is_embedded: Whether `database` is the one within `directory`.
    """

    def __init__(self, spec: TrackingSpec, directory: Path) -> None:
        self.directory = directory.resolve()
        uri = spec.uri or os.environ.get("MLFLOW_TRACKING_URI") or format_sqlite_uri(self.directory / DATABASE_FILE)
        self.database = parse_sqlite_uri(uri)
        # An absolute path, since Tune changes the working directory.
        self.uri = format_sqlite_uri(self.database) if self.database else uri
        self.is_embedded = self.database == self.directory / DATABASE_FILE
        self.accepts_images = spec.upload_images or self.database is not None
        self.experiment_name = spec.experiment or "augray"
        self.explicit_model_name = spec.registered_model

    @property
    def artifact_location(self) -> str | None:
        """None for a server, which has its own. With a database, MLflow's default is the working directory."""
        root = self.database.parent if self.database else self.directory
        return None if self.uri.startswith(("http", "databricks")) else (root / ARTIFACT_DIRECTORY).as_uri()

    @property
    def is_missing_artifacts(self) -> bool:
        return self.is_embedded and not (self.directory / ARTIFACT_DIRECTORY).exists()

    @property
    def default_model_name(self) -> str:
        parts = [self.experiment_name] if self.is_embedded else [self.experiment_name, self.directory.name]
        return "-".join(map(sanitize_name, parts))

    def ensure_sweep_id(self) -> str:
        """Return the value of `SWEEP_TAG`, after creating `ID_FILE` if the experiment may hold other sweeps."""
        if self.is_embedded:
            return EMBEDDED_SWEEP_ID
        if not (self.directory / ID_FILE).exists():
            write_atomically(self.directory / ID_FILE, lambda path: path.write_text(uuid.uuid4().hex))
        return read_sweep_id(self.directory)

    def read_synced_keys(self, settings_digest: str) -> set[str]:
        """Return the keys of `write_synced_keys`, or none if the database or the settings have changed since.

        This spares a rerun with nothing to log the seconds that importing MLflow takes.
        """
        try:
            sync_state = json.loads((self.directory / SYNC_STATE_FILE).read_bytes())
            is_current = sync_state["state"] == self._compute_fingerprint(settings_digest)
            return set(sync_state["keys"]) if is_current else set()
        except OSError, ValueError:
            return set()

    def write_synced_keys(self, settings_digest: str, keys: Iterable[str]) -> None:
        """Record that `keys` are logged. Nothing is recorded for a server, whose changes cannot be detected."""
        if fingerprint := self._compute_fingerprint(settings_digest):
            sync_state = json.dumps({"state": fingerprint, "keys": sorted(keys)})
            write_atomically(self.directory / SYNC_STATE_FILE, lambda path: path.write_text(sync_state))

    def _compute_fingerprint(self, settings_digest: str) -> str | None:
        if self.database is None or self.is_missing_artifacts:
            return None
        with self.database.open("rb") as file:
            header = file.read(100)  # SQLite's header counts the transactions that changed the file.
        modified_ns = self.database.stat().st_mtime_ns
        return compute_digest(header.hex(), modified_ns, self.uri, self.experiment_name, settings_digest)


def read_sweep_id(directory: Path) -> str:
    """Hash the random `ID_FILE`, which differs between machines, with the path, which differs between copies."""
    return compute_digest((directory / ID_FILE).read_text(), str(directory))


def format_sqlite_uri(database: Path) -> str:
    return SQLITE_PREFIX + quote(str(database))


def parse_sqlite_uri(uri: str) -> Path | None:
    """Return the absolute path of the database, or None if `uri` has another scheme."""
    path = Path(unquote(uri.removeprefix(SQLITE_PREFIX).partition("?")[0]))
    return path.resolve() if uri.startswith(SQLITE_PREFIX) else None


def sanitize_name(name: str) -> str:
    """Return a name that is valid as an MLflow key, file name and model name, and within a quoted filter."""
    return re.sub(r"[^\w.-]+", "_", name).strip("._")[:MAX_NAME_LENGTH] or "_"
