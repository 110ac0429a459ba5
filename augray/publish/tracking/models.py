"""Write MLflow models, without a second copy of their weights on the same disk."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from packaging.requirements import Requirement
from packaging.version import Version

from augray.model.serialization import CARD_FILE, MANIFEST_FILE, read_manifest

CONTENT_DIRECTORY = "artifacts/model"  # Where `pyfunc_model.py` finds the ensemble, or the reference to a trial.


@contextmanager
def stage_model(client: MlflowClient, model: LoggedModel, classes: Sequence[str]) -> Iterator[Path]:
    """Yield the root directory of `model` for the caller to fill, then describe, upload and finalize the model."""
    template, template_files = _build_template()
    # A local artifact location is written directly, since an upload would replace hard links with copies.
    location = Path(unquote(model.artifact_location.removeprefix("file://")))
    assert model.source_run_id
    client.log_outputs(model.source_run_id, [LoggedModelOutput(model.model_id, step=0)])
    with tempfile.TemporaryDirectory() as staging_directory:
        root = location if location.is_absolute() else Path(staging_directory)
        (root / CONTENT_DIRECTORY).mkdir(parents=True)
        for name, content in template_files.items():
            (root / name).write_bytes(content)
        yield root
        scores = [ColSpec("double", name) for name in ["confidence", *(f"p:{name}" for name in classes)]]
        description = deepcopy(template)
        description.model_id = description.model_uuid = model.model_id
        description.run_id = model.source_run_id
        description.signature = ModelSignature(
            Schema([ColSpec("binary", "image")]), Schema([ColSpec("string", "label"), *scores])
        )
        description.flavors["python_function"]["code"] = "code" if (root / "code").exists() else None
        description.save(root / "MLmodel")
        if root != location:
            client.log_model_artifacts(model.model_id, staging_directory)
    client.finalize_logged_model(model.model_id, "READY")


def bundle_ensemble(model_directory: Path, root: Path) -> None:
    """Add the ensemble and augray's code to `root`. Files that the user added to `model_directory` are excluded."""
    for name in [MANIFEST_FILE, CARD_FILE, *read_manifest(model_directory).files]:
        target = root / CONTENT_DIRECTORY / name
        target.parent.mkdir(exist_ok=True)
        try:
            target.hardlink_to(model_directory / name)
        except OSError:  # Another file system, or one without hard links.
            shutil.copyfile(model_directory / name, target)
    shutil.copytree(Path(__file__).parents[2], root / "code/augray", ignore=shutil.ignore_patterns("__pycache__"))


@cache  # `save_model` takes longer than the rest of a trial's logging.
def _build_template() -> tuple[Model, Mapping[str, bytes]]:
    # augray itself is not a requirement: on a package index that name may belong to another project.
    requirements = map(Requirement, metadata.requires("augray") or [])
    names = [package.name for package in requirements if package.marker is None and package.name != "ray"]
    with tempfile.TemporaryDirectory() as directory:
        empty_directory, root = Path(directory, "model"), Path(directory, "saved")
        empty_directory.mkdir()
        mlflow.pyfunc.save_model(
            root,
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"model": str(empty_directory)},
            signature=False,
            pip_requirements=[f"{name}=={Version(metadata.version(name)).public}" for name in names],
        )
        description = Model.load(root)
        description.model_size_bytes = None
        return description, {file.name: file.read_bytes() for file in root.iterdir() if file.is_file()}
