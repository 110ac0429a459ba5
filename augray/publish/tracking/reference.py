"""A trial's model as a reference to its weights in the artifact store.

The scripts of stored MLflow models import `REFERENCE_FILE` and `read_reference` from this module.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from augray.config.tracking import redact_credentials
from augray.errors import InputError
from augray.model import EnsembleMember
from augray.storage.artifact_store import ARTIFACT_SUFFIX, ArtifactStore

REFERENCE_FILE = "member.json"

_MEMBER_ADAPTER = TypeAdapter(EnsembleMember)


def write_reference(directory: Path, member: EnsembleMember, classes: Sequence[str], store: ArtifactStore) -> None:
    # The relative path stays valid if the sweep directory is moved, and the absolute one if the model is downloaded.
    stores = [os.path.relpath(store.root, directory), store.root] if store.is_local else [store.location]
    reference = {
        "classes": list(classes),
        "stores": [redact_credentials(location) for location in stores],
        "member": _MEMBER_ADAPTER.dump_python(member, mode="json", exclude_none=True),
    }
    (directory / REFERENCE_FILE).write_text(json.dumps(reference, indent=2))


def read_reference(directory: Path) -> tuple[list[str], EnsembleMember]:
    """Return the classes, and the member with local paths to its files."""
    reference = json.loads((directory / REFERENCE_FILE).read_bytes())
    member = _MEMBER_ADAPTER.validate_python(reference["member"])
    stores = [
        ArtifactStore(location if "://" in location else directory / location) for location in reference["stores"]
    ]
    weights = _resolve_file(member.weights, stores)
    if not weights.exists():
        raise InputError(
            f"the weights of this trial are not in {stores[-1].location}. Load it on a machine that has that store, "
            "or run its sweep again if the store was deleted."
        )
    backbone = replace(member.backbone, file=_resolve_file(member.backbone.file, stores))
    return reference["classes"], replace(member, weights=weights, backbone=backbone, share=1.0)


def _resolve_file(file: Path, stores: Sequence[ArtifactStore]) -> Path:
    key = f"{file.parent.name}/{file.name.removesuffix(ARTIFACT_SUFFIX)}"
    return next((store.fetch_file(key) for store in stores if store.has(key)), file)
