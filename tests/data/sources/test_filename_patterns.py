import pytest

from augray.config.data import DataSpec
from augray.errors import InputError
from tests.data.directory_fixtures import write_images


def test_flat_directory_requires_a_matching_pattern(root, load_dataset):
    write_images(root, ["cat.1.png", "dog.1.png"])
    with pytest.raises(InputError, match=r"cat\.1\.png, set pattern"):
        load_dataset(root)
    with pytest.raises(InputError, match="matches no file"):
        load_dataset(root, pattern="(?P<label>bird)")
    assert load_dataset(root, pattern=r"(?P<label>\w+)\.").classes == ("cat", "dog")


@pytest.mark.parametrize("pattern", ["(", "cat", "(?P<lable>.)"])
def test_pattern_must_be_a_regular_expression_with_supported_group_names(pattern):
    with pytest.raises(ValueError, match=r"regular expression|label, group or id"):
        DataSpec(path="x", pattern=pattern)
