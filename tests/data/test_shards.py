import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import get_shard_keys, make_image, make_paths, write_file, write_images


def test_shards_are_bounded_cover_every_row_and_have_one_role(root, load_dataset):
    dataset = load_dataset(
        write_images(root, make_paths("train/a", "train/b", count=130) + make_paths("test/a"), size=(4, 4))
    )
    assert [(shard.start, shard.stop) for shard in dataset.get_shards(4)] == [(0, 256), (256, 260), (260, 262)]
    assert max(shard.stop - shard.start for shard in dataset.get_shards(512)) * 512 * 512 * 3 <= 8 * 2**20


def test_file_modified_during_a_run_is_not_stored_under_its_old_key(root, load_dataset, executor):
    dataset = load_dataset(write_images(root, make_paths("a", "b")))
    write_file(root / "a/0.png", make_image("other"))
    with pytest.raises(InputError, match=r"a/0\.png was modified during the run"):
        executor.complete_tasks("", dataset.build_decode_tasks(12))


def test_shard_keys_depend_on_content_and_preprocessing_but_not_paths(root, load_dataset):
    keys = get_shard_keys(load_dataset(write_images(root, make_paths("a", "b"))))
    assert get_shard_keys(load_dataset(root, fit="pad")) != keys
    (root / "b").rename(root / "c")
    assert get_shard_keys(load_dataset(root.rename(root.with_name("moved")))) == keys
