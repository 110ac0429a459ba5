import pytest

from augray.config.data import DataSpec
from augray.data.sources.label_table import read_label_table
from augray.errors import InputError
from tests.data.directory_fixtures import make_image, make_paths, write_file, write_images


def test_fold_file_must_cover_every_image(root, load_dataset):
    write_images(root, make_paths("a", "b"))
    with pytest.raises(InputError, match=r"b/1\.png: folds\.csv assigns it no fold"):
        load_dataset(
            root, fold_file=write_file(root.parent / "folds.csv", "file,fold\na/0.png,1\na/1.png,2\nb/0.png,1\n")
        )


def test_invalid_rows_are_reported_together_and_can_be_skipped(root, load_dataset):
    write_images(root, make_paths("a", "b"))
    rows = "a/0.png,a\nb/0.png,b\nc/0.png,a\na/1.png,\n1.png,b\n,a\n"
    path = write_file(root / "labels.csv", "path,label\n" + rows)
    with pytest.raises(InputError) as error:
        load_dataset(path)
    for fragment in (
        "c/0.png: there is no such file",
        "line 5 (a/1.png)",
        "could be a/1.png, b/1.png",
        "line 7",
        "skip_bad",
    ):
        assert fragment in str(error.value)
    assert load_dataset(path, skip_bad=True).paths == ["a/0.png", "b/0.png"]


def test_prediction_reads_a_table_without_labels(root):
    path = write_file(write_images(root, ["a.png"]) / "new.csv", "filename,group\na.png,control\n")
    index = read_label_table(str(path), DataSpec(path=path), needs_labels=False)
    assert [(sample.path, sample.label) for sample in index.samples] == [("a.png", "")]


def test_fold_file_may_omit_ignored_images(root, load_dataset):
    write_file(write_images(root, make_paths("a", "b", "c")) / "a/icon.png", make_image("icon", size=(8, 8)))
    folds = write_file(root.parent / "folds.csv", "file,fold\na/0.png,0\na/1.png,1\nb/0.png,0\nb/1.png,1\n")
    assert load_dataset(root, fold_file=folds, leave_out=["c"], min_side=16).predefined_folds == ["0", "1", "0", "1"]


def test_fold_column_none_does_not_disable_fold_file(root, load_dataset):
    write_images(root, make_paths("a", "b"))
    folds = write_file(
        root.parent / "folds.csv", "file,fold\na/0.png,train\na/1.png,test\nb/0.png,train\nb/1.png,test\n"
    )
    assert load_dataset(root, fold_file=folds, fold_column="none").roles == ["train", "train", "test", "test"]
