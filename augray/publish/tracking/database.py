"""Create and relocate the SQLite database of a sweep, and choose the page that `augray ui` opens."""

import json
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import ViewType

from augray.common.files import write_atomically
from augray.publish.tracking.destination import (
    ARTIFACT_DIRECTORY,
    DATABASE_FILE,
    DIRECTORY_TAG,
    EMBEDDED_SWEEP_ID,
    SWEEP_TAG,
    format_sqlite_uri,
)

TABLE_LAYOUT_NAME = "augray"
TABLE_LAYOUT_TAG = f"mlflow.sharedViewState.{TABLE_LAYOUT_NAME}"


def create_database(database: Path) -> None:
    """Create an empty database atomically, since MLflow cannot open one whose schema migration was interrupted."""
    with tempfile.TemporaryDirectory() as staging_directory:
        staged_database = Path(staging_directory, DATABASE_FILE)
        MlflowClient(format_sqlite_uri(staged_database)).search_experiments()
        write_atomically(database, lambda path: shutil.copyfile(staged_database, path))


def relocate_database(client: MlflowClient, directory: Path) -> None:
    """Update the absolute paths in the database of a sweep that was moved or copied to `directory`.

    MLflow has no API to change artifact URIs. They are replaced as text in a dump of the database, which needs no
    knowledge of its schema and keeps run IDs, model versions and the user's annotations.
    """
    current_uri = (directory / ARTIFACT_DIRECTORY).as_uri()
    experiments = client.search_experiments(ViewType.ALL)
    locations = {experiment.artifact_location for experiment in experiments}
    stale_uris = [uri for uri in locations - {current_uri} if re.fullmatch(f"file://.*/{ARTIFACT_DIRECTORY}", uri)]
    if not stale_uris:
        return
    experiment_ids = [experiment.experiment_id for experiment in experiments]
    for parent in client.search_runs(
        experiment_ids, f"params.kind = 'sweep' and tags.`{SWEEP_TAG}` = '{EMBEDDED_SWEEP_ID}'"
    ):
        client.set_tag(parent.info.run_id, DIRECTORY_TAG, str(directory))
    stale_prefix = re.compile(f"(?<=')(?:{'|'.join(map(re.escape, stale_uris))})(?=['/])")
    with (
        closing(sqlite3.connect(directory / DATABASE_FILE, timeout=20)) as database,
        closing(sqlite3.connect("", autocommit=True)) as rewritten,  # The empty name is a temporary file.
    ):
        for statement in database.iterdump():
            rewritten.execute(stale_prefix.sub(current_uri, statement))
        rewritten.backup(database)


def format_table_layout(parent_id: str, metric: str, *, ascending: bool) -> str:
    """Return the value of `TABLE_LAYOUT_TAG` that lists the methods and ensembles, sorted by `metric`.

    Without it, the UI shows one collapsed parent run and no metrics.
    """
    params, metrics = ["kind", "verdict", "fold"], [metric, "gain", "gain_low", "gain_high"]
    layout = {
        "searchFilter": "params.kind != 'trial'",
        "orderByKey": f"metrics.`{metric}`",
        "orderByAsc": ascending,
        "selectedColumns": [*(f"params.`{name}`" for name in params), *(f"metrics.`{name}`" for name in metrics)],
        "runsExpanded": {parent_id: True},
    }
    return json.dumps(layout)


def find_start_page(client: MlflowClient) -> str:
    """Return the URL path of the newest experiment's runs, with the table layout if its sweep has finished."""
    experiment = max(
        client.search_experiments(ViewType.ALL),
        key=lambda experiment: (experiment.lifecycle_stage == "active", int(experiment.experiment_id)),
    )
    page = f"/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
    return f"{page}&viewStateShareKey={TABLE_LAYOUT_NAME}" if TABLE_LAYOUT_TAG in experiment.tags else page
