import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import make_paths


def list_labels(index):
    return [sample.label for sample in index.samples]


def test_spellings_of_a_whole_number_are_one_class(index_columns):
    labels = ["1", "1.0", "1.1", "1.10", "007", "7", "2.0"]
    assert list_labels(index_columns({"label": labels})) == ["1", "1", *labels[2:]]
    assert list_labels(index_columns({"label": labels}, rename={"1": "a"}))[:2] == ["a", "a"]
    assert list_labels(index_columns({"label": labels}, rename={"1.0": "a"}))[:2] == ["1", "a"]


@pytest.mark.parametrize(
    "cell",
    [
        "rust scab",
        "rust, scab",
        "rust+scab",
        "rust;mould",
        "blight|mould",
        "rust_scab",
        "rust and scab",
        "['rust', 'scab']",
    ],
)
def test_several_labels_in_a_cell_need_a_key(index_columns, cell):
    columns = {"label": ["rust", "scab", cell]}
    with pytest.raises(InputError, match=r"1 image may have several labels.*combined_labels"):
        index_columns(columns)
    assert list_labels(index_columns(columns, combined_labels=True)) == columns["label"]
    assert list_labels(index_columns(columns, leave_out=[cell])) == ["rust", "scab"]


@pytest.mark.parametrize("cell", ["leaf rust", "no rust", "rust, severe", "3+4"])
def test_name_that_contains_another_is_one_label(index_columns, cell):
    assert cell in list_labels(index_columns({"label": ["rust", "scab", cell]}))


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled", "not labelled", "unsorted"])
def test_placeholder_is_no_class_unless_renamed(build_index, name):
    index = build_index(make_paths("a", "unknown", name))
    assert (set(list_labels(index)), make_paths(name) in index.ignored_paths.values()) == ({"a", "unknown"}, True)
    assert name in list_labels(build_index(rename={name: name}))


def test_image_whose_raters_disagree_is_invalid(build_index):
    table = "file,label,rater\n0.png,a,A\n0.png,b,B\n1.png,b,A\n1.png,b,B\n2.png,a,A\n"
    index = build_index(["0.png", "1.png", "2.png"], {"labels.csv": table})
    assert (index.paths, list(index.invalid_files)) == (["1.png", "2.png"], ["0.png"])
    assert build_index(rename={"b": "a"}).invalid_files == {}


def test_one_hot_columns_are_labels_but_attributes_are_not(index_columns):
    index = index_columns({"MEL": ["1.0", "0.0", "0.0"], "NV": ["0.0", "1.0", "1.0"]})
    assert (list_labels(index), index.detected_settings) == (["MEL", "NV", "NV"], {"path_column": "file"})
    with pytest.raises(InputError, match="which column contains the label"):
        index_columns({"male": "1100", "smoker": "1010"})
