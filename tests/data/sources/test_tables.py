import io
import json
import warnings

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from augray.config.data import SplitSpec
from augray.data.dataset_report import format_notes
from augray.data.sources.text_files import read_text
from augray.data.splits import make_splits
from augray.errors import InputError
from augray.publish.report.tables import write_folds
from tests.data.directory_fixtures import format_csv, get_labels, make_paths, write_file, write_images

LABELS = ["007", "NA", "1.10", "1.1", "Café, noir", "=1+1"]
HEADER = ["path", "label", "patient"]
ROWS = [[f"scans/é {number}.png", LABELS[number % 6], f"P{number % 12}"] for number in range(24)]


def encode_workbook(rows):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append(row)
        for cell in sheet[sheet.max_row]:
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
    workbook.save(content)
    return content.getvalue()


def encode_parquet(rows):
    content = io.BytesIO()
    parquet.write_table(pa.table({name: cells for name, *cells in zip(*rows, strict=True)}), content)
    return content.getvalue()


def format_csv_with_paths(transform_path):
    return format_csv([HEADER, *([transform_path(path), *rest] for path, *rest in ROWS)])


TABLE_VARIANTS = {
    "semicolons.csv": format_csv([HEADER, *ROWS], ";"),
    "tabs.tsv": format_csv([HEADER, *ROWS], "\t"),
    "tabs.txt": format_csv([HEADER, *ROWS], "\t"),
    "bom.csv": format_csv([HEADER, *ROWS]).encode("utf-8-sig"),
    "utf16.csv": format_csv([HEADER, *ROWS], "\t").encode("utf-16"),
    "windows.csv": format_csv([HEADER, *ROWS], ";", "\r\n"),
    "lines.jsonl": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "long-cell.csv": format_csv([[*HEADER, "note"], [*ROWS[0], "/9j" * 70_000], *ROWS[1:]]),
    "newline.csv": format_csv([[*HEADER, "note"], [*ROWS[0], "blurred,\nsee 2.png"], *ROWS[1:]]),
    "newline.parquet": encode_parquet([[*HEADER, "note"], *([*row, "blurred\nsee 2.png"] for row in ROWS)]),
    "blank-rows.csv": format_csv([[], HEADER, [], *ROWS[:5], ["", "", ""], *ROWS[5:], []]),
    "title.csv": format_csv([["Images"], ["Exported 2 May, 14:00"], [], HEADER, *ROWS], ";"),
    "headers.csv": format_csv([[" FILE NAME ", "Class ", "Patient_ID"], *ROWS]),
    "padded.csv": format_csv([HEADER, *([f" {cell} " for cell in row] for row in ROWS)]),
    "shuffled.csv": format_csv([HEADER[::-1], *(row[::-1] for row in reversed(ROWS))]),
    "joined.csv": format_csv([HEADER, *ROWS[:9], HEADER, *ROWS[7:]]),
    "backslashes.csv": format_csv_with_paths(lambda path: ".\\" + path.replace("/", "\\")),
    "other-machine.csv": format_csv_with_paths(lambda path: "C:\\Users\\me\\" + path.replace("/", "\\")),
    "bare-names.csv": format_csv_with_paths(lambda path: path.removeprefix("scans/").removesuffix(".png")),
    "sheet.xlsx": encode_workbook([["Labels"], [], HEADER, *ROWS]),
    "columns.parquet": encode_parquet([HEADER, *ROWS]),
}


def write_folds_csv(dataset, directory, folds=2):
    assignment = make_splits(dataset, SplitSpec(folds=folds)).assignment
    write_folds(directory, dataset.paths, list(get_labels(dataset).values()), dataset.groups, assignment)
    return (directory / "folds.csv").read_bytes()


@pytest.fixture
def reference_table(root):
    return write_file(write_images(root, [row[0] for row in ROWS]) / "reference.csv", format_csv([HEADER, *ROWS]))


@pytest.mark.parametrize("name", TABLE_VARIANTS)
def test_folds_are_independent_of_the_table_format(root, load_dataset, reference_table, name, tmp_path):
    assert write_folds_csv(load_dataset(write_file(root / name, TABLE_VARIANTS[name])), tmp_path) == write_folds_csv(
        load_dataset(reference_table), tmp_path
    )


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.sampled_from(["utf-8", "utf-16"]))
def test_unicode_text_round_trips(tmp_path_factory, label, encoding):
    content = f"path,label\na.png,{label}\n"
    assert read_text(str(write_file(tmp_path_factory.mktemp("text") / "a.csv", content.encode(encoding)))) == content


def test_labels_remain_text_and_selected_columns_are_reported(load_dataset, reference_table):
    dataset = load_dataset(reference_table)
    assert get_labels(dataset) == {path: label for path, label, _ in ROWS}
    assert 'Columns of reference.csv: path from "path", label from "label", group from "patient".' in format_notes(
        dataset.report
    )


def test_folds_csv_is_readable_as_a_table_and_as_a_fold_file(root, load_dataset, reference_table, tmp_path):
    expected_bytes = write_folds_csv(load_dataset(reference_table), tmp_path / "first")
    expected = make_splits(load_dataset(reference_table), SplitSpec(folds=2)).assignment
    file = tmp_path / "first" / "folds.csv"
    for dataset in (load_dataset(file, images=root), load_dataset(reference_table, fold_file=file)):
        assert make_splits(dataset, SplitSpec(seed=9)).assignment == expected
        assert write_folds_csv(dataset, tmp_path / "second", folds=None) == expected_bytes


def test_flat_directory_and_its_resolved_spec_use_its_only_table(root, load_dataset, reference_table):
    dataset = load_dataset(root)
    assert (
        get_labels(load_dataset(**dataset.spec.model_dump()))
        == get_labels(dataset)
        == get_labels(load_dataset(reference_table))
    )
    write_file(root / "other.csv", "x")
    with pytest.raises(InputError, match="Which table"):
        load_dataset(root)


@pytest.mark.parametrize("rows", ['1.png,b,"blurred\n2.png,a,\n3.png,b,\n', '1,b,"x\n2,a,\n', '1.png,b,"\n2.png,a,"\n'])
def test_unclosed_quote_is_rejected(root, load_dataset, rows):
    path = write_file(root / "labels.csv", f"path,label,note\n0.png,a,\n{rows}")
    with pytest.raises(InputError, match="an unclosed quote"):
        load_dataset(path)


def test_workbook_allows_extra_cells_but_not_a_second_sheet_of_images(root, load_dataset):
    workbook = openpyxl.Workbook()
    for row in [["file", "label"], ["a/0.png", "a", None, "blurry?"], ["b/0.png", "b"]]:
        workbook.active.append(row)
    workbook.create_sheet("test").append(["File", "Label"])
    workbook.save(file := write_images(root, make_paths("a", "b")) / "labels.xlsx")
    assert get_labels(load_dataset(file)) == {"a/0.png": "a", "b/0.png": "b"}
    workbook["test"].append(["a/1.png", "a"])
    workbook.save(file)
    with pytest.raises(InputError, match='sheets "Sheet", "test" have the same columns'):
        load_dataset(file)


def test_workbook_emits_no_library_warning(root, build_index):
    workbook = openpyxl.Workbook()
    for row in [["file", "label", "date"], ["0.png", "a", 1e12]]:
        workbook.active.append(row)
    workbook.active["C2"].number_format = "yyyy-mm-dd"  # openpyxl warns that the date is out of range.
    root.mkdir()
    workbook.save(root / "labels.xlsx")
    with warnings.catch_warnings(action="error"):
        assert build_index(["0.png"]).paths == ["0.png"]
