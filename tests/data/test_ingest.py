import shutil

import cloudpickle
import numpy as np
import pytest

from augray.config.data import DataSpec
from augray.data import files
from augray.data.ingest import ingest_dataset
from augray.errors import InputError
from tests.data.directory_fixtures import (
    encode_image,
    get_labels,
    get_shard_keys,
    make_12_bit_array,
    make_image,
    make_paths,
    read_pixels,
    write_file,
    write_images,
)


def test_class_missing_from_the_test_set_shifts_no_label(root, load_dataset):
    dataset = load_dataset(write_images(root, make_paths("train/a", "train/b", "train/c", "test/c")))
    assert get_labels(dataset) == {path: path.split("/")[1] for path in dataset.paths}


def test_class_only_in_the_test_set_is_rejected(root, load_dataset):
    write_images(root, make_paths("train/a", "train/b", "test/a", "test/z"))
    with pytest.raises(InputError, match=r'"z".*leave_out'):
        load_dataset(root)
    assert load_dataset(root, leave_out=["z"]).classes == ("a", "b")


def test_numeric_class_names_are_sorted_in_natural_order(root, load_dataset):
    dataset = load_dataset(write_images(root, make_paths("1", "10", "100", "2")))
    assert dataset.classes == ("1", "2", "10", "100")
    assert get_labels(dataset) == {path: path.split("/")[0] for path in dataset.paths}


SPLIT_PATHS = make_paths("train/a", "train/b", "test/a", "test/b")


def test_mixed_modes_and_sizes_become_one_array(root, load_dataset, executor):
    images = [
        make_image(0),
        make_image(1, (50, 20), 1),
        make_image(2, (30, 30)).convert("RGBA"),
        make_image(3).convert("P"),
    ]
    for path, image in zip(make_paths("a", "b"), images, strict=True):
        write_file(root / path, image)
    dataset = load_dataset(root, size=16)
    pixels = read_pixels(dataset, executor.store)
    assert pixels.shape == (4, 16, 16, 3)
    assert np.array_equal(pixels[[3, 1]], dataset.read_images([3, 1], 16))


def test_stored_size_exceeds_native_size_only_with_augment_size(root, executor):
    spec = DataSpec(path=write_images(root, make_paths("a", "b")))
    size_options = [{"size": 16}, {"size": 64}, {"size": 16, "augment_size": 40}]
    assert [ingest_dataset(spec, executor, **sizes).preprocessing.size for sizes in size_options] == [16, 24, 40]


def test_high_bit_depth_images_share_one_intensity_range(root, load_dataset, executor):
    write_file(root / "a/0.png", np.linspace(100, 4000, 576).astype(np.uint16).reshape(24, 24))
    write_file(root / "b/0.tif", np.full((24, 24), 1400, np.uint16))
    write_file(root / "b/1.png", np.full((24, 24), 77, np.uint8))
    dataset = load_dataset(root)
    assert dataset.preprocessing.intensity_range == (100, 4000)
    assert [(image.min(), image.max()) for image in read_pixels(dataset, executor.store)] == [
        (0, 255),
        (85, 85),
        (77, 77),
    ]
    assert read_pixels(load_dataset(root, intensity_range=(0, 7000)), executor.store)[1].max() == 51


def test_held_out_images_do_not_affect_preprocessing_or_training_shards(root, load_dataset):
    for path in SPLIT_PATHS:
        write_file(root / path, make_12_bit_array(path))
    before = load_dataset(root)
    write_images(root, make_paths("test/b", count=9), size=(90, 90))
    write_file(root / "test/a/0.png", np.full((24, 24), 60000, np.uint16))
    after = load_dataset(root)
    assert (after.preprocessing, after.classes, after.paths[:4]) == (
        before.preprocessing,
        before.classes,
        before.paths[:4],
    )
    assert get_shard_keys(after)[0] == get_shard_keys(before)[0]
    assert get_shard_keys(after)[1] != get_shard_keys(before)[1]


def test_invalid_files_are_reported_together_and_can_be_skipped(root, load_dataset, executor):
    clean = load_dataset(write_images(root, make_paths("a", "b"), channels=1))
    write_file(root / "a/cut.jpg", encode_image(make_image(0, (200, 200), 1), "JPEG")[:-500])
    write_file(root / "a/empty.png", b"")
    write_file(root / "b/page.jpg", "<html>")
    (root / "b/link.png").symlink_to(root / "missing.png")
    with pytest.raises(InputError) as error:
        load_dataset(root)
    for fragment in (
        "4 files",
        "cut.jpg: it is damaged",
        "empty.png: it is empty",
        "page.jpg: it is not",
        "link.png: there",
    ):
        assert fragment in str(error.value)
    dataset = load_dataset(root, skip_bad=True)
    assert (get_shard_keys(dataset), len(dataset.report.bad_files)) == (get_shard_keys(clean), 4)


def test_rerun_opens_no_image_even_after_pixels_are_pruned(root, load_dataset, executor, monkeypatch):
    write_images(root, make_paths("a", "b"))
    write_file(root / "a/copy.jpg", make_image("a/0.png"), quality=90)
    first = load_dataset(root)
    pixels = read_pixels(first, executor.store)
    shutil.rmtree(f"{executor.store.root}/pixels")
    executor.computed_keys.clear()
    with monkeypatch.context() as patched:
        patched.delattr(files, "read_bytes")
        second = load_dataset(root)
    assert (executor.computed_keys, second.report) == ([], first.report)
    executor.complete_tasks("", cloudpickle.loads(cloudpickle.dumps(second.build_decode_tasks(24))))
    assert np.array_equal(read_pixels(second, executor.store), pixels)
