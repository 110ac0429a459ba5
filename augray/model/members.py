"""The trained models of an ensemble, described without loading them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from augray.common.views import VIEWS
from augray.config.preprocessing import Preprocessing
from augray.networks.backbones import Backbone
from augray.recipes import StoredRecipe, load_stored_recipe
from augray.storage.artifact_store import make_backbone_key
from augray.storage.manifest import CandidateRecord


@dataclass(frozen=True)
class EnsembleMember:
    """The field names are stored in `model.json`."""

    name: str
    recipe: StoredRecipe
    backbone: Backbone
    size: int
    preprocessing: Preprocessing
    views: str  # A key of `VIEWS`.
    share: float  # Its weight in the sum rule.
    weights: Path  # A safetensors file of `TrainingResult.weights`.

    @property
    def files(self) -> tuple[Path, ...]:
        """The last one holds the backbone."""
        return (self.weights,) if self.recipe.trains_backbone else (self.weights, self.backbone.file)

    def relocate_files(self, get_path: Callable[[Path], Path]) -> EnsembleMember:
        """Map each of `files` to a new path. A trained backbone's file becomes that of `weights`."""
        backbone = replace(self.backbone, file=get_path(self.files[-1]))
        return replace(self, weights=get_path(self.weights), backbone=backbone)


def build_member(
    candidate: CandidateRecord, trial_key: str, share: float = 1.0, *, fetch: bool = True
) -> EnsembleMember:
    """Describe a stored trial. Without `fetch`, the files of a remote store are named but not downloaded."""
    get_path = candidate.store.fetch_file if fetch else candidate.store.get_local_path
    backbone_file = get_path(make_backbone_key(candidate.backbone_digest))
    return EnsembleMember(
        candidate.name,
        load_stored_recipe(candidate.recipe),
        Backbone(candidate.backbone, candidate.backbone_digest, backbone_file),
        candidate.settings["size"],
        candidate.preprocessing,
        candidate.views,
        share,
        get_path(candidate.load_artifact(trial_key).metadata["weights"]),
    )


def group_by_network(members: Iterable[EnsembleMember]) -> list[list[EnsembleMember]]:
    """Group the members that can share one forward pass."""
    groups = defaultdict(list)
    for member in members:
        weights = member.weights if member.recipe.trains_backbone else member.backbone.digest
        groups[type(member.recipe), weights, member.backbone.name, member.size, member.preprocessing].append(member)
    return list(groups.values())


def collect_views(members: Iterable[EnsembleMember]) -> list[int]:
    return sorted({view for member in members for view in VIEWS[member.views]})
