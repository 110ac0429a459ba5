import pytest

from augray.data.sources import discovery
from augray.data.sources.sample_index import Sample, SampleIndex
from augray.errors import InputError
from tests.data.directory_fixtures import make_image, write_file, write_images


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), ("empty", "contains no images"), ("a.zip", "Extract it"), ("a.png", "single image")],
)
def test_path_without_a_dataset_is_rejected(root, load_dataset, name, message):
    write_file(root / "a.zip", "x")
    write_file(root / "a.png", make_image(0))
    (root / "empty").mkdir()
    with pytest.raises(InputError, match=message):
        load_dataset(root / name)


def test_added_layout_reader_is_used_and_its_index_is_normalized(root, load_dataset, monkeypatch):
    def read_manifest_layout(source):
        if not source.location.endswith(".manifest"):
            return None
        return SampleIndex(str(root), [Sample("1.png", " dog "), Sample("0.png", "cat")])

    monkeypatch.setattr(discovery, "LAYOUT_READERS", (read_manifest_layout, *discovery.LAYOUT_READERS))
    dataset = load_dataset(write_file(write_images(root, ["0.png", "1.png"]) / "pets.manifest", ""))
    assert (dataset.paths, dataset.classes) == (["0.png", "1.png"], ("cat", "dog"))
