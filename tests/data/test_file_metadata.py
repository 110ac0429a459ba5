import pytest

from augray.data.decoding import compute_content_digest
from augray.errors import InputError
from tests.data.directory_fixtures import make_image, make_paths, write_file, write_images


def test_grey_images_saved_as_rgb_have_one_channel(root, load_dataset):
    for path in ("a/0.png", "a/1.jpg", "b/0.webp"):
        write_file(root / path, make_image(path, channels=1).convert("RGB"))
    assert load_dataset(root).is_grey
    assert not load_dataset(write_images(root, ["b/1.png"])).is_grey


def test_ignored_color_image_does_not_affect_the_channel_count(root, load_dataset):
    write_file(write_images(root, make_paths("a", "b"), channels=1) / "a/0-icon.png", make_image("icon", size=(8, 8)))
    assert load_dataset(root, min_side=16).is_grey


@pytest.mark.parametrize("is_restored_in_time", [False, True])
@pytest.mark.parametrize("replacement_paths", [make_paths("a", "b"), ["a/0.png"]])
def test_directory_swapped_during_the_survey_leaves_no_stale_artifact(
    root, load_dataset, executor, monkeypatch, is_restored_in_time, replacement_paths
):
    paths, other = make_paths("a", "b"), root.with_name("other")
    write_images(root, paths)
    write_images(other, replacement_paths, size=(30, 30))
    complete_tasks = executor.complete_tasks

    def swap_directories():
        temporary = root.rename(root.with_name("temporary"))
        other.rename(root)
        temporary.rename(other)

    def complete_tasks_while_swapped(stage, tasks):
        monkeypatch.undo()
        swap_directories()
        complete_tasks(stage, tasks)
        if is_restored_in_time:
            swap_directories()

    monkeypatch.setattr(executor, "complete_tasks", complete_tasks_while_swapped)
    if not is_restored_in_time:
        with pytest.raises(InputError, match="replaced during the run"):
            load_dataset(root)
        swap_directories()
    for _ in range(2):
        assert load_dataset(root).digests == [compute_content_digest((root / path).read_bytes()) for path in paths]
