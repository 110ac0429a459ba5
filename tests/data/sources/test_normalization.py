import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import make_paths, write_images


def test_validation_images_replace_a_missing_test_set(root, load_dataset):
    dataset = load_dataset(write_images(root, make_paths("train/a", "train/b", "valid/a", "valid/b")))
    assert dataset.report.roles == {"train": 4, "test": 4}


@pytest.mark.parametrize("spelling", ["Leaf rust", "leafrust", "leaf_rust"])
def test_labels_that_differ_only_in_case_or_spacing_are_rejected(load_dataset, write_table, spelling):
    path = write_table("file,class", ["leaf rust", "leaf\N{NO-BREAK SPACE} rust", spelling, "healthy"])
    with pytest.raises(InputError, match="differ only in case or spacing"):
        load_dataset(path)
    assert load_dataset(path, rename={spelling: "leaf rust"}).report.classes == {"healthy": 1, "leaf rust": 3}
