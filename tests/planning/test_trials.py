import shutil

import numpy as np
import pytest
from PIL import Image

from augray.errors import InputError
from augray.executors.scheduler import find_missing_work, invalidate_incomplete_trials
from augray.storage.sweep_directory import SweepDirectory
from augray.storage.task_graph import Stage

FAST_SETTINGS = {"recipe": "fast", "steps": 3}
USER_METHOD_SOURCE = "import augray\n\n@augray.method\ndef brighten_image(image):\n    return image // 2 + {}\n"


def get_trial_keys(plan, name="dwt"):
    return {trial.key for trial in plan.comparison_trials if trial.candidate.name == name}


def invert_image(path):
    Image.fromarray(255 - np.asarray(Image.open(path))).save(path)


@pytest.mark.parametrize(
    "overrides",
    [
        {"seed": 1},
        {"folds": 2},
        {"size": 48},
        {"augment_size": 12},
        {"steps": 4},
        {"balanced": True},
        {"recipe": "paper"},
        {"recipe": {"name": "fast", "learning_rate": 0.01}},
        {"train_fraction": 0.5},
        {"test_fraction": 0.25},
        {"fit": "pad"},
        {"leave_out": ["9"]},
        {"methods": [{"dwt": {"drop": 0.4}}]},
    ],
    ids=str,
)
def test_setting_that_affects_results_changes_every_key(make_plan, overrides):
    settings = FAST_SETTINGS | {"methods": "dwt"}
    assert get_trial_keys(make_plan(**settings)).isdisjoint(get_trial_keys(make_plan(**settings | overrides)))


@pytest.mark.parametrize(
    "overrides",
    [{"methods": "app3,dwt"}, {"metric": "log_loss"}, {"views": "flips"}, {"resources": {"cpus_per_trial": 2}}],
    ids=str,
)
def test_other_settings_change_no_key(make_plan, overrides):
    assert get_trial_keys(make_plan(methods="dwt")) == get_trial_keys(make_plan(**{"methods": "dwt"} | overrides))


def test_method_aliases_have_the_same_keys(make_plan):
    plan = make_plan(methods="dwt,app10")
    assert get_trial_keys(plan, "dwt") == get_trial_keys(plan, "app10")


def test_changing_one_image_changes_every_key(make_plan, image_directory):
    before = get_trial_keys(make_plan(methods="dwt"))
    invert_image(min(image_directory.glob("*/*.png")))
    assert before.isdisjoint(get_trial_keys(make_plan(methods="dwt")))


def test_editing_a_user_file_changes_only_the_keys_of_its_methods(make_plan, tmp_path):
    plans = []
    for offset in (10, 20):
        (tmp_path / "user_methods.py").write_text(USER_METHOD_SOURCE.format(offset))
        plans.append(make_plan(methods="dwt,brighten_image", code=tmp_path / "user_methods.py"))
    assert get_trial_keys(plans[0], "dwt") == get_trial_keys(plans[1], "dwt")
    assert get_trial_keys(plans[0], "brighten_image").isdisjoint(get_trial_keys(plans[1], "brighten_image"))


@pytest.mark.parametrize("recipe", [{}, FAST_SETTINGS], ids=["probe", "fast"])
@pytest.mark.parametrize("method", ["dwt", "pca", "contour_mix"])
def test_weights_are_independent_of_held_out_images(make_plan, run_trial, image_directory, recipe, method):
    def run_first_fold():
        plan = make_plan(methods=method, **recipe)
        trial = next(trial for trial in plan.comparison_trials if trial.candidate.name == method)
        paths = [
            image_directory / plan.dataset.paths[index]
            for index in (*trial.split.test_indices, trial.split.train_indices[0])
        ]
        return run_trial(trial), paths

    before, (*held_out_paths, training_path) = run_first_fold()
    for path in held_out_paths:
        invert_image(path)
    after, _ = run_first_fold()
    assert after.metadata["weights"] == before.metadata["weights"]  # This key is a hash of the weights.
    assert not np.array_equal(after.arrays["probabilities"], before.arrays["probabilities"])
    invert_image(training_path)
    assert run_first_fold()[0].metadata["weights"] != before.metadata["weights"]


def test_operation_without_references_runs_once_for_all_folds(make_plan, store):
    plan = make_plan(methods="dwt")
    image_count = len(plan.dataset.paths)
    augmented_count = sum(
        node.task.image_count for node in find_missing_work(plan.comparison_trials, store)[Stage.AUGMENT]
    )
    assert augmented_count == 2 * image_count + sum(len(split.train_indices) for split in plan.splits.comparison)


def test_replicates_train_different_weights(make_plan, run_trial):
    plan = make_plan(methods="app3", replicates=2)
    replicates = [
        trial for trial in plan.comparison_trials if trial.candidate.name == "app3" and trial.split.fold == "0"
    ]
    assert len({run_trial(trial).metadata["weights"] for trial in replicates}) == 2


def test_trial_with_truncated_weights_is_retrained(make_plan, run_trial, store):
    plan = make_plan(methods="none")
    trial = plan.comparison_trials[0]
    weights_file = store.get_local_path(run_trial(trial).metadata["weights"])
    content = weights_file.read_bytes()
    assert not invalidate_incomplete_trials([trial.key], store)
    weights_file.write_bytes(content[:-1])
    assert invalidate_incomplete_trials([trial.key], store) == {trial.key}
    run_trial(trial)
    assert weights_file.read_bytes() == content


@pytest.mark.parametrize("recipe", [{}, FAST_SETTINGS], ids=["probe", "fast"])
def test_adding_views_does_not_retrain_a_stored_trial(make_plan, run_trial, store, recipe):
    without_views = run_trial(make_plan(methods="none", **recipe).comparison_trials[0])
    trial = make_plan(methods="none", views="flips", **recipe).comparison_trials[0]
    assert not find_missing_work([trial], store)[Stage.TRAIN]
    probabilities = run_trial(trial).arrays["probabilities"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert not np.allclose(probabilities, without_views.arrays["probabilities"], atol=1e-4)


@pytest.mark.parametrize("method", ["dihedral", "mixup", "pca"])
def test_weights_are_independent_of_shard_size(make_plan, run_trial, monkeypatch, method):
    def get_trial_and_weights_keys():
        trial = make_plan(methods=method, train_fraction=0.7, **FAST_SETTINGS).comparison_trials[-1]
        return trial.key, run_trial(trial).metadata["weights"]

    single_shard_trial_key, expected_weights_key = get_trial_and_weights_keys()
    monkeypatch.setattr("augray.data.shards.MAX_SHARD_IMAGES", 5)
    trial_key, weights_key = get_trial_and_weights_keys()
    assert trial_key != single_shard_trial_key
    assert weights_key == expected_weights_key


def test_parameter_named_like_a_training_setting_is_rejected(make_plan):
    def apply_cutout(image, size=2):
        return image

    with pytest.raises(InputError, match='"size" is both its parameter and a training setting'):
        make_plan(methods=[{"method": apply_cutout, "size": 16}])


def test_sweep_directory_inside_the_data_is_not_ingested(make_plan, image_directory):
    with SweepDirectory(image_directory / "runs" / "first").acquire_lock():
        shutil.copytree(image_directory / "0", image_directory / "runs" / "first" / "images")
    assert make_plan(methods="none").dataset.classes == ("0", "6", "9")


def test_fold_references_serve_every_split_and_exclude_its_held_out_images(make_plan, store):
    plan = make_plan(methods=[{"mixup": {"references": "fold", "copies": 1}}])
    trials = [trial for trial in plan.comparison_trials if trial.candidate.name == "mixup"]
    assert sum(node.task.image_count for node in find_missing_work(trials, store)[Stage.AUGMENT]) == len(plan.dataset)
    for trial in trials:
        nodes = find_missing_work([trial], store)[Stage.AUGMENT]
        rows = [row for node in nodes for row in node.task.function.keywords["references"].images.row_indices]
        assert sorted(rows) == trial.split.train_indices.tolist()  # The dataset has one shard.
    assert get_trial_keys(plan, "mixup").isdisjoint(get_trial_keys(make_plan(methods="mixup", copies=1), "mixup"))


def test_outputs_from_fold_references_keep_their_own_labels(make_plan, run_trial):
    plan = make_plan(methods=[{"dwt": {"references": "fold"}}], size=64)
    trial = plan.comparison_trials[-1]
    predicted_labels = run_trial(trial).arrays["probabilities"].argmax(axis=1)
    assert np.mean(predicted_labels == plan.dataset.labels[trial.held_out_indices]) > 0.9


def test_probe_embeds_fixed_views_once_for_training_and_prediction(make_plan, store):
    plan = make_plan(methods=[{"fixed_views": {"kind": "flips", "views": "flips"}}])
    work = find_missing_work([*plan.comparison_trials, *plan.refit_trials], store)
    assert not work[Stage.AUGMENT]
    assert sum(node.task.image_count for node in work[Stage.EMBED]) == 4 * len(plan.dataset)


def test_small_training_fraction_augments_only_its_own_images(make_plan, store):
    plan = make_plan(methods="contour", train_fraction=0.25)
    trials = [trial for trial in plan.comparison_trials if trial.candidate.name == "contour"]
    image_count = sum(node.task.image_count for node in find_missing_work(trials, store)[Stage.AUGMENT])
    assert image_count == sum(len(trial.split.train_indices) for trial in trials) < len(plan.dataset)
