"""Publishing into a directory that has results. `fuse` on the stored sweep publishes without Ray."""

import errno
import shutil

import pytest

import augray
from augray.publish import results
from tests.formats.stored_sweeps import FORMAT_DIRECTORIES, copy_stored_sweep

pytestmark = pytest.mark.xdist_group("sweeps")


def read_results(directory):
    paths = [*directory.glob("results.*"), *directory.glob("model/**/*"), directory / "ledger.json"]
    return {path.relative_to(directory): path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    return copy_stored_sweep(FORMAT_DIRECTORIES[-1], tmp_path_factory.mktemp("source") / "sweep")


@pytest.fixture(scope="module")
def published_directory(source_directory, tmp_path_factory):
    return augray.fuse(source_directory, out=tmp_path_factory.mktemp("published"), quiet=True).directory


@pytest.fixture
def directory(published_directory, tmp_path):
    return shutil.copytree(published_directory, tmp_path / "out")


def test_user_files_survive_and_those_of_the_old_model_move_aside(source_directory, directory):
    user_files = {"weights/mine.safetensors": "mine", "notes/a.txt": "notes", "README.md": "edited", "m.onnx": "export"}
    for name, text in user_files.items():
        (directory / "model" / name).parent.mkdir(exist_ok=True)
        (directory / "model" / name).write_text(text)
    assert augray.fuse(source_directory, out=directory, quiet=True).backup_directory is None
    assert {name: (directory / "model" / name).read_text() for name in user_files} == user_files

    result = augray.fuse(source_directory, out=directory, members="tuned", quiet=True)
    assert [member.name for member in result.model.members] == ["tuned"]
    assert {name: (directory / "previous-1/model" / name).read_text() for name in user_files} == user_files
    assert (directory / "model/weights/mine.safetensors").read_text() == "mine"
    assert (directory / "model/notes/a.txt").read_text() == "notes"
    assert not (directory / "model/m.onnx").exists()
    assert "previous-1" in result.format_next_steps()
    assert augray.fuse(source_directory, out=directory, quiet=True).backup_directory is None


def test_full_disk_leaves_all_the_previous_results(source_directory, directory, monkeypatch):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read_results(directory)
    monkeypatch.setattr(results, "write_report", fail_to_write)
    with pytest.raises(OSError, match="No space"):
        augray.fuse(source_directory, out=directory, members="tuned", quiet=True)
    assert read_results(directory) == expected


def test_results_of_other_images_are_refused_or_kept(source_directory, directory):
    manifest = results.SweepManifest.load(sweep_directory := results.SweepDirectory(directory))
    original_root = manifest.dataset.root
    manifest.dataset.digests = [digest[::-1] for digest in manifest.dataset.digests]
    manifest.dataset.root = "/other/images"
    sweep_directory.manifest_file.write_bytes(manifest.serialize_for(sweep_directory))
    with pytest.raises(augray.InputError, match="results of other images, from /other/images"):
        augray.fuse(source_directory, out=directory, quiet=True)

    manifest.dataset.root = original_root  # The images were replaced in place.
    sweep_directory.manifest_file.write_bytes(manifest.serialize_for(sweep_directory))
    expected = read_results(directory)
    augray.fuse(source_directory, out=directory, members="tuned", quiet=True)
    assert read_results(directory / "previous-1") == expected
