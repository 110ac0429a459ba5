import pytest

from tests.data.directory_fixtures import get_labels, make_paths, write_file, write_images


@pytest.mark.parametrize("line", ["{}/{}", "{0}/{1} {0}"])
def test_list_files_may_omit_image_suffixes(root, load_dataset, line):
    write_images(root, make_paths("a", "b"))
    for number, role in enumerate(["train", "test"]):
        write_file(root / f"{role}.txt", "\n".join(line.format(label, number) for label in "ab"))
    dataset = load_dataset(root)
    assert dataset.roles == ["train", "train", "test", "test"]
    assert get_labels(dataset) == {"a/0.png": "a", "b/0.png": "b", "a/1.png": "a", "b/1.png": "b"}


def test_list_files_may_have_titles_spaces_and_backslashes(root, load_dataset):
    write_images(root, ["x/my 0.png", "x/1.png", "x/2.png", "x/3.png"])
    write_file(root / "train.txt", "Training set\r\nx\\my 0.png\tred oak\r\n\r\nx/1.png  ash \r\n".encode("utf-16"))
    write_file(root / "test.txt", "x/2.png,ash\n")
    dataset = load_dataset(root)
    assert get_labels(dataset) == {"x/1.png": "ash", "x/my 0.png": "red oak", "x/2.png": "ash"}
    assert (dataset.roles, dataset.report.passed_over) == (["train", "train", "test"], {"in no list": ["x/3.png"]})
