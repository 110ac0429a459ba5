import pytest

from tests.data.directory_fixtures import get_suggested_pattern, write_images


@pytest.mark.parametrize(
    "name", ["{label}/case{group}_{view}.png", "{label}/{group}-{view}.png", "{label}/{group}/{view}.png"]
)
def test_undeclared_group_warning_suggests_a_valid_pattern(root, load_dataset, name):
    paths = [name.format(label="ab"[group % 2], group=group, view=view) for group in range(8) for view in "xyz"]
    assert load_dataset(root, pattern=get_suggested_pattern(load_dataset(write_images(root, paths)))).report.groups == 8


def test_class_names_and_counters_cause_no_warning(root, load_dataset):
    paths = [f"{label}/{label}_train.{number}.png" for label in ("rot", "mirror", "rust") for number in range(9)]
    assert load_dataset(write_images(root, paths)).report.warnings == []


def test_exported_copies_cause_no_warning_about_their_shared_names(root, load_dataset):
    paths = [f"{'ab'[photo % 2]}/photo{photo}_rot{angle}.png" for photo in range(8) for angle in (10, 20)]
    report = load_dataset(write_images(root, paths)).report
    assert (report.groups, report.warnings) == (8, [])
