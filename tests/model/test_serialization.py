import json
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from augray.errors import InputError
from augray.model import load
from augray.model.serialization import _hash_json
from tests.sweeps import save_model


@pytest.fixture
def model_directory(saved_model, tmp_path):
    """A copy that the test may modify."""
    return shutil.copytree(saved_model.directory, tmp_path / "model")


def get_inodes_and_mtimes(directory):
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in directory.rglob("*")}


def test_moved_model_predicts_without_hub_cache_sockets_pickle_or_heavy_imports(
    saved_model, model_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    script = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "pickle.find_class") and sys.exit(event))
from augray.model import load
print(load(sys.argv[1]).predict_proba(sys.argv[2])[0].tolist())
assert not {"ray", "mlflow", "pandas", "sklearn", "scipy.stats"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, model_directory, saved_model.image_files[0]]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert np.allclose(json.loads(process.stdout), saved_model.expected_probabilities[0], atol=1e-3)


def test_directory_is_self_contained_and_probes_share_one_backbone_file(saved_model):
    files = list((saved_model.directory / "weights").iterdir())
    assert len(files) == len(saved_model.members) + 1
    assert all(not file.is_symlink() and file.stat().st_nlink == 1 for file in files)
    assert str(saved_model.directory.parent) not in (saved_model.directory / "model.json").read_text()


@pytest.mark.parametrize("pattern", ["model.json", "trained_on.txt", "weights/*"])
@pytest.mark.parametrize("corruption", ["flip_bit", "truncate", "delete"])
def test_corrupted_file_is_named_by_load_and_repaired_by_save(pattern, corruption, saved_model, model_directory):
    file = min(model_directory.glob(pattern))
    content = bytearray(file.read_bytes())
    content[content.rindex(b"1.7") if file.name == "model.json" else -5] ^= 2
    if corruption == "delete":
        file.unlink()
    else:
        file.write_bytes(content if corruption == "flip_bit" else content[:40])
    with pytest.raises(InputError, match=file.name):
        load(model_directory)
    save_model(model_directory, **saved_model.save_arguments)
    assert load(model_directory).temperature == 1.7


def test_newer_format_is_rejected(model_directory):
    (model_directory / "model.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"model\.json has format 2.*Upgrade"):
        load(model_directory)


def test_path_outside_the_model_directory_is_rejected(model_directory):
    fields = json.loads((model_directory / "model.json").read_text())
    del fields["checksum"]
    fields["members"][0]["weights"] = "../other.safetensors"
    (model_directory / "model.json").write_text(json.dumps(fields | {"checksum": _hash_json(fields)}))
    with pytest.raises(InputError, match="not one of the model's own files"):
        load(model_directory)


def test_saving_an_unchanged_model_writes_nothing(saved_model, model_directory):
    expected = get_inodes_and_mtimes(model_directory)
    save_model(model_directory, **saved_model.save_arguments)
    assert get_inodes_and_mtimes(model_directory) == expected


def test_saving_replaces_the_model_and_keeps_user_files(saved_model, model_directory):
    (model_directory / "notes.txt").write_text("user data")
    save_model(model_directory, **saved_model.save_arguments | {"members": [replace(saved_model.members[2], share=1)]})
    assert len(list((model_directory / "weights").iterdir())) == len(load(model_directory.parent).members) == 1
    assert (model_directory / "notes.txt").read_text() == "user data"
    assert list(model_directory.parent.iterdir()) == [model_directory]


def test_failed_save_keeps_the_old_model(saved_model, model_directory, monkeypatch):
    expected = get_inodes_and_mtimes(model_directory.parent)
    monkeypatch.setattr(shutil, "copyfile", Mock(side_effect=OSError("No space left on device")))
    with pytest.raises(OSError, match="No space"):
        save_model(model_directory, **saved_model.save_arguments | {"temperature": 2})
    assert get_inodes_and_mtimes(model_directory.parent) == expected


def test_directory_that_is_not_a_model_is_not_replaced(saved_model, tmp_path):
    (tmp_path / "README.md").write_text("user data")
    with pytest.raises(InputError, match="is not a model"):
        save_model(tmp_path, **saved_model.save_arguments)
