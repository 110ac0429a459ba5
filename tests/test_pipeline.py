"""Whole sweeps on a real MLflow and one shared Ray."""

import io
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import augray
from augray.cli import run_command
from augray.config.resources import Node
from augray.config.sweep_file import read_sweep
from augray.executors.environment import configure_ray_environment
from augray.executors.threads import ThreadExecutor
from augray.pipeline import ingest_and_plan
from augray.storage.artifact_store import ArtifactStore
from tests.sweeps import (
    QUICK_SETTINGS,
    count_trained_trials,
    load_digit_images,
    read_predictions,
    to_flags,
    write_image_directory,
)

pytestmark = pytest.mark.xdist_group("sweeps")
SETTINGS = QUICK_SETTINGS | {"folds": 3, "quiet": True}
EXIF_ORIENTATION = 274


@pytest.fixture(scope="module", autouse=True)
def shared_ray():
    with configure_ray_environment(embedded=True):
        from augray.executors.connection import start_embedded_ray  # It imports Ray.

        with start_embedded_ray(Node(cpus=1)):
            yield


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    return write_image_directory(tmp_path_factory.mktemp("digits"), *load_digit_images(per_class=60))


@pytest.fixture(scope="module")
def finished_sweep(image_directory, tmp_path_factory):
    return augray.run(image_directory, methods="app10,dihedral", out=tmp_path_factory.mktemp("sweep"), **SETTINGS)


@pytest.fixture
def copied_directory(finished_sweep, tmp_path):
    return shutil.copytree(finished_sweep.directory, tmp_path / "copy")


def count_mlflow_trials(directory):
    with closing(sqlite3.connect(directory / "mlflow.db")) as database:
        return database.execute("select count(*) from params where key = 'kind' and value = 'trial'").fetchone()[0]


def read_probabilities(directory, name):
    return read_predictions(directory).query("name == @name").filter(like="p:").to_numpy()


def compute_accuracy(predictions):
    return (predictions.filter(like="p:").idxmax(axis=1).str.removeprefix("p:") == predictions["label"]).mean()


def test_output_files_are_consistent(finished_sweep):
    directory, results = finished_sweep.directory, finished_sweep.table.set_index("name")
    folds, predictions = pd.read_csv(directory / "folds.csv"), read_predictions(directory)
    assert {"none", "app10", "dihedral", "all", "shipped"} <= set(results.index) == set(predictions["name"])
    for name, rows in predictions.groupby("name"):
        assert sorted(rows[["path", "fold"]].values.tolist()) == sorted(folds[["path", "fold"]].values.tolist())
        assert compute_accuracy(rows) == pytest.approx(results.loc[name, "accuracy"], abs=1e-4)
    expected = np.mean([read_probabilities(directory, name) for name in ("app10", "dihedral")], axis=0)
    np.testing.assert_allclose(read_probabilities(directory, "all"), expected, atol=1e-6)
    assert count_mlflow_trials(directory) == count_trained_trials(directory)
    assert not augray.status(directory).failures


def test_method_that_changes_labels_hurts_and_is_not_shipped(finished_sweep):
    results = finished_sweep.table.set_index("name")
    assert results.loc["none", "accuracy"] > 0.9
    assert results.loc["dihedral", "verdict"] == "hurts"
    assert "dihedral" not in {member.name for member in finished_sweep.model.members}


def test_moved_and_pruned_sweep_reruns_without_any_task(finished_sweep, copied_directory, capsys):
    def measure_store_bytes():
        return sum(file.stat().st_size for file in copied_directory.glob("store/*/*"))

    initial_bytes = measure_store_bytes()
    assert run_command(["prune", str(copied_directory)]) == 0
    assert (freed_bytes := initial_bytes - measure_store_bytes()) > 0
    assert capsys.readouterr().out == f"Freed {freed_bytes / 1e6:,.0f} MB.\n"
    assert not [
        file for kind in ("pixels", "augmented", "features") for file in copied_directory.glob(f"store/{kind}/*")
    ]

    augray.run(copied_directory / "sweep.yaml", quiet=True)
    assert augray.status(copied_directory).stages == []
    assert (copied_directory / "results.csv").read_bytes() == (finished_sweep.directory / "results.csv").read_bytes()
    assert count_mlflow_trials(copied_directory) == count_mlflow_trials(finished_sweep.directory)


def test_exported_model_predicts_as_the_shipped_one(finished_sweep, image_directory, tmp_path, capsys):
    import onnxruntime

    onnx_file, model = tmp_path / "digits.onnx", finished_sweep.model
    flags = to_flags(out=onnx_file, check_on=image_directory)
    assert run_command(["export", str(finished_sweep.directory / "model"), *flags]) == 0
    assert re.match(rf"Wrote {re.escape(str(onnx_file))}\.\n.*On 28 images", capsys.readouterr().out, re.DOTALL)
    images = load_digit_images(per_class=2)[0].repeat(2, axis=1).repeat(2, axis=2)[..., None]
    session = onnxruntime.InferenceSession(onnx_file)
    (actual,) = session.run(["probabilities"], {session.get_inputs()[0].name: images})
    np.testing.assert_allclose(actual, model.predict_proba(images), atol=1e-3)


@pytest.fixture(scope="module")
def darken():
    return lambda image: image // 2


@pytest.fixture(scope="module")
def failed_directory(finished_sweep, image_directory, darken, tmp_path_factory):
    """A copy of `finished_sweep`, rerun with two more methods, of which one raises."""

    def broken(image):
        raise ZeroDivisionError("injected")

    directory = shutil.copytree(finished_sweep.directory, tmp_path_factory.mktemp("failed") / "sweep")
    methods = ["app10", "dihedral", broken, {"method": darken, "name": "darken"}]
    with pytest.raises(augray.IncompleteError, match=r"3 of 15 trials failed(.|\n)*broken.*\.png.*injected"):
        augray.run(image_directory, methods=methods, out=directory, **SETTINGS)
    return directory


def test_only_new_methods_are_trained_and_a_failure_blocks_no_other(finished_sweep, failed_directory):
    assert (count_trained_trials(failed_directory), augray.status(failed_directory).state) == (3, "failed")
    for name in ("results.csv", "sweep.yaml"):
        assert (failed_directory / name).read_bytes() == (finished_sweep.directory / name).read_bytes()


def test_fuse_combines_sweeps_and_refits_only_unshipped_members(
    copied_directory, failed_directory, image_directory, darken, tmp_path, capsys
):
    second_directory, fused_directory = tmp_path / "second", tmp_path / "fused"
    shutil.copytree(failed_directory / "store", tmp_path / "store")  # It has the comparison trials of `darken`.
    settings = SETTINGS | {"methods": [{"method": darken, "name": "darken"}], "ship": {"members": ["darken"]}}
    augray.run(image_directory, out=second_directory, store=str(tmp_path / "store"), **settings)

    flags = to_flags(members="dihedral,darken,none", out=fused_directory)
    assert run_command(["fuse", str(copied_directory), str(second_directory), *flags]) == 0
    assert f"augray predict {fused_directory / 'model'}" in capsys.readouterr().out
    assert count_trained_trials(fused_directory) == 1  # The refit trial of `dihedral`.
    model = augray.load(fused_directory)
    assert {member.name for member in model.members} == {"dihedral", "darken", "none"}
    assert [prediction.label for prediction in model.predict(image_directory / "0/000.png")] == ["0"]

    names = pd.read_csv(fused_directory / "results.csv").query("kind == 'method'")["name"]
    assert sorted(names) == ["app10", "darken", "dihedral", "none"]  # The common baseline appears once.
    origins = {"app10": copied_directory, "dihedral": copied_directory, "darken": second_directory}
    expected = {name: read_probabilities(directory, name) for name, directory in origins.items()}
    for name in origins:
        np.testing.assert_array_equal(read_probabilities(fused_directory, name), expected[name])
    np.testing.assert_allclose(read_probabilities(fused_directory, "all"), np.mean([*expected.values()], 0), atol=1e-6)


def test_fuse_rejects_a_sweep_as_output_missing_trials_and_different_folds(finished_sweep, copied_directory, tmp_path):
    with pytest.raises(augray.InputError, match="holds a sweep"):
        augray.fuse(finished_sweep.directory, out=copied_directory)
    shutil.rmtree(copied_directory / "store" / "trials")
    with pytest.raises(augray.IncompleteError, match="never fused without a member"):
        augray.fuse(copied_directory, out=tmp_path / "fused")
    manifest_file = copied_directory / "ledger.json"
    manifest_file.write_text(manifest_file.read_text().replace('"score":[', '"score":[0,', 1))
    with pytest.raises(augray.InputError, match="different folds"):
        augray.fuse([finished_sweep.directory, copied_directory], out=tmp_path / "fused")


def test_shuffled_labels_score_at_chance(tmp_path):
    images, labels = load_digit_images(per_class=60)
    settings = SETTINGS | {"methods": "dwt,pca,mixup", "test_fraction": 0.2, "ship": {"rule": "best"}}
    result = augray.run(images, labels=np.random.default_rng(0).permutation(labels), out=tmp_path, **settings)
    assert "shipped_test" in set(result.table["name"])
    assert result.table.set_index("name")["accuracy"].drop("shipped_test").between(0.2, 0.47).all()


@pytest.fixture(scope="module")
def grouped_sweep(tmp_path_factory):
    """72 images in 24 groups, with 2 folds, 2 repeats, 2 training fractions and 2 replicates of `dwt`."""
    images, labels = load_digit_images(per_class=24)
    settings = SETTINGS | {"methods": ["none", {"dwt": {"replicates": 2}}], "ship": {"members": ["dwt@100%"]}}
    settings |= {"folds": 2, "repeats": 2, "train_fraction": [0.5, 1]}
    return augray.run(
        images, labels=labels, groups=np.arange(72) // 3, out=tmp_path_factory.mktemp("groups"), **settings
    )


def test_every_repeat_replicate_and_fraction_is_trained_and_scored(grouped_sweep):
    results, predictions = grouped_sweep.table.set_index("name"), read_predictions(grouped_sweep.directory)
    methods = results.query("kind == 'method'")
    assert {name: (row.train_fraction, row.replicates) for name, row in methods.iterrows()} == {
        "none@50%": (0.5, 1),
        "none@100%": (1, 1),
        "dwt@50%": (0.5, 2),
        "dwt@100%": (1, 2),
    }
    assert methods["baseline"].dropna().to_dict() == {"dwt@50%": "none@50%", "dwt@100%": "none@100%"}
    assert count_trained_trials(grouped_sweep.directory) == count_mlflow_trials(grouped_sweep.directory) == 6 * 4 + 1
    for name, result in methods.iterrows():
        rows = predictions[predictions["name"] == name]
        passes = [one_pass for _, one_pass in rows.groupby(["repeat", "replicate"])]
        assert [(len(one_pass), one_pass["path"].nunique()) for one_pass in passes] == [(72, 72)] * 2 * int(
            result.replicates
        )
        assert len({one_pass.filter(like="p:").to_numpy().tobytes() for one_pass in passes}) == len(passes)
        assert compute_accuracy(rows) == pytest.approx(result.accuracy, abs=1e-4)
        assert result.accuracy > 0.7
    assert results.loc["none@50%", "log_loss"] > results.loc["none@100%", "log_loss"]
    assert grouped_sweep.model.card["training_images"] == 72


def test_no_group_straddles_a_fold_in_any_repeat(grouped_sweep):
    groups = pd.read_csv(grouped_sweep.directory / "folds.csv")[["path", "group"]]
    predictions = read_predictions(grouped_sweep.directory).merge(groups, on="path")
    assert groups["group"].nunique() == 24
    assert (predictions.groupby(["repeat", "group"])["fold"].nunique() == 1).all()
    assert predictions.groupby("group")["fold"].nunique().max() == 2  # The repeats have different folds.


def test_trials_train_on_their_fraction_and_on_no_held_out_group(grouped_sweep):
    store = ArtifactStore(grouped_sweep.directory / "store")
    plan = ingest_and_plan(
        read_sweep(grouped_sweep.directory / "sweep.yaml", {}), ThreadExecutor(store), [Node(cpus=1)]
    )
    assert not store.find_missing(trial.key for trial in plan.comparison_trials)  # So these are the trials that ran.
    groups = np.array(plan.dataset.groups)
    for trial in plan.comparison_trials:
        assert set(groups[trial.split.train_indices]).isdisjoint(groups[trial.held_out_indices])
        assert len(trial.split.train_indices) == pytest.approx(36 * trial.candidate.config.train_fraction, abs=4)


def write_16_bit_fixed_split(directory):
    """Write 12-bit values in 16-bit files. Every second image is rotated, with the matching EXIF orientation."""
    images, labels = load_digit_images(per_class=16)
    rows = []
    for index, (image, label) in enumerate(zip(images.astype(np.uint16) * 16, labels, strict=True)):
        exif = Image.Exif()
        if index % 2:
            image, exif[EXIF_ORIENTATION] = np.rot90(image), 6
        Image.fromarray(image).save(directory / f"{index}.png", exif=exif)
        rows.append({"path": f"{index}.png", "label": label, "split": "test" if index % 8 < 2 else "train"})
    return pd.DataFrame(rows)


def test_fixed_split_ships_the_scored_models_independently_of_test_labels(tmp_path):
    table, table_file = write_16_bit_fixed_split(tmp_path), tmp_path / "labels.csv"
    table.to_csv(table_file, index=False)
    methods = [
        {"app3": {"views": "mirror"}},
        {"none": {"name": "fast", "recipe": "fast", "steps": 4}},
        {"none": {"name": "paper", "recipe": "paper", "steps": 4, "size": 48}},
    ]
    settings = QUICK_SETTINGS | {"methods": methods, "out": tmp_path / "sweep", "quiet": True}
    directory = augray.run(table_file, ship={"members": ["app3:views", "fast", "paper"]}, **settings).directory

    expected, output = read_predictions(directory).query("name == 'shipped'"), io.StringIO()
    augray.predict(directory / "model", [tmp_path / path for path in expected["path"]], output, probabilities=True)
    actual = pd.read_csv(io.StringIO(output.getvalue()))
    np.testing.assert_allclose(actual.filter(like="p:"), expected.filter(like="p:"), atol=1e-3)
    summary = augray.predict(directory / "model", table_file, io.StringIO())
    training_count = (pd.read_csv(directory / "folds.csv")["fold"] == "train").sum()
    assert (summary.labelled_count, summary.training_count) == (48, training_count)

    def select_by_default_rule():
        model = augray.run(table_file, **settings).model
        return model.temperature, [(member.name, member.share, member.weights.read_bytes()) for member in model.members]

    original_selection = select_by_default_rule()
    is_test = table["split"] == "test"
    table.loc[is_test, "label"] = np.roll(table.loc[is_test, "label"], 5)
    table.to_csv(table_file, index=False)
    assert select_by_default_rule() == original_selection


@pytest.fixture(scope="module")
def search_settings(tmp_path_factory):
    """A search of three methods. The shared store holds the speeds, so every search has the same plan."""
    descriptions = [item for item in augray.methods.describe() if item.name in ("none", "dwt")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("augray.planning.search.rounds.describe", lambda: descriptions)
        patch.setattr("augray.planning.search.policy.REPLICATED_METHODS", ("resized_crop",))
        patch.setattr("augray.planning.search.policy.CONFIRMED_METHOD_COUNT", 1)
        store = str(tmp_path_factory.mktemp("store"))
        yield QUICK_SETTINGS | {"validation_folds": 2, "near_copies": False, "store": store, "quiet": True}


def run_split_search(directory, settings, *, shuffles_test_labels=False):
    images, labels = load_digit_images(per_class=40)
    test_labels = np.random.default_rng(0).permutation(labels[1::2]) if shuffles_test_labels else labels[1::2]
    write_image_directory(directory / "digits" / "train", images[::2], labels[::2])
    write_image_directory(directory / "digits" / "test", images[1::2], test_labels)
    return augray.run(directory / "digits", out=directory / "sweep", **settings)


def read_model_files(result):
    return {file.name: file.read_bytes() for file in (result.directory / "model").rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def finished_search(tmp_path_factory, search_settings):
    return run_split_search(tmp_path_factory.mktemp("search"), search_settings)


def test_search_reports_the_test_score_of_the_model_that_it_ships(finished_search):
    results, test_directory = finished_search.table.set_index("name"), finished_search.directory.parent / "digits/test"
    predictions = finished_search.model.predict(test_directory)
    accuracy = np.mean([Path(prediction.path).parent.name == prediction.label for prediction in predictions])
    assert results.loc["shipped", "accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.8
    assert set(read_predictions(finished_search.directory).query("name == 'expected'")["path"].str[:5]) == {"train"}
    assert results.loc[["none", "dwt"], "round"].tolist() == ["networks", "screening"]
    assert "How the search went" in (finished_search.directory / "report.html").read_text()


def test_search_reruns_without_any_task_from_its_command_and_its_file(finished_search, search_settings):
    directory, expected = finished_search.directory, read_model_files(finished_search)
    for target, settings in [(directory.parent / "digits", search_settings), (directory / "sweep.yaml", {})]:
        result = augray.run(target, out=directory, **settings | {"quiet": True})
        assert augray.status(directory).stages == []
        assert read_model_files(result) == expected
        assert result.answer == finished_search.answer


def test_labels_of_test_images_change_nothing_in_the_model(finished_search, search_settings, tmp_path):
    result = run_split_search(tmp_path, search_settings, shuffles_test_labels=True)
    assert read_model_files(result) == read_model_files(finished_search)
    assert result.table.set_index("name").loc["shipped", "accuracy"] < 0.55
