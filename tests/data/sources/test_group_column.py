import pytest

from augray.errors import InputError

LABELS = [label for label in "abcd" for _ in range(6)]
PAIRS = [f"v{row // 2}" for row in range(24)]


def count_groups(index):
    return len({sample.group for sample in index.samples} - {""})


@pytest.mark.parametrize("name", ["video", "video_id", "LeafID", "nest id"])
def test_identifier_that_keeps_to_one_label_is_the_group(index_columns, name):
    assert count_groups(index_columns({"label": LABELS, name: PAIRS})) == 12


def test_video_with_several_labels_is_a_group(index_columns):
    assert count_groups(index_columns({"label": "ab" * 12, "video_id": PAIRS})) == 12


@pytest.mark.parametrize("name", ["Baum", "subclass_id"])
def test_other_column_that_keeps_to_one_label_raises_a_question(index_columns, name):
    columns = {"label": LABELS, name: PAIRS}
    with pytest.raises(InputError, match=f'"{name}" a group.*group_column'):
        index_columns(columns)
    assert count_groups(index_columns(columns, group_column=name)) == 12
    assert count_groups(index_columns(columns, group_column="none")) == 0


@pytest.mark.parametrize(
    "cells",
    [
        [row // 6 for row in range(24)],  # A class number.
        [row // 12 for row in range(24)],  # A coarser class.
        [row % 5 for row in range(24)],  # Unrelated to the label.
        [0, *range(23)],  # One repeat by chance.
    ],
)
def test_column_that_does_not_subdivide_the_labels_is_no_group(index_columns, cells):
    assert count_groups(index_columns({"label": LABELS, "other_id": cells})) == 0


def test_subclass_beside_a_declared_group_raises_no_question(index_columns):
    index = index_columns({"label": LABELS, "patient": range(24), "subtype": PAIRS})
    assert index.detected_settings["group_column"] == "patient"


def test_spellings_of_a_number_or_an_accent_are_one_group(index_columns):
    patients = ["1", "1.0", "Zo\N{LATIN SMALL LETTER E WITH ACUTE}", "Zoe\N{COMBINING ACUTE ACCENT}"]
    assert count_groups(index_columns({"label": "abab", "patient": patients})) == 2


def test_group_is_detected_when_file_names_give_the_labels(build_index):
    paths = [f"{label}.{row}.png" for row, label in enumerate(LABELS)]
    table = "file,leaf_id\n" + "".join(f"{path},{leaf}\n" for path, leaf in zip(paths, PAIRS, strict=True))
    assert count_groups(build_index(paths, {"a.csv": table}, "a.csv", pattern=r"^(?P<label>\w+)")) == 12
