import os

import pytest

from augray.data.files import find_images
from tests.data.directory_fixtures import get_suggested_pattern, make_paths, write_file, write_images


@pytest.mark.parametrize("layout", ["{}", "unpacked/images/{}", "{}/site/visit", "train/{}"])
def test_class_directories_are_found_at_any_depth(root, load_dataset, layout):
    dataset = load_dataset(write_images(root, make_paths(layout.format("cat"), layout.format("dog"))))
    assert (dataset.classes, dataset.labels.tolist(), set(dataset.roles)) == (("cat", "dog"), [0, 0, 1, 1], {"train"})


@pytest.mark.parametrize(
    "layout",
    ["{role}/{label}", "v2/{role}/{label}", "{role}/{role}/{label}", "{label}/{role}", "{role}/images/{label}"],
)
@pytest.mark.parametrize("roles", [("train", "val", "test"), ("Training", "validation", "Test_Set")])
def test_role_directories_are_found_in_common_layouts_and_spellings(root, load_dataset, layout, roles):
    directories = [layout.format(role=role, label=label) for role in roles for label in ("cat", "dog")]
    dataset = load_dataset(write_images(root, make_paths(*directories, count=1)))
    assert dataset.roles == ["train", "train", "val", "val", "test", "test"]
    assert (dataset.classes, dataset.labels.tolist()) == (("cat", "dog"), [0, 1] * 3)


@pytest.mark.parametrize("parents", [[""], ["train/", "test/"]])
def test_class_may_be_named_train(root, load_dataset, parents):
    dataset = load_dataset(
        write_images(root, make_paths(*(parent + name for parent in parents for name in ("car", "train"))))
    )
    assert dataset.report.classes == {"car": 2 * len(parents), "train": 2 * len(parents)}


@pytest.mark.parametrize("name", ["test", "to_predict"])
def test_unlabelled_images_outside_train_are_ignored(root, load_dataset, name):
    dataset = load_dataset(write_images(root, make_paths("train/a", "train/b", name)))
    assert (dataset.classes, list(dataset.report.passed_over.values())) == (("a", "b"), [make_paths(name)])


def test_hidden_entries_and_non_image_files_are_ignored_and_reported(root, load_dataset):
    write_images(root, [*make_paths("a", "b", ".ipynb_checkpoints", "__MACOSX/a", "a/.cache"), "b/._0.png"])
    for name in (".DS_Store", "a/Thumbs.db", "notes/readme.txt"):
        write_file(root / name, "x")
    (root / "a" / "loop").symlink_to(root)
    os.mkfifo(root / "a" / "pipe.png")
    dataset = load_dataset(root)
    assert dataset.paths == make_paths("a", "b")
    assert {reason: len(paths) for reason, paths in dataset.report.passed_over.items()} == {
        "hidden": 5,
        "not images": 2,
    }
    assert find_images([root, "extra.png"]) == [*(f"{root}/{path}" for path in dataset.paths), "extra.png"]


def test_repeated_subdirectories_are_suggested_as_classes(root, load_dataset):
    write_images(root, make_paths("north/cat", "north/dog", "south/cat", "south/dog"))
    assert load_dataset(root, pattern=get_suggested_pattern(load_dataset(root))).classes == ("cat", "dog")
