import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import get_labels, write_file, write_images


@pytest.mark.parametrize("prefix", ["../input/leaves/", "C:\\Users\\ME\\"])
def test_external_path_must_end_in_a_full_relative_path_ignoring_case(root, load_dataset, prefix):
    table = f"file,label\n{prefix}A/0.PNG,a\n{prefix}b/0.png,b\n"
    write_images(root, ["a/0.png", "b/0.png", "b/1.png"])
    assert get_labels(load_dataset(write_file(root / "labels.csv", table))) == {"a/0.png": "a", "b/0.png": "b"}
    with pytest.raises(InputError, match=r"c/1\.png"):
        load_dataset(write_file(root / "labels.csv", f"{table}{prefix}c/1.png,a\n"))


@pytest.mark.parametrize(
    ("cell", "path"),
    [
        ("/data/upload/1/0a1b2c3d-my_leaf.jpg", "photos/my leaf.jpg"),
        ("/data/upload/1/0a1b2c3d-leaf.jpg", "images/0a1b2c3d-leaf.jpg"),
        ("http://localhost:8080/data/upload/1/0a1b2c3d-leaf.jpg", "leaf.jpg"),
        ("/data/local-files/?d=project/photos/my%20leaf.jpg", "photos/my leaf.jpg"),
        ("/data/local-files/?d=leaf.jpg", "photos/leaf.jpg"),
    ],
)
def test_label_studio_paths_are_resolved(build_index, cell, path):
    index = build_index([path], {"export.csv": f"annotator,choice,id,image\n1,rust,1,{cell}\n"})
    assert [(sample.path, sample.label) for sample in index.samples] == [(path, "rust")]
