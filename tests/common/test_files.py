import errno
from pathlib import Path

import pytest

from augray.common.files import remove_leftovers, stage_outputs
from augray.errors import InputError

HEX_ID = "0123456789abcdef" * 2


def write_tree(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_tree(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def test_outputs_replace_their_namesakes_and_nothing_else(tmp_path):
    write_tree(tmp_path, {"a.csv": "old", "model/stale": "old", "notes.txt": "user"})
    with stage_outputs(tmp_path) as staging_directory:
        write_tree(staging_directory, {"a.csv": "new", "model/weights": "new"})
    assert read_tree(tmp_path) == {"a.csv": "new", "model/weights": "new", "notes.txt": "user"}
    assert not list(tmp_path.glob(".*"))


def test_full_disk_replaces_no_output(tmp_path):
    write_tree(tmp_path, original := {"a.csv": "old", "b.csv": "old"})
    with pytest.raises(OSError, match="No space"), stage_outputs(tmp_path) as staging_directory:
        write_tree(staging_directory, {"a.csv": "new"})
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_tree(tmp_path) == original


def test_directory_in_the_way_of_a_file_replaces_no_output(tmp_path):
    write_tree(tmp_path, original := {"a.csv/user": "user", "b.csv": "old"})
    with pytest.raises(InputError, match=r"a\.csv is in the way"), stage_outputs(tmp_path) as staging_directory:
        write_tree(staging_directory, {"a.csv": "new", "b.csv": "new"})
    assert read_tree(tmp_path) == original


def test_symbolic_link_is_replaced_where_it_points(tmp_path):
    write_tree(tmp_path, {"disk/model/weights": "old", "sweep/a.csv": "old"})
    (tmp_path / "sweep/model").symlink_to(tmp_path / "disk/model")
    with stage_outputs(tmp_path / "sweep") as staging_directory:
        write_tree(staging_directory, {"model/weights": "new"})
    assert (tmp_path / "sweep/model").is_symlink()
    assert read_tree(tmp_path / "disk") == {"model/weights": "new"}


def test_replaced_outputs_move_to_the_backup_directory(tmp_path):
    write_tree(tmp_path, {"a.csv": "old", "model/weights": "old"})
    with stage_outputs(tmp_path, backup_directory=tmp_path / "backup") as staging_directory:
        write_tree(staging_directory, {"a.csv": "new", "model/weights": "new"})
    assert read_tree(tmp_path / "backup") == {"a.csv": "old", "model/weights": "old"}


def test_leftovers_are_removed_and_a_displaced_output_is_restored(tmp_path):
    leftovers = {f".{HEX_ID}.unfinished/a": "partial", f".a.csv.{HEX_ID}.old": "old", f".model.{HEX_ID}.old/w": "old"}
    write_tree(tmp_path, leftovers | {"a.csv": "new", ".mine.old": "user"})
    remove_leftovers(tmp_path)
    assert read_tree(tmp_path) == {"a.csv": "new", "model/w": "old", ".mine.old": "user"}


@pytest.mark.parametrize("backup_name", [None, "backup"])
def test_interrupt_between_renames_restores_every_output(tmp_path, monkeypatch, backup_name):
    def rename_until_interrupt(source, target):
        if target.name == "a.csv" and source.suffix == ".unfinished":
            raise KeyboardInterrupt
        return rename(source, target)

    write_tree(tmp_path, original := {"a.csv": "old", "model/weights": "old"})
    rename = Path.rename
    monkeypatch.setattr(Path, "rename", rename_until_interrupt)
    backup_directory = backup_name and tmp_path / backup_name
    with (
        pytest.raises(KeyboardInterrupt),
        stage_outputs(tmp_path, backup_directory=backup_directory) as staging_directory,
    ):
        write_tree(staging_directory, {"a.csv": "new", "model/weights": "new"})
    assert read_tree(tmp_path) == original
