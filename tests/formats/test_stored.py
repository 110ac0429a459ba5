"""Sweep directories of released versions stay readable. Add a directory for each new format; never regenerate one."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import augray
from augray.config.sweep_file import read_sweep
from augray.planning.candidates import resolve_training_options
from augray.publish.previous_results import inherit_settings
from augray.recipes import create_recipe, load_stored_recipe
from augray.storage.manifest import SweepManifest
from augray.storage.sweep_directory import SweepDirectory
from tests.formats.stored_sweeps import FORMAT_DIRECTORIES, copy_stored_sweep
from tests.sweeps import load_digit_images, read_predictions


@pytest.fixture(params=FORMAT_DIRECTORIES, ids=lambda path: path.name)
def stored_sweep(request, tmp_path):
    return copy_stored_sweep(request.param, tmp_path / "stored")


def test_model_reproduces_the_recorded_predictions(stored_sweep):
    recorded = read_predictions(stored_sweep).query("name == 'shipped'")
    images = load_digit_images()[0][[int(Path(path).stem) for path in recorded["path"]]]
    predicted = augray.load(stored_sweep / "model").predict_proba(images)
    np.testing.assert_allclose(predicted, recorded.filter(like="p:"), atol=1e-3)


def test_sweep_opens_and_fuses_without_its_images(stored_sweep, tmp_path):
    assert augray.status(stored_sweep).state == "finished"
    assert [entry.name for entry in read_sweep(stored_sweep / "sweep.yaml", {}).methods] == ["none", "tuned", "app3"]
    fused = augray.fuse(stored_sweep, out=tmp_path / "fused", quiet=True)
    expected, actual = (
        read_predictions(directory).query("name in ['app3:views', 'tuned', 'all']")
        for directory in (stored_sweep, fused.directory)
    )
    assert set(actual["name"]) == {"app3:views", "tuned", "all"}
    np.testing.assert_allclose(actual.filter(like="p:"), expected.filter(like="p:"), atol=1e-6)
    assert {member.name for member in fused.model.members} == {"app3:views", "tuned"}
    old_model, new_model = (read_json(directory / "model/model.json") for directory in (stored_sweep, fused.directory))
    assert (new_model.keys(), new_model["members"]) == (old_model.keys(), old_model["members"])


def read_json(path):
    """Read a JSON file without its null fields, which mean the same as absent ones."""
    return json.loads(
        path.read_bytes(),
        object_hook=lambda fields: {name: value for name, value in fields.items() if value is not None},
    )


def test_manifest_and_status_keep_their_stored_field_names(stored_sweep):
    directory = SweepDirectory(stored_sweep)
    expected_manifest, expected_status = (read_json(stored_sweep / name) for name in ("ledger.json", "status.json"))
    directory.manifest_file.write_bytes(SweepManifest.load(directory).serialize_for(directory))
    (stored_sweep / "status.json").write_text(augray.status(stored_sweep).model_dump_json())
    assert read_json(stored_sweep / "ledger.json") == expected_manifest
    assert read_json(stored_sweep / "status.json") == expected_status


@pytest.mark.parametrize("name", ["app3", "tuned"])
def test_trial_model_logged_by_release_0_2_loads_from_mlflow(tmp_path, name):
    import mlflow.pyfunc

    stored_sweep = copy_stored_sweep(FORMAT_DIRECTORIES[0], tmp_path / "stored")
    model_directory = stored_sweep / "mlartifacts/models/m-0/artifacts"
    shutil.copytree(Path(__file__).parent / "mlflow_trials" / name, model_directory)
    expected = read_predictions(stored_sweep).query("name == @name")
    files = []
    for image in load_digit_images()[0][[int(Path(path).stem) for path in expected["path"]]]:
        Image.fromarray(image).save(buffer := io.BytesIO(), "PNG")
        files.append(buffer.getvalue())
    actual = mlflow.pyfunc.load_model(model_directory).predict(pd.DataFrame({"image": files}))
    np.testing.assert_allclose(actual.filter(like="p:"), expected.filter(like="p:"), atol=1e-3)


@pytest.mark.parametrize(("settings", "expected_format"), [({}, None), ({"format": 2}, 2)])
def test_rerun_keeps_the_defaults_of_the_stored_format_unless_it_sets_one(stored_sweep, settings, expected_format):
    manifest = SweepManifest.load(SweepDirectory(stored_sweep))
    sweep = inherit_settings(read_sweep("images", settings), manifest)
    assert sweep.format == (expected_format or manifest.sweep.format)
    options = resolve_training_options(sweep, has_gpu=False)
    is_same_recipe = create_recipe(options.recipe) == load_stored_recipe(manifest.get_candidate("none").recipe)
    assert is_same_recipe == (sweep.format == manifest.sweep.format)
    assert sweep.get_data_spec().near_copies == {1: "aligned", 2: True}[sweep.format]
