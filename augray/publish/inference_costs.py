"""The time and size of any ensemble of a sweep's candidates, for the report's curve of cost against accuracy."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from augray.common.hashing import make_key
from augray.common.timing import measure_seconds
from augray.model.members import build_member, collect_views, group_by_network
from augray.networks.backbones import Backbone
from augray.recipes import Recipe, load_stored_recipe
from augray.storage.artifact_store import Artifact, ArtifactStore, make_backbone_key
from augray.storage.manifest import CandidateRecord, SweepManifest
from augray.storage.tasks import Task

CostEstimator = Callable[[Sequence[str]], tuple[float, int]]  # From candidate names to seconds per image, and bytes.


def build_timing_tasks(manifest: SweepManifest) -> list[Task]:
    """Return one task for each distinct network that could ship."""
    candidates = {_describe_network(candidate): candidate for candidate in manifest.candidates if candidate.shippable}
    return [
        Task(
            make_key("timings", name),
            partial(_time_network, name, candidate, load_stored_recipe(candidate.recipe)),
            1,
            f"timing {candidate.backbone}",
        )
        for name, candidate in candidates.items()
    ]


def create_cost_estimator(manifest: SweepManifest, store: ArtifactStore) -> CostEstimator | None:
    """Return None if a timing is missing from `store`."""
    keys = [task.key for task in build_timing_tasks(manifest)]
    if store.find_missing(keys):
        return None
    seconds_by_network = {name: seconds for key in keys for name, seconds in store.get(key).metadata.items()}
    candidates = {candidate.name: candidate for candidate in manifest.candidates}
    get_member = cache(lambda name: build_member(candidates[name], candidates[name].trial_keys[0][0]))

    def estimate_cost(names: Sequence[str]) -> tuple[float, int]:
        members = [get_member(name) for name in names]
        view_seconds = {name: seconds_by_network[_describe_network(candidates[name])] for name in names}
        seconds = sum(
            len(collect_views(group)) * max(view_seconds[member.name] for member in group)
            for group in group_by_network(members)
        )
        return seconds, sum(file.stat().st_size for file in {file for member in members for file in member.files})

    return estimate_cost


def _describe_network(candidate: CandidateRecord) -> str:
    layers = load_stored_recipe(candidate.recipe).describe_layers()
    return f"{candidate.backbone} at {candidate.settings['size']} px, {layers}"


def _time_network(name: str, candidate: CandidateRecord, recipe: Recipe, store: ArtifactStore) -> Artifact:
    """Measure the seconds for one view of one image, unless the candidate's own sweep has them."""
    if candidate.store.has(key := make_key("timings", name)):
        return candidate.store.get(key)
    from augray.networks.inference import Runtime, run_in_batches  # It imports PyTorch.

    backbone_file = candidate.store.fetch_file(make_backbone_key(candidate.backbone_digest))
    backbone = Backbone(candidate.backbone, candidate.backbone_digest, backbone_file)
    runtime, source_size, size = Runtime.detect(exact=True), candidate.preprocessing.size, candidate.settings["size"]
    network = recipe.build_untrained(backbone, source_size, size, runtime)
    shape = (runtime.get_batch_size(size), source_size, source_size, candidate.preprocessing.channels)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    seconds = measure_seconds(lambda: run_in_batches(network, images, size, runtime), 3)
    return Artifact(metadata={name: seconds / len(images)})
