import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from augray.errors import InputError
from tests.data.directory_fixtures import encode_image, get_labels, make_image, read_pixels

FEATURES = {
    "info": {"features": {"image": {"_type": "Image"}, "label": {"names": ["ash", "elm"], "_type": "ClassLabel"}}}
}


def write_shard(path, labels, names=None, **columns):
    names = names or [None] * len(labels)
    images = [{"bytes": encode_image(make_image((path.name, row))), "path": name} for row, name in enumerate(names)]
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"image": images, "label": labels, **columns}, metadata={"huggingface": json.dumps(FEATURES)})
    parquet.write_table(table, path)
    return path


def test_shards_give_splits_and_class_names(root, load_dataset):
    for name in ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"):
        write_shard(root / f"data/{name}.parquet", [0, 1])
    write_shard(root / "data/test-00000-of-00001.parquet", [1, -1])
    dataset = load_dataset(root)
    assert (dataset.report.roles, dataset.classes) == ({"train": 4, "val": 2, "test": 1}, ("ash", "elm"))
    assert dataset.spec.path == str(root)
    assert get_labels(load_dataset(**dataset.spec.model_dump())) == get_labels(dataset)


def test_images_are_unpacked_once_per_content(root, load_dataset, executor, cache_directory, monkeypatch):
    path = write_shard(root / "a.parquet", [0, 1])
    dataset = load_dataset(path)
    assert np.array_equal(read_pixels(dataset, executor.store)[1], make_image(("a.parquet", 1)))
    with monkeypatch.context() as patch:
        patch.setattr(
            "augray.data.sources.embedded_parquet._write_images", lambda *arguments: pytest.fail("unpacked twice")
        )
        assert load_dataset(path).paths == dataset.paths
    assert len(load_dataset(write_shard(path, [0, 1, 1]))) == 3


def test_failed_unpacking_leaves_nothing(root, build_index, cache_directory, monkeypatch):
    def fill_disk(shard, column, directory):
        (directory / "0.png").touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("augray.data.sources.embedded_parquet._write_images", fill_disk)
    write_shard(root / "a.parquet", [0, 1])
    with pytest.raises(InputError, match=r"No space left.*AUGRAY_CACHE"):
        build_index()
    assert list((cache_directory / "unpacked").iterdir()) == []


def test_names_stay_distinct_and_inside_the_cache(root, load_dataset):
    write_shard(
        root / "a.parquet", [0, 1, 0, 1], ["x/0.png", "y/0.png", "../../1.png", "n" * 300], patient=list("ppqq")
    )
    dataset = load_dataset(root)
    assert sorted(path.split("/", 1)[1] for path in dataset.paths) == ["0.png", "0000003.png", "1.png", "row 1/0.png"]
    assert dataset.report.groups == 2


def test_plain_binary_column_holds_images(root, load_dataset):
    root.mkdir()
    images = [encode_image(make_image(row), "JPEG") for row in range(2)]
    parquet.write_table(pa.table({"md5": [b"1" * 16] * 2, "content": images, "class": ["a", "b"]}), root / "a.parquet")
    assert load_dataset(root).classes == ("a", "b")


def test_several_configurations_raise_a_question(root, build_index):
    for name in ("full", "small"):
        write_shard(root / name / "train-0.parquet", [0, 1])
    with pytest.raises(InputError, match='"full", "small"'):
        build_index()
