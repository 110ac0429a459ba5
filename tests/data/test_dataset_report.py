from augray.data.dataset_report import format_notes
from tests.data.directory_fixtures import make_12_bit_array, make_image, make_paths, write_file, write_images


def test_duplicates_with_conflicting_labels_are_reported(root, load_dataset):
    write_file(write_images(root, make_paths("a", "b")) / "b/copy.png", make_image("a/0.png"))
    report = load_dataset(root).report
    assert report.conflicts == [{"paths": ["a/0.png", "b/copy.png"], "labels": ["a", "b"]}]
    assert any("a/0.png is a, b/copy.png is b" in note for note in format_notes(report))


def test_range_that_reduces_contrast_causes_a_warning(root, load_dataset):
    for path in make_paths("a", "b"):
        write_file(root / path, make_12_bit_array(path))
    assert load_dataset(root).report.warnings == []
    assert "grey levels" in load_dataset(root, intensity_range=(0, 65535)).report.warnings[0]
