import numpy as np
import pytest
from PIL import Image, ImageDraw

from augray.config.data import SplitSpec
from augray.data.splits import make_splits
from tests.data.directory_fixtures import make_paths, make_texture, write_file

TRANSFORMS = {
    "cropped.png": lambda pixels: pixels[10:85, 4:80],
    "enlarged.jpg": lambda pixels: Image.fromarray(pixels[8:, :-12]).resize((96, 96)),
    "wrapped.png": lambda pixels: np.roll(pixels, (3, -2), (0, 1)),
    "filled.png": lambda pixels: np.pad(pixels, ((9, 0), (14, 0)))[:96, :96],
    "normalized.png": lambda pixels: (pixels[6:, 6:] * 0.7 + 20).astype(np.uint8),
}


def write_textures(root, paths):
    for path in paths:
        write_file(root / path, make_texture(path))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_shifted_copy_shares_the_group_of_its_original(root, load_dataset, name):
    write_textures(root, make_paths("a", "b", count=4))
    write_file(root / "a" / name, TRANSFORMS[name](make_texture("a/0.png")))
    dataset = load_dataset(root)
    assert (dataset.report.shifted_duplicates, dataset.report.near_duplicates) == ([["a/0.png", f"a/{name}"]], [])
    assert dataset.split_group_ids[0] == dataset.split_group_ids[4]


@pytest.mark.parametrize(("near_copies", "is_dropped"), [(True, True), ("aligned", False), (False, False)])
def test_crop_of_a_test_image_is_dropped_unless_the_search_is_disabled(root, load_dataset, near_copies, is_dropped):
    write_textures(root, make_paths("train/a", "train/b", "test/a", "test/b", count=3))
    write_file(root / "train/a/crop.png", make_texture("test/a/0.png")[8:, 8:])
    dataset = load_dataset(root, near_copies=near_copies)
    assert (make_splits(dataset, SplitSpec(folds=2)).assignment[3] == "dropped") == is_dropped
    assert (dataset.report.shifted_duplicates is not None) == is_dropped


def test_repeated_patterns_and_moved_shapes_are_distinct(root, load_dataset):
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:64, :64]
    for number in range(6):
        grid = 128 + 45 * np.sin((columns + 2 * number) / 2.5) + 45 * np.sin(rows / 3)
        write_file(root / f"grid/{number}.png", (grid + rng.normal(0, 3, grid.shape)).astype(np.uint8))
        shape = Image.new("L", (64, 64))
        ImageDraw.Draw(shape).polygon(np.add([12, 14, 40, 20, 22, 44], 2 * number).tolist(), fill=200)
        write_file(root / f"shape/{number}.png", shape)
    assert load_dataset(root).report.shifted_duplicates == []
