from pathlib import Path

import pytest

from augray.config.ensembles import ShipRule
from augray.errors import InputError
from augray.planning.manifest_builder import build_manifest
from augray.planning.manifest_merging import merge_manifests
from augray.storage.manifest import Origin

FIRST, SECOND = Path("runs/first"), Path("runs/second")


@pytest.fixture
def make_manifest(make_plan, store):
    def make_manifest(methods="dwt", **settings):
        return build_manifest(make_plan(methods=methods, **settings), Origin(directory="sweep", store=store.location))

    return make_manifest


def get_baselines(manifest):
    return {candidate.name: candidate.baseline for candidate in manifest.candidates}


def test_identical_candidates_are_merged_with_the_most_replicates(make_manifest):
    manifests = {FIRST: make_manifest(), SECOND: make_manifest("dwt,dct", replicates=2)}
    for ordered_manifests in (manifests, dict(reversed(manifests.items()))):
        merged = merge_manifests(ordered_manifests)
        assert get_baselines(merged) == {"none": None, "dwt": "none", "dct": "none"}
        assert [(len(candidate.trial_keys), candidate.shippable) for candidate in merged.candidates] == [(2, True)] * 3


@pytest.mark.parametrize(
    ("second_path", "first_prefix", "second_prefix"), [(SECOND, "first", "second"), (Path("other/first"), "1", "2")]
)
def test_conflicting_names_are_prefixed_in_every_reference(make_manifest, second_path, first_prefix, second_prefix):
    settings = {"ensembles": {"pair": "none,dwt"}, "published": {"dwt": 90}}
    merged = merge_manifests({FIRST: make_manifest(**settings), second_path: make_manifest(size=48, **settings)})
    prefixes = (first_prefix, second_prefix)
    assert len(merged.candidates) == 4
    for prefix in prefixes:
        assert get_baselines(merged)[f"{prefix}/dwt"] == f"{prefix}/none"
        assert merged.ensembles[f"{prefix}/pair"] == [(f"{prefix}/none", 0), (f"{prefix}/dwt", 0)]
    assert merged.sweep.published == {f"{prefix}/dwt": 90 for prefix in prefixes}


def test_only_the_largest_train_fraction_is_shippable_and_inputs_are_unchanged(make_manifest):
    subsampled, complete = make_manifest(train_fraction=0.5), make_manifest()
    merged = merge_manifests({FIRST: subsampled, SECOND: complete})
    assert [candidate.name for candidate in merged.candidates if candidate.shippable] == ["second/none", "second/dwt"]
    assert merged.refit_train_indices == complete.refit_train_indices != subsampled.refit_train_indices
    assert all(candidate.shippable for candidate in subsampled.candidates)


def test_metric_is_inherited_and_ship_rule_only_from_a_single_sweep(make_manifest):
    first = make_manifest(metric="log_loss", ship={"rule": "best"})
    merged = merge_manifests({FIRST: first, SECOND: make_manifest()})
    assert (merged.sweep.metric, merged.sweep.ship) == ("log_loss", ShipRule())
    assert merged.sweep.to_json()["fused"] == [str(FIRST), str(SECOND)]
    assert merge_manifests({FIRST: first}).sweep.ship.rule == "best"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"seed": 1}, "different folds"), ({"folds": 2}, "different folds"), ({"leave_out": ["9"]}, "different images")],
)
def test_sweeps_with_different_images_or_splits_are_rejected(make_manifest, settings, message):
    with pytest.raises(InputError, match=f"{FIRST} and {SECOND} .*{message}"):
        merge_manifests({FIRST: make_manifest(), SECOND: make_manifest(**settings)})


def test_empty_input_is_rejected():
    with pytest.raises(InputError, match="nothing to fuse"):
        merge_manifests({})
