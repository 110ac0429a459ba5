import pytest

from augray.config.data import SplitSpec
from augray.data.splits import make_splits
from augray.publish.report.tables import write_folds
from tests.data.directory_fixtures import get_labels, make_paths, write_images


def list_groups(index):
    groups = {sample.group for sample in index.samples} - {""}
    return sorted([sample.path for sample in index.samples if sample.group == group] for group in groups)


@pytest.mark.parametrize(
    "names",
    [
        ["x_jpg.rf.0123456789abcdef", "x_jpg.rf.fedcba9876543210"],
        ["7", "7_aug3", "7_rot15", "7_rot-15_flipLR", "aug_7", "7_90deg", "7 - Copy (2)"],
        ["IMG_7_aug1", "IMG_7_aug2", "IMG_7_original"],
        ["leaf", "leaf_hflip", "leaf_rotated_90"],
    ],
)
def test_copies_of_one_photo_share_a_group_within_a_class(build_index, names):
    copies = sorted(f"carrot/{name}.jpg" for name in names)
    paths = [*copies, "carrot/70.jpg", f"leek/{names[0]}.jpg"]
    assert list_groups(build_index(paths)) == [copies]
    assert list_groups(build_index(group_column="none")) == []


@pytest.mark.parametrize("label", ["leaf_rot", "diseased"])
def test_tag_that_numbers_a_class_is_no_copy(build_index, label):
    paths = [f"{label}/leaf_rot_{number}.png" for number in range(5)]
    copy = f"{label}/leaf_rot_0_aug1.png"
    assert list_groups(build_index([*paths, copy, "healthy/0.png"])) == [[paths[0], copy]]


def test_numbering_may_restart_in_each_directory(build_index):
    index = build_index([*make_paths("train/a", "train/b", "test/a", "test/b"), "train/a/extra/0_aug1.png"])
    assert list_groups(index) == [["train/a/0.png", "train/a/extra/0_aug1.png"]]
    assert "dropped" not in {sample.fold for sample in index.samples}


def test_copies_merge_declared_groups(build_index):
    rows = {"0.png": "a,p", "0_aug1.png": "a,q", "1.png": "a,q", "2.png": "b,r"}
    table = "file,label,patient\n" + "".join(f"{path},{cells}\n" for path, cells in rows.items())
    assert list_groups(build_index(rows, {"labels.csv": table})) == [["0.png", "0_aug1.png", "1.png"], ["2.png"]]


def test_training_copies_of_held_out_images_are_dropped(root, load_dataset, tmp_path):
    copies = ["train/a/8_aug1.png", "train/b/9_rot15.png"]
    paths = [*make_paths("train/a", "train/b", "val/a", "val/b", "test/a", "test/b"), "test/a/8.png", "val/b/9.png"]
    dataset = load_dataset(write_images(root, paths + copies))
    assignment = make_splits(dataset, SplitSpec()).assignment
    assert [path for path, fold in zip(dataset.paths, assignment, strict=True) if fold == "dropped"] == copies
    assert any(note.startswith("Dropped 2 images") for note in dataset.report.choices)

    write_folds(tmp_path, dataset.paths, list(get_labels(dataset).values()), dataset.groups, assignment)
    folds_csv = tmp_path / "folds.csv"
    for reloaded in (load_dataset(folds_csv, images=root), load_dataset(root, fold_file=folds_csv)):
        assert make_splits(reloaded, SplitSpec()).assignment == assignment
