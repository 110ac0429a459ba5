import pytest

from augray.errors import InputError
from augray.executors.progress import report_progress
from augray.storage.sweep_directory import SweepDirectory, choose_default_directory


def test_directory_with_user_files_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "results.csv").write_text("user data")
    directory = SweepDirectory(tmp_path)
    with pytest.raises(InputError, match=r"did not make, such as results\.csv"), directory.acquire_lock():
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["results.csv"]


def test_lock_is_exclusive_until_released(tmp_path):
    first, second = SweepDirectory(tmp_path), SweepDirectory(tmp_path)
    with first.acquire_lock(), pytest.raises(InputError, match="another augray"), second.acquire_lock():
        pass
    with second.acquire_lock():
        assert second.marker_file.is_file()


def test_directory_with_a_newer_format_is_rejected(tmp_path):
    (tmp_path / "augray.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade augray"), SweepDirectory(tmp_path).acquire_lock():
        pass


def test_datasets_with_the_same_name_get_distinct_default_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = []
    for data_location in ("beans/train", "cifar/train", "beans/train"):
        directory = choose_default_directory(tmp_path / data_location, data_location)
        with directory.acquire_lock(data_location):
            names.append(directory.path.name)
    assert names == ["train", "train-2", "train"]


def test_running_status_without_a_lock_is_reported_killed(tmp_path):
    directory = SweepDirectory(tmp_path)
    with directory.acquire_lock(), report_progress(directory, quiet=True):
        assert directory.read_status().state == "running"
        running_status = directory.status_file.read_bytes()
    assert directory.read_status().state == "finished"
    directory.status_file.write_bytes(running_status)
    assert directory.read_status().state == "killed"
