"""Merging of planned sweeps. `tests/test_pipeline.py` fuses finished ones."""

import pytest

from augray.config.resources import Node
from augray.config.sweep_file import read_sweep
from augray.executors.threads import ThreadExecutor
from augray.pipeline import ingest_and_plan
from augray.planning.manifest_builder import build_manifest
from augray.planning.manifest_merging import merge_manifests
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import Origin
from tests.sweeps import QUICK_SETTINGS, load_digit_images, write_image_directory


@pytest.mark.parametrize("order", [("none", "mirror", "flips"), ("flips", "mirror", "none")])
def test_sweeps_that_differ_in_their_views_keep_all_their_candidates(tmp_path, order):
    image_directory = write_image_directory(tmp_path / "images", *load_digit_images())
    store, manifests = ArtifactStore(tmp_path / "store"), {}
    for views in order:
        sweep = read_sweep(image_directory, QUICK_SETTINGS | {"methods": "dwt", "folds": 2, "views": views})
        plan = ingest_and_plan(sweep, ThreadExecutor(store), [Node(cpus=1)])
        origin = Origin(directory=str(tmp_path / views), store=store.location)
        manifests[tmp_path / views] = build_manifest(plan, origin)
    shippable_names = {candidate.name for candidate in merge_manifests(manifests).candidates if candidate.shippable}
    assert {"dwt", "mirror/dwt:views", "flips/dwt:views"} <= shippable_names
