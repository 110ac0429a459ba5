import shutil

import numpy as np
import pytest
from PIL import Image

import augray


def write_smooth_images(directory, rng):
    directory.mkdir(parents=True)
    for index in range(3):
        image = Image.fromarray(rng.integers(30, 225, (5, 5, 3), np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)
        image.save(directory / f"{index}.png")


@pytest.mark.parametrize("folds", [None, 2])
def test_duplicates_of_held_out_images_are_not_augmented(tmp_path, folds):
    data, rng = tmp_path / "data", np.random.default_rng(0)
    for name in ("train/a", "train/b", "val/a", "val/b", "test/a", "test/b"):
        write_smooth_images(data / name, rng)
    shutil.copy(data / "val/a/0.png", data / "train/a/exact_duplicate.png")
    Image.open(data / "test/a/0.png").save(data / "train/a/near_duplicate.jpg", quality=95)
    assert augray.augment(data, methods="contour", folds=folds, out=tmp_path / "out", quiet=True) == 6
