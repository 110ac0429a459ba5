"""The schema of `ledger.json`: a sweep's images, its splits, and the keys of each candidate's trials.

Fusing and publishing read only this and the store, so they need neither the images nor the code of the methods.
Aliases are the stored field names.
"""

from functools import cache
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, Field, ValidationError, field_serializer
from pydantic_core import to_json

from augray.common.arrays import Floats
from augray.common.hashing import make_key
from augray.config.ensembles import ModelId, ShipRule
from augray.config.preprocessing import Preprocessing
from augray.config.resources import Resources
from augray.config.search import SearchRecord
from augray.config.sweep_file import STORED_IMAGES_DIRECTORY
from augray.config.tracking import TrackingSpec
from augray.config.training import RecipeOptions
from augray.errors import IncompleteError, InputError
from augray.storage.artifact_store import Artifact, ArtifactStore
from augray.storage.dataset_report import DatasetReport
from augray.storage.sweep_directory import SweepDirectory

_open_store = cache(ArtifactStore)


def make_probabilities_key(trial_key: str, views: str) -> str:
    return trial_key if views == "none" else make_key("views", trial_key, views)


class Record(BaseModel, validate_by_name=True, serialize_by_alias=True):
    pass


class Origin(Record, frozen=True):
    """The sweep that trained a candidate. In the file, "" stands for the manifest's own directory or store."""

    directory: str = Field(alias="folder")
    store: str


class CandidateSettings(TypedDict):
    """Columns of results.csv, and parameters in MLflow."""

    method: str
    recipe: str
    model: str
    size: int
    augment_size: int
    train_fraction: float
    copies: int
    views: str


class CandidateRecord(Record):
    name: str
    baseline: str | None
    settings: CandidateSettings
    parameters: dict[str, Any]  # Of the method.
    recipe: RecipeOptions
    backbone: str
    backbone_digest: str
    preprocessing: Preprocessing
    views: str
    shippable: bool
    origin: Origin
    trial_keys: list[list[str]] = Field(alias="trials")  # By replicate and split.
    refit_key: str = Field(alias="final")  # The trial that is trained only if the candidate ships.
    samples_key: str = Field(alias="samples")  # Example outputs of the method.

    @property
    def store(self) -> ArtifactStore:
        return _open_store(self.origin.store)

    def load_artifact(self, key: str) -> Artifact:
        if not self.store.has(key):
            raise IncompleteError(
                f'a trial of "{self.name}" is missing from {self.origin.store}, and an ensemble is never fused without '
                f"a member. Run `augray run {SweepDirectory(self.origin.directory).sweep_file}` to train it."
            )
        return self.store.get(key)

    def load_probabilities(self, trial_key: str) -> Floats:
        """Return (images, classes), for the trial's validation images and then its test images."""
        return self.load_artifact(make_probabilities_key(trial_key, self.views)).arrays["probabilities"]


class SplitRecord(Record):
    repeat: int
    fold: str
    validation_indices: list[int] = Field(alias="choose")
    test_indices: list[int] = Field(alias="score")


class DatasetRecord(Record):
    """Each list but `classes` has one item per image."""

    classes: list[str]
    root: str
    paths: list[str]
    labels: list[int]
    groups: list[str]
    split_group_ids: list[int] = Field(alias="units")
    digests: list[str]
    assignment: list[str]


class SweepSettings(Record, extra="allow"):
    """The keys of the sweep file that analysis and publishing use. The others are kept, to be displayed."""

    format: int | None = None  # None for fused sweeps.
    metric: str
    positive: str | None = None
    ship: ShipRule
    validation_folds: int | None = None
    search: SearchRecord | None = None
    published: dict[str, float]
    mlflow: TrackingSpec
    resources: Resources

    def to_json(self) -> dict[str, Any]:
        declared = self.model_dump(mode="json", include=set(SweepSettings.model_fields), exclude_none=True)
        return (self.model_extra or {}) | declared


class SweepManifest(Record):
    format: Literal[1] = 1
    sweep: SweepSettings
    notes: list[str]
    dataset_report: DatasetReport = Field(alias="audit")
    dataset: DatasetRecord = Field(alias="images")
    splits: list[SplitRecord]
    refit_split: SplitRecord = Field(alias="final")
    refit_train_indices: list[int] = Field(alias="trained_on")
    candidates: list[CandidateRecord] = Field(alias="entrants")
    ensembles: dict[str, list[ModelId]]  # Those that the user named.

    @field_serializer("sweep")
    def _serialize_sweep(self, sweep: SweepSettings) -> dict[str, Any]:
        return sweep.to_json()

    def get_candidate(self, name: str) -> CandidateRecord:
        return next(candidate for candidate in self.candidates if candidate.name == name)

    def serialize_for(self, directory: SweepDirectory) -> bytes:
        """Return the JSON of the file in `directory`, which stays valid if the directory is moved."""
        own_locations = {str(directory.path): "", str(directory.store_directory): ""}
        fields = self.model_dump()
        for candidate in fields["entrants"]:
            candidate["origin"] = {name: own_locations.get(path, path) for name, path in candidate["origin"].items()}
        return to_json(fields)

    @classmethod
    def load(cls, directory: SweepDirectory) -> SweepManifest:
        directory.read_marker()
        try:
            manifest = cls.model_validate_json(directory.manifest_file.read_bytes())
        except FileNotFoundError:
            raise InputError(f"the sweep in {directory.path} has not finished. Run its command again.") from None
        except ValidationError:
            raise InputError(
                f"{directory.manifest_file} is damaged. Run `augray run {directory.sweep_file}` to rebuild it."
            ) from None
        stored_images = directory.path / STORED_IMAGES_DIRECTORY / manifest.dataset.root.rpartition("/")[2]
        if stored_images.is_dir():  # Images from memory move with the directory.
            manifest.dataset.root = str(stored_images)
        for candidate in manifest.candidates:
            candidate.origin = Origin(
                directory=candidate.origin.directory or str(directory.path),
                store=candidate.origin.store or str(directory.store_directory),
            )
        return manifest
