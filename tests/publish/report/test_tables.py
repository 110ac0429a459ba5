import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from augray.analysis import HeldOut, add_test_score
from augray.publish.report.formatting import replace_control_characters
from augray.publish.report.tables import build_ranked_table, write_folds, write_tables
from augray.spreadsheet import guard_cell, unguard_cell
from tests.analysis.simulation import (
    SPECIAL_NAMES,
    SimulatedSweep,
    analyze_sweep,
    generate_special_name_data,
)

SMALL_SWEEP = SimulatedSweep(methods=3, images=600, gains=(0.1, -0.25))


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_result_files(directory, result, default_fold="dropped"):
    data = result.data
    assignment = np.full(len(data.paths), default_fold, object)
    first_repeat = data.held_out[data.held_out.indices_by_repeat[0]]
    assignment[first_repeat.image_indices] = first_repeat.folds
    labels = [data.classes[label] for label in data.labels]
    write_folds(directory, data.paths, labels, data.groups, assignment)
    write_tables(directory, result)


def analyze_with_test_set(data):
    """Hold out fold 0 as a separate test set."""
    train_indices = np.flatnonzero(data.held_out.folds != "0")
    candidates = tuple(
        replace(candidate, probabilities=candidate.probabilities[:, train_indices]) for candidate in data.candidates
    )
    result = analyze_sweep(replace(data, held_out=data.held_out[train_indices], candidates=candidates))
    test_indices = np.flatnonzero(data.held_out.folds == "0")
    members = [data.get_probabilities(model_id)[test_indices] for model_id in result.shipped.model_ids]
    return add_test_score(result, data.held_out.image_indices[test_indices], members)


@pytest.fixture(scope="module")
def special_name_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("special_names")
    write_result_files(directory, analyze_sweep(generate_special_name_data()))
    return directory


@pytest.mark.parametrize(
    ("analyze", "default_fold"),
    [
        (lambda: analyze_sweep(SMALL_SWEEP.generate_data(0)), ""),
        (lambda: analyze_sweep(replace(SMALL_SWEEP, repeats=2, replicates=2).generate_data(0)), ""),
        (lambda: analyze_sweep(replace(SMALL_SWEEP, folds=1).generate_data(0)), "val"),
        (lambda: analyze_sweep(replace(SMALL_SWEEP, methods=0, folds=2).generate_data(0)), ""),
        (lambda: analyze_with_test_set(SMALL_SWEEP.generate_data(0)), "test"),
    ],
    ids=["folds", "repeats", "fixed", "baseline alone", "separate test set"],
)
def test_result_files_are_consistent_in_pandas(tmp_path, analyze, default_fold):
    write_result_files(tmp_path, analyze(), default_fold)
    results, folds = pd.read_csv(tmp_path / "results.csv", index_col="name"), pd.read_csv(tmp_path / "folds.csv")
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")

    is_correct = predictions.filter(like="p:").idxmax(axis=1).str.removeprefix("p:") == predictions.label
    assert is_correct.groupby(predictions.name).mean().to_dict() == pytest.approx(results.accuracy.to_dict())
    assert not predictions.duplicated(["name", "path", "repeat", "replicate"]).any()
    first_repeat = predictions[predictions["repeat"] == 0]
    assert len(first_repeat.merge(folds, on=["path", "label", "fold"])) == len(first_repeat)
    assert list(folds) == ["path", "label", "group", "fold"]


def test_results_contain_verdicts_settings_and_published_accuracies(tmp_path):
    write_tables(tmp_path, analyze_sweep(SMALL_SWEEP.generate_data(0)), published={"m1": 85.53})
    results = pd.read_csv(tmp_path / "results.csv", index_col="name")
    assert list(results)[:3] == ["kind", "accuracy", "verdict"]
    assert results.accuracy.is_monotonic_decreasing
    assert results.verdict[["none", "m1", "m2", "m3"]].tolist() == ["baseline", "helps", "hurts", "cannot tell"]
    assert results.loc["all", ["kind", "members", "recipe", "size"]].tolist() == ["ensemble", "m1,m2,m3", "probe", 112]
    assert results.published_accuracy.dropna().to_dict() == {"m1": 0.8553}
    assert results.gain["m2"] == pytest.approx(results.accuracy["m2"] - results.accuracy["none"])
    assert all("85.53" in (tmp_path / name).read_text(encoding="utf-8") for name in ("results.md", "results.tex"))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n=1", "'=1"])
def test_formula_cell_is_guarded(text):
    assert guard_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["007", "-1", "+2.5", "-1e-05", "-", "a'b", "'quoted'", "50%_x", "кошка", "a=b", ""])
def test_non_formula_cell_is_unchanged(text):
    assert guard_cell(text) == text == unguard_cell(text)


@given(st.text("'=+-@\t 1a", max_size=4))
def test_guarded_cell_round_trips(text):
    assert unguard_cell(guard_cell(text)) == text


def test_names_are_guarded_in_csv_and_verbatim_in_parquet(special_name_directory):
    results, folds = read_rows(special_name_directory / "results.csv"), read_rows(special_name_directory / "folds.csv")
    assert not any(cell.startswith("=") for row in results + folds for cell in row.values())
    assert {unguard_cell(row["name"]) for row in results} > set(SPECIAL_NAMES)
    assert [unguard_cell(row["path"]) for row in folds] == generate_special_name_data().paths
    predictions = pd.read_parquet(special_name_directory / "predictions.parquet")
    assert set(predictions.label) == set(SPECIAL_NAMES)
    assert list(predictions)[-len(SPECIAL_NAMES) :] == [f"p:{name}" for name in SPECIAL_NAMES]


def test_names_are_escaped_in_markdown(special_name_directory):
    tokens = MarkdownIt("js-default", {"html": True}).parse(
        (special_name_directory / "results.md").read_text(encoding="utf-8")
    )
    cells = [token.children for token in tokens if token.children]
    assert {token.type for cell in cells for token in cell} == {"text"}
    assert {"".join(token.content for token in cell) for cell in cells} > set(
        map(replace_control_characters, SPECIAL_NAMES)
    )


def test_names_are_escaped_in_latex(special_name_directory):
    rows = [
        line
        for line in (special_name_directory / "results.tex").read_text(encoding="utf-8").splitlines()
        if line.endswith(r"\\")
    ]
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1
    assert {row.split(" & ")[0] for row in rows} > {
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        r"50\%\_x",
        r"\$x\$",
        r"{[}bold]a\textbar{}b\textbackslash{}\&",
        "кошка",
    }


def test_names_are_not_parsed_as_rich_markup(capsys):
    Console(width=200).print(build_ranked_table(analyze_sweep(generate_special_name_data())))
    output = capsys.readouterr().out
    assert all(replace_control_characters(name) in output for name in SPECIAL_NAMES)


def test_non_numeric_folds_are_stored_as_strings(tmp_path):
    data = SMALL_SWEEP.generate_data(0)
    held_out = HeldOut(data.held_out.image_indices, data.held_out.repeats, np.char.add("site ", data.held_out.folds))
    write_tables(tmp_path, analyze_sweep(replace(data, held_out=held_out)))
    assert pd.read_parquet(tmp_path / "predictions.parquet").fold[0] == "site 0"
