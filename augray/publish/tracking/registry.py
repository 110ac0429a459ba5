"""Register the shipped model under a name that no unrelated sweep uses."""

import itertools
import socket
from collections.abc import Sequence

from mlflow import MlflowClient, MlflowException
from mlflow.entities import LoggedModel

from augray.common.hashing import compute_digest
from augray.publish.tracking.destination import ID_FILE, Destination

OWNER_TAG = "augray.owner"


def register_model(client: MlflowClient, model: LoggedModel, destination: Destination, classes: Sequence[str]) -> str:
    """Add a version unless the latest one from the same run is already `model`, and return the registered name."""
    if destination.explicit_model_name or destination.is_embedded:
        name = destination.explicit_model_name or destination.default_model_name
        _create_if_missing(client, name, {})
    else:
        name = _reserve_name(client, model, destination, classes)
    run_versions = client.search_model_versions(f"run_id = '{model.source_run_id}'")
    versions = [version for version in run_versions if version.name == name]
    if not versions or max(versions, key=lambda version: int(version.version)).source != model.artifact_location:
        client.create_model_version(name, model.artifact_location, model.source_run_id, model_id=model.model_id)
    return name


def _reserve_name(client: MlflowClient, model: LoggedModel, destination: Destination, classes: Sequence[str]) -> str:
    """Return the first of NAME, NAME-2, ... that is new or belongs to this sweep.

    A sweep is recognized by its classes with its random ID, which survives a move, or with its location.
    """
    location = compute_digest(socket.gethostname(), str(destination.directory), classes)
    owner_ids = [compute_digest((destination.directory / ID_FILE).read_text(), classes), location]
    tags, base_name = {OWNER_TAG: " ".join(owner_ids)}, destination.default_model_name
    names = itertools.chain([base_name], (f"{base_name}-{number}" for number in itertools.count(2)))
    while not _create_if_missing(client, name := next(names), tags):
        if owner_tag := client.get_registered_model(name).tags.get(OWNER_TAG):
            is_owner = not set(owner_ids).isdisjoint(owner_tag.split())
        else:  # Release 0.2 set no owner.
            run_ids = {version.run_id for version in client.search_model_versions(f"name = '{name}'")}
            is_owner = run_ids == {model.source_run_id}
        if is_owner:
            client.set_registered_model_tag(name, OWNER_TAG, tags[OWNER_TAG])
            break
    return name


def _create_if_missing(client: MlflowClient, name: str, tags: dict[str, str]) -> bool:
    """Return whether the registered model is new. The server decides, so two sweeps cannot both create it."""
    try:
        client.create_registered_model(name, tags)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return False
    return True
