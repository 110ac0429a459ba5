import numpy as np
import pytest

from augray.config.data import DataSpec, SplitSpec
from augray.data.ingest import ingest_dataset
from augray.data.splits import make_splits
from augray.errors import InputError
from tests.data.directory_fixtures import make_12_bit_array, make_image, make_paths, write_file, write_images


@pytest.mark.parametrize("size", [(900, 12), (12, 900)])
def test_extreme_aspect_ratio_needs_a_region_or_an_explicit_fit(root, load_dataset, size):
    write_images(root, make_paths("a", "b"), size=size)
    for settings in ({}, {"fit": "crop"}):
        with pytest.raises(InputError, match=rf"{size[0]}×{size[1]}.*region.*fit"):
            load_dataset(root, **settings)
    for settings in ({"fit": "squash"}, {"region": (0, 0, 12, 12)}):
        assert load_dataset(root, **settings).report.warnings == []


def test_stray_banner_is_listed(root, load_dataset):
    write_images(write_images(root, make_paths("a", "b", count=12)), ["a/banner.png"], size=(900, 12))
    assert "a/banner.png" in load_dataset(root).report.warnings[0]


def test_classes_that_decode_to_the_same_blank_image_are_rejected(root, load_dataset):
    for path in make_paths("a", "b", count=3):
        write_file(root / path, np.pad(make_image(path, channels=1), 8))
    with pytest.raises(InputError, match=r'"a", "b" are blank.*Change region'):
        load_dataset(root, region=(0, 0, 8, 8))


def test_test_fraction_images_do_not_affect_the_preprocessing(root, executor):
    paths, split_spec = make_paths("a", "b", count=5), SplitSpec(folds=2, test_fraction=0.6)

    def ingest():
        dataset = ingest_dataset(DataSpec(path=root), executor, size=64, split_spec=split_spec)
        return dataset, make_splits(dataset, split_spec).refit.test_indices.tolist()

    for path in paths:
        write_file(root / path, make_12_bit_array(path))
    before, test_rows = ingest()
    write_images(root, [paths[row] for row in test_rows[1:]], size=(50, 50))
    write_file(root / paths[test_rows[0]], np.tile(make_12_bit_array("bright") * 2, (2, 2)))
    after, new_test_rows = ingest()
    assert (after.preprocessing, after.native_size, new_test_rows) == (before.preprocessing, 24, test_rows)
