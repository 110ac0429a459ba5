import json

import pytest

from augray.data.sources.sample_index import Sample
from augray.errors import InputError
from tests.data.directory_fixtures import make_paths


def format_json_lines(**columns):
    return "".join(
        json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in zip(*columns.values(), strict=True)
    )


def list_cells(index):
    return [f"{sample.label} {sample.fold}".strip() for sample in index.samples]


@pytest.mark.parametrize(
    "files",
    [
        {"val/val_annotations.txt": "0.png\tb\t0\t0\t9\t9\n1.png\ta\t0\t0\t9\t9\n"},
        {"val/labels.csv": "file,class\n0.png,b\n1.png,a\n"},
        {"val.csv": "file,class\nval/images/0.png,b\nval/images/1.png,a\n"},
    ],
)
def test_flat_validation_directory_is_labelled_by_its_annotations(build_index, files):
    index = build_index(make_paths("train/a/images", "train/b/images", "val/images", "test/images"), files)
    assert list_cells(index) == ["a train", "a train", "b train", "b train", "b test", "a test"]
    assert make_paths("test/images") in index.ignored_paths.values()


def test_submission_template_gives_no_labels(build_index):
    files = {"sample_submission.csv": "file,label\ntest/0.png,a\ntest/1.png,b\n"}
    assert list_cells(build_index(make_paths("train/a", "train/b", "test"), files)) == list("aabb")


def test_metadata_replaces_directories_that_are_not_classes(build_index):
    paths = make_paths("part0", "part1")
    index = build_index(
        [*paths, "part1/extra.png"], {"metadata.jsonl": format_json_lines(file_name=paths, label="abab")}
    )
    assert (list_cells(index), index.ignored_paths["in no table"]) == (list("abab"), ["part1/extra.png"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\n0.png,a\n1.png,b\n"),
        ("metadata.jsonl", format_json_lines(file_name=["0.png", "1.png"], label="ab")),
        ("_classes.csv", "filename, a, b, Unlabeled\n0.png, 1, 0, 0\n1.png, 0, 1, 0\n"),
    ],
)
def test_each_split_may_have_its_own_table(root, build_index, name, content):
    roles = ("train", "valid", "test")
    index = build_index(make_paths(*roles), {f"{role}/{name}": content for role in roles})
    assert list_cells(index) == ["a train", "b train", "a val", "b val", "a test", "b test"]
    assert build_index(**index.detected_settings).samples == index.samples


def test_missing_file_and_empty_label_in_metadata_are_kept_for_the_report(build_index):
    index = build_index(make_paths("train"), {"train/metadata.csv": "file,label\n0.png,a\n1.png,\n2.png,b\n"})
    assert (index.paths, list(index.invalid_files)) == (
        ["train/0.png", "train/2.png"],
        ["train/metadata.csv, line 3 (1.png)"],
    )


def test_label_column_selects_a_column_of_metadata(build_index):
    files = {f"{role}/metadata.csv": "file,stain\n0.png,a\n1.png,b\n" for role in ("train", "test")}
    with pytest.raises(InputError, match="Set label_column"):
        build_index(make_paths("train", "test"), files)
    assert list_cells(build_index(label_column="stain")) == ["a train", "b train", "a test", "b test"]


@pytest.mark.parametrize("name", ["metadata.csv", "info.csv"])
@pytest.mark.parametrize("column", ["label", "age"])
def test_table_that_agrees_with_the_directories_adds_its_groups(build_index, name, column):
    table = f"file,{column},patient\na/0.png,0,p\na/1.png,0,p\nb/0.png,1,q\n"
    assert build_index(make_paths("a", "b"), {name: table}).samples == [
        Sample("a/0.png", "a", "p"),
        Sample("a/1.png", "a", "p"),
        Sample("b/0.png", "b", "q"),
        Sample("b/1.png", "b"),
    ]


@pytest.mark.parametrize(("name", "column"), [("labels.csv", "label"), ("metadata.csv", "species")])
def test_table_that_may_be_about_something_else_raises_a_question(build_index, name, column):
    files = {name: f"file,{column}\na/0.png,x\na/1.png,y\nb/0.png,x\nb/1.png,y\n"}
    with pytest.raises(InputError, match="set label_column to none"):
        build_index(make_paths("a", "b"), files)
    assert list_cells(build_index(label_column="none")) == list("aabb")
    assert list_cells(build_index(target=name)) == list("xyxy")


def test_unrelated_tables_are_no_obstacle(build_index):
    files = {
        "counts.csv": "class,count\na,2\n",
        "empty.csv": "",
        "metadata.jsonl": '{"file_name": "a/0.png", "text": "x"}',
    }
    assert list_cells(build_index(make_paths("a", "b"), files)) == list("aabb")


def test_metadata_names_the_classes_of_directories_that_match_them(build_index):
    paths = make_paths("part0", "part1")
    assert list_cells(build_index(paths, {"metadata.jsonl": format_json_lines(file=paths, label="aabb")})) == list(
        "aabb"
    )


def test_metadata_whose_paths_name_no_image_stops_the_run(build_index):
    with pytest.raises(InputError, match="names no image"):
        build_index(make_paths("a", "b"), {"metadata.csv": "file,label\nx.png,a\n"})
    assert list_cells(build_index(label_column="none")) == list("aabb")


def test_one_hot_table_of_a_split_may_have_a_single_class(build_index):
    files = {"train/_classes.csv": "filename,a,b\n0.png,1,0\n1.png,0,1\n", "test/_classes.csv": "filename,a\n0.png,1\n"}
    assert list_cells(build_index([*make_paths("train"), "test/0.png"], files)) == ["a train", "b train", "a test"]
