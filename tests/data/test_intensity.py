import numpy as np
import pytest
import tifffile

from augray.config.preprocessing import Preprocessing
from augray.data.decoding import decode
from augray.errors import InputError
from tests.data.directory_fixtures import make_12_bit_array, make_paths, write_file

PATHS = make_paths("a", "b", count=4, suffix="tif")


def write_tiffs(root, arrays, paths=PATHS, **options):
    for path, array in zip(paths, arrays, strict=True):
        tifffile.imwrite(write_file(root / path, b""), array, **options)
    return root


@pytest.mark.parametrize("value", [-9999, -3.4028235e38, 9.97e36, np.nan, np.inf])
@pytest.mark.parametrize(("image_count", "row_count"), [(1, 1), (1, 20), (8, 15)])
def test_no_data_values_are_outside_the_range(root, load_dataset, value, image_count, row_count):
    arrays = [make_12_bit_array(path).astype(np.float32) / 4095 for path in PATHS]
    for array in arrays[:image_count]:
        array[:row_count] = value
    dataset = load_dataset(write_tiffs(root, arrays))
    assert dataset.preprocessing.intensity_range == pytest.approx((0, 1), abs=0.3)
    assert np.ptp(dataset.read_images([7], 24)[0, 15:]) > 50


def test_declared_no_data_value_is_excluded_even_if_it_is_no_outlier(root, load_dataset):
    arrays = [np.maximum(make_12_bit_array(path), 300) for path in PATHS]
    arrays[0][:2] = 1
    write_tiffs(root, arrays, extratags=[(42113, "s", 0, "1", True)])
    assert load_dataset(root).preprocessing.intensity_range[0] >= 300


def test_rare_hot_pixels_are_clipped_and_common_ones_need_a_range(root, load_dataset):
    arrays = [make_12_bit_array(path) for path in PATHS]
    arrays[0][0, :2] = 40_000, 65_535
    assert load_dataset(write_tiffs(root, arrays)).preprocessing.intensity_range[1] <= 4095
    for number, array in enumerate(arrays):
        array[0, :2] = 30_000 + 1000 * number
    with pytest.raises(InputError, match=r"If those are defects, set intensity_range.*If they are signal"):
        load_dataset(write_tiffs(root, arrays))


def test_bright_spots_and_empty_fields_share_one_scale(root, load_dataset):
    rng, distances = np.random.default_rng(0), np.hypot(*np.mgrid[-12:12, -12:12])
    spots = [9000 * np.exp(-(distances**2) / 8) * path.startswith("a") for path in PATHS]
    arrays = [(rng.normal(100, 5, (24, 24)) + spot).astype(np.uint16) for spot in spots]
    dataset = load_dataset(write_tiffs(root, arrays))
    assert dataset.preprocessing.intensity_range == (np.min(arrays), np.max(arrays))
    assert decode(arrays[-1], dataset.preprocessing).max() < 3


@pytest.mark.parametrize(("training_factor", "new_factor"), [(1, 16), (16, 1), (1, 4), (1, 1 / 4095)])
@pytest.mark.parametrize("is_range_given", [False, True])
def test_image_on_another_scale_is_rejected_with_both_ranges(
    root, load_dataset, training_factor, new_factor, is_range_given
):
    write_tiffs(root, [make_12_bit_array(path) * training_factor for path in PATHS])
    intensity_range = (0, 4095 * training_factor) if is_range_given else None
    preprocessing = load_dataset(root, intensity_range=intensity_range).preprocessing
    assert np.ptp(decode(make_12_bit_array("new") * training_factor, preprocessing)) > 100
    with pytest.raises(InputError, match=r"run from \S+ to \S+, but .* from \S+ to \S+\. Convert"):
        decode(make_12_bit_array("new") * new_factor, preprocessing)


def test_narrow_window_accepts_images_like_the_training_images(root, load_dataset):
    dataset = load_dataset(write_tiffs(root, map(make_12_bit_array, PATHS)), intensity_range=(1900, 2000))
    assert np.ptp(decode(make_12_bit_array("new"), dataset.preprocessing)) == 255


@pytest.mark.parametrize(("intensity_range", "factor"), [((0, 4095), 16), (None, 1)])
def test_model_without_a_value_scale_rejects_saturated_and_black_images(intensity_range, factor):
    with pytest.raises(InputError, match="values run from"):
        decode(make_12_bit_array(0) * factor, Preprocessing(size=24, channels=1, intensity_range=intensity_range))


@pytest.mark.parametrize("directory", ["train", "test"])
def test_mixed_scales_are_rejected_unless_a_range_is_set(root, load_dataset, directory):
    paths = [f"train/{path}" for path in PATHS]
    write_tiffs(root, map(make_12_bit_array, paths), paths)
    write_tiffs(root, [make_12_bit_array(0) * 16, make_12_bit_array(1)], [f"{directory}/a/x.tif", "test/b/0.tif"])
    with pytest.raises(InputError, match=r"1 file.*\n.*x\.tif: its values run from.*intensity_range"):
        load_dataset(root)
    assert len(load_dataset(root, intensity_range=(0, 65535)).read_images(range(10), 24)) == 10
