"""Searches with simulated speeds and predictions, so that no trial runs."""

import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augray.analysis import CandidatePredictions, EvaluationData, HeldOut
from augray.config.resources import Node
from augray.config.sweep_file import read_sweep, serialize_sweep, validate_sweep
from augray.errors import InputError
from augray.executors.threads import ThreadExecutor
from augray.methods import describe
from augray.networks.backbones import DEFAULT_MODEL, Backbone
from augray.pipeline import ingest_sweep
from augray.planning.manifest_builder import build_manifest
from augray.planning.plan import build_plan
from augray.planning.search.rounds import Search
from augray.planning.search.space import SECOND_MODEL, THIRD_MODEL
from augray.publish.sweep_analysis import list_forward_passes
from augray.recipes.base import TrialSpeed
from augray.storage.artifact_store import ArtifactStore
from augray.storage.manifest import Origin
from tests.sweeps import load_digit_images, write_image_directory

NODES = [Node(cpus=2)]


def measure_speeds(plan, configs):
    probe, fine_tune = TrialSpeed(per_work=0.1, per_input={True: 0.1, False: 0.05}), TrialSpeed(per_work=0.2)
    return [fine_tune if config.recipe.trains_backbone else probe for config in configs]


def simulate_predictions(plan, get_margin):
    """Each row's logit of the true class is higher than the others by `get_margin(record)`, plus noise."""
    manifest = build_manifest(plan, Origin(directory="", store=""))
    indices = np.concatenate([split.test_indices for split in manifest.splits])
    folds = np.concatenate([[split.fold] * len(split.test_indices) for split in manifest.splits])
    dataset, targets = plan.dataset, np.eye(3)[plan.dataset.labels[indices]]
    noise = np.random.default_rng(0).normal(size=targets.shape)
    candidates = []
    for record in manifest.candidates:
        odds = np.exp(noise + get_margin(record) * targets)
        probabilities = np.stack([odds / odds.sum(axis=1, keepdims=True)] * len(record.trial_keys))
        passes = list_forward_passes(record)
        candidates.append(
            CandidatePredictions(record.name, record.baseline, record.shippable, probabilities, passes=passes)
        )
    held_out = HeldOut(indices, np.zeros(len(indices), int), folds)
    fields = (dataset.classes, dataset.paths, dataset.labels, dataset.groups, dataset.split_group_ids)
    return EvaluationData(*fields, held_out, None, tuple(candidates))


@pytest.fixture(scope="module")
def run_search(tmp_path_factory, tiny_backbone):
    directory = tmp_path_factory.mktemp("search")
    images, labels = load_digit_images(per_class=60)
    write_image_directory(directory / "images" / "train", images[::2], labels[::2])
    write_image_directory(directory / "images" / "test", images[1::2], labels[1::2])

    def get_any_backbone(model, weights, missing=()):
        if model in missing:
            raise InputError("no network")
        return Backbone(model, model, tiny_backbone.file)

    sweep = read_sweep(directory / "images", {"near_copies": False})
    dataset = ingest_sweep(sweep, ThreadExecutor(ArtifactStore(directory / "store")), NODES, get_any_backbone)

    def run_search(get_margin=lambda record: 2, missing=(), **options):
        get_backbone = partial(get_any_backbone, missing=missing)
        search = Search(read_sweep(directory / "images", options), dataset, NODES, get_backbone, measure_speeds)
        for _ in search.plan_rounds():
            search.record_results(simulate_predictions(search.build_plan(), get_margin))
        return search

    run_search.get_backbone = get_any_backbone
    return run_search


def favour_dwt_and_size(record):
    method = record.settings["method"]
    return 1 + ("dwt" in method) - ("contour" in method) + record.settings["size"] / 200 + (record.views != "none") / 2


@pytest.fixture(scope="module")
def long_search(run_search):
    return run_search(favour_dwt_and_size, time_budget="3h")


def list_values(search, key):
    return {candidate.get_settings(candidate.views)[key] for candidate in search.build_plan().candidates}


def test_long_search_screens_every_method_and_continues_with_the_winner(long_search):
    rounds = long_search.build_plan().sweep.search.rounds
    assert set(rounds["screening"]) == {
        item.name for item in describe()[1:] if item.is_default and not item.needs_colour
    }
    assert "convnext_tiny-112/dwt" in rounds["refining"]
    assert "convnext_tiny-224/dwt-dihedral" in rounds["combining"]
    assert not [name for name in rounds["refining"] + rounds["combining"] if "contour" in name]
    assert list_values(long_search, "model") == {DEFAULT_MODEL, SECOND_MODEL, THIRD_MODEL}
    assert list_values(long_search, "recipe") == {"probe", "fast"}


def test_screening_measures_the_variance_between_seeds(long_search):
    plan = long_search.build_plan()
    screened = [candidate for candidate in plan.candidates if candidate.name in plan.sweep.search.rounds["screening"]]
    assert sum(candidate.replicates > 1 for candidate in screened) == 6
    assert {len(candidate.method.operations) for candidate in screened} == {1}


def test_recorded_sweep_gives_the_same_trials_on_other_hardware(long_search, run_search):
    plan = long_search.build_plan()
    sweep = validate_sweep(serialize_sweep(plan.sweep))
    repeated = build_plan(sweep, plan.dataset, [Node(cpus=64, gpus=4, gpu_memory=1e10)], run_search.get_backbone)
    assert not sweep.is_search
    assert [(trial.name, trial.output_key) for trial in (*repeated.comparison_trials, *repeated.refit_trials)] == [
        (trial.name, trial.output_key) for trial in (*plan.comparison_trials, *plan.refit_trials)
    ]
    assert repeated.sweep.ship == plan.sweep.ship


def test_choices_use_every_training_image_and_no_test_image(long_search):
    plan = long_search.build_plan()
    is_test = np.equal(plan.dataset.roles, "test")
    for trial in plan.comparison_trials:
        assert not is_test[[*trial.split.train_indices, *trial.held_out_indices]].any()
    assert plan.splits.refit.train_indices.tolist() == np.flatnonzero(~is_test).tolist()


@settings(max_examples=8)
@given(seconds=st.integers(90, 900))
def test_estimated_time_stays_within_the_budget(run_search, seconds):
    search = run_search(favour_dwt_and_size, time_budget=f"{seconds}s")
    assert 0.5 * seconds < search.estimate_seconds() <= seconds
    assert "none" in [candidate.name for candidate in search.build_plan().candidates]


def test_too_short_budget_names_one_that_suffices(run_search):
    with pytest.raises(InputError, match="time_budget: 5s is too short") as error:
        run_search(time_budget="5s")
    least = re.search(r"The least is (\w+)\.", str(error.value))[1]
    assert len(run_search(time_budget=least).build_plan().candidates) >= 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "a.x"}, {"model": {"a.x"}}),
        ({"model": "a.x,a.y", "size": [48, 32]}, {"model": {"a.x", "a.y"}, "size": {32, 48}}),
        (
            {"size": 40, "recipe": "probe", "augment_size": 16},
            {"size": {40}, "recipe": {"probe"}, "augment_size": {16}},
        ),
        ({"views": "none"}, {"views": {"none"}}),
        ({"steps": 5, "size": 32}, {"recipe": {"fast"}}),
    ],
)
def test_search_keeps_to_fixed_values(run_search, options, expected):
    search = run_search(favour_dwt_and_size, time_budget="10m", **options)
    assert {key: list_values(search, key) for key in expected} == expected


def test_default_backbone_that_cannot_be_downloaded_is_left_out(run_search):
    search = run_search(missing=[SECOND_MODEL], time_budget="3m")
    assert SECOND_MODEL not in list_values(search, "model")
    assert f"The search leaves out {SECOND_MODEL}: no network" in search.build_plan().data_notes
