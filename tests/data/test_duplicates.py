import pytest
from PIL import Image

from augray.config.data import SplitSpec
from augray.data.duplicates import find_components
from augray.data.splits import make_splits
from augray.errors import InputError
from tests.data.directory_fixtures import encode_image, make_image, make_paths, write_file, write_images

IMAGE_SIZE = (64, 48)
DUPLICATE_TRANSFORMS = {
    "bytes.png": lambda image: image,
    "pixels.bmp": lambda image: image,
    "lossy.jpg": lambda image: image,
    "lossy.webp": lambda image: image,
    "half.png": lambda image: image.resize((32, 24)),
    "larger.jpg": lambda image: image.resize((200, 200)),
    "mirrored.png": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "rotated.jpg": lambda image: image.transpose(Image.Transpose.ROTATE_90),
}


@pytest.mark.parametrize("name", DUPLICATE_TRANSFORMS)
def test_duplicate_shares_the_fold_of_its_original(root, load_dataset, name):
    write_images(root, make_paths("a", "b", count=4), size=IMAGE_SIZE)
    write_file(root / "a" / name, DUPLICATE_TRANSFORMS[name](make_image("a/0.png", IMAGE_SIZE)))
    dataset = load_dataset(root)
    is_identical = name in ("bytes.png", "pixels.bmp")
    assert (dataset.report.duplicates if is_identical else dataset.report.near_duplicates) == [["a/0.png", f"a/{name}"]]
    for split in make_splits(dataset, SplitSpec(folds=4, repeats=3)).comparison:
        assert (0 in split.test_indices) == (4 in split.test_indices)


def test_folds_are_independent_of_the_training_size(root, load_dataset):
    write_images(root, make_paths("a", "b", count=6, suffix="jpg"), size=(300, 210))
    for number in range(4):
        write_file(root / f"a/small{number}.jpg", make_image(f"a/{number}.jpg", (300, 210)).resize((131, 90)))
    datasets = [load_dataset(root, size=size) for size in (8, 32, 224)]
    assert [len(dataset.report.near_duplicates) for dataset in datasets] == [4, 4, 4]
    assert len({tuple(make_splits(dataset, SplitSpec()).assignment) for dataset in datasets}) == 1


def test_near_copies_false_treats_near_duplicates_as_distinct(root, load_dataset):
    write_images(root, make_paths("b"))
    for quality in (80, 90):
        write_file(root / f"a/{quality}.jpg", make_image(0), quality=quality)
    with pytest.raises(InputError, match=r'class "a" has 1 distinct image.*near_copies'):
        make_splits(load_dataset(root), SplitSpec(folds=2))
    assert len(make_splits(load_dataset(root, near_copies=False), SplitSpec(folds=2)).comparison) == 2


def test_fixed_split_drops_exact_and_near_duplicates_of_held_out_images(root, load_dataset):
    write_images(root, make_paths("train/a", "train/b", "val/a", "test/a"))
    write_images(root, ["test/b/0.jpg"], size=(300, 300))
    write_file(root / "train/b/same.png", Image.open(root / "test/b/0.jpg"))
    write_file(root / "train/a/near.jpg", make_image("test/a/0.png"), quality=90)
    write_file(root / "train/a/leak.png", make_image("val/a/0.png"))
    dataset = load_dataset(root, size=16)
    splits = make_splits(dataset, SplitSpec())
    assert [dataset.paths[row] for row in splits.refit.train_indices] == make_paths("train/a", "train/b")
    assert (len(splits.refit.validation_indices), len(splits.refit.test_indices)) == (2, 3)
    for fragment in (
        "identical to a test image: train/b/same.png",
        "near copy among the test images: train/a/near.jpg",
        "a val image: train/a/leak.png",
    ):
        assert fragment in " ".join(splits.notes)


def test_predefined_folds_exclude_duplicates_of_test_images_from_training(root, load_dataset):
    paths = make_paths("a", "b", count=4)
    write_file(write_images(root, paths) / "a/1.png", make_image("a/0.png"))
    write_file(
        root / "labels.csv",
        "path,label,fold\n" + "".join(f"{path},{path[0]},{row % 2 + 1}\n" for row, path in enumerate(paths)),
    )
    splits = make_splits(load_dataset(root / "labels.csv"), SplitSpec())
    assert [(split.test_indices.tolist(), split.train_indices.tolist()) for split in splits.comparison] == [
        ([0, 2, 4, 6], [3, 5, 7]),
        ([1, 3, 5, 7], [2, 4, 6]),
    ]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [([], [0, 1, 2, 3, 4]), ([(4, 1), (3, 4), (3, 4)], [0, 1, 2, 1, 1]), ([(2, 3), (4, 0)], [0, 1, 2, 2, 0])],
)
def test_component_id_is_the_lowest_connected_row(pairs, expected):
    assert find_components(5, pairs).tolist() == expected


def test_many_identical_files_do_not_hide_a_near_duplicate(root, load_dataset):
    write_images(root, make_paths("b"))
    for suffix in ("PNG", "JPEG"):
        for number in range(12):  # Trailing bytes give each file its own digest.
            write_file(root / f"a/{number}.{suffix}", encode_image(make_image(0), suffix) + b"\0" * number)
    assert [len(paths) for paths in load_dataset(root).report.near_duplicates] == [24]
