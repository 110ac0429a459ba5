"""Find the sweep directory that an MLflow run was logged from."""

import os
import re
from pathlib import Path

from augray.config.tracking import redact_credentials
from augray.errors import InputError
from augray.publish.tracking.destination import (
    DATABASE_FILE,
    DIRECTORY_TAG,
    EMBEDDED_SWEEP_ID,
    HOST_TAG,
    ID_FILE,
    SWEEP_TAG,
    parse_sqlite_uri,
    read_sweep_id,
)
from augray.publish.tracking.mlflow_settings import format_root_cause, import_mlflow, override_mlflow_environment

RUN_PATTERN = r"(?:runs:/|(?P<server>https?://[^#]+?)/?#/experiments/\w+/runs/)?(?P<id>[0-9a-f]{32})(?:[/?].*)?"


def find_sweep_directory(run: str) -> Path:
    """Return the directory of a sweep, or raise `InputError` if it is not on this machine.

    Args:
        run: Any run of the sweep, as `runs:/<run id>` under MLFLOW_TRACKING_URI or as the URL of its page.
    """
    redacted_run = redact_credentials(run)
    match = re.fullmatch(RUN_PATTERN, run)
    if not match:
        raise InputError(f'"{redacted_run}" is not an MLflow run. Give runs:/<run id>, or the URL of the run\'s page.')
    uri = match["server"] or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        raise InputError(f"{redacted_run}: MLFLOW_TRACKING_URI is not set. Set it, or give the sweep directory.")
    database = parse_sqlite_uri(uri)
    if database and not database.is_file():
        raise InputError(f"MLFLOW_TRACKING_URI names {database}, which does not exist. Correct it.")

    with override_mlflow_environment(), import_mlflow() as mlflow:
        try:
            client = mlflow.MlflowClient(uri)
            tags = (client.get_parent_run(match["id"]) or client.get_run(match["id"])).data.tags
        except mlflow.MlflowException as error:
            raise InputError(
                f"run {match['id']} could not be read from {redact_credentials(uri)} ({format_root_cause(error)}). "
                "Check the run ID and MLFLOW_TRACKING_URI."
            ) from None

    if DIRECTORY_TAG not in tags:
        raise InputError(f"{redacted_run} was not logged by augray. Give a run of a sweep.")
    directory = Path(tags[DIRECTORY_TAG])
    if tags[SWEEP_TAG] == EMBEDDED_SWEEP_ID:
        directory = database.parent if database else directory
        is_local = (directory / DATABASE_FILE).exists()
    else:
        is_local = (directory / ID_FILE).exists() and read_sweep_id(directory) == tags[SWEEP_TAG]
    if not is_local:
        raise InputError(
            f"{redacted_run} was logged from {directory} on {tags[HOST_TAG]}, and that sweep is not at that path on "
            "this machine. Copy the sweep directory here if necessary, and give its path instead of the run."
        )
    return directory
