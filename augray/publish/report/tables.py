"""The result files, and the ranked table for a terminal. docs/results.md lists the columns."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rich import box
from rich.table import Table
from rich.text import Text

from augray.analysis import AnalysisResult, ResultRow, Verdict
from augray.common.files import write_atomically
from augray.publish.report.formatting import (
    Column,
    build_ranked_columns,
    build_score_column,
    replace_control_characters,
)
from augray.spreadsheet import guard_cell

PAPER_METRICS = ("balanced_accuracy", "macro_f1", "auc", "log_loss")
_VERDICT_STYLES = {Verdict.HELPS.value: "green", Verdict.HURTS.value: "red", Verdict.CANNOT_TELL.value: "dim"}
# Not pandas: Styler leaves the last six of these characters unescaped, and `to_markdown` escapes nothing.
_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    # At the start of a row, LaTeX would parse these as options of the preceding `\\`.
    "[": "{[}",
    "*": "{*}",
}


def write_tables(directory: Path, result: AnalysisResult, published: Mapping[str, float] | None = None) -> None:
    """Write results.csv, results.md, results.tex and predictions.parquet to `directory`.

    `published` has accuracies in per cent, by row name, to show beside those of `result`.
    """
    records = [_build_record(row, result, published or {}) for row in result.all_rows]
    header = list(dict.fromkeys(key for record in records for key in record))
    _write_csv(directory / "results.csv", header, ([record.get(key) for key in header] for record in records))
    columns = [
        *build_ranked_columns(result, published or {}),
        *(build_score_column(result, name) for name in PAPER_METRICS if name != result.metric),
    ]
    write_text(directory / "results.md", _format_markdown(columns))
    write_text(directory / "results.tex", _format_latex(columns))
    write_atomically(directory / "predictions.parquet", lambda path: _write_predictions(path, result))


def write_folds(
    directory: Path, paths: Sequence[str], labels: Sequence[str], groups: Sequence[str], folds: Sequence[str]
) -> None:
    """Write folds.csv to `directory`. Each sequence has one item per image, and `labels` holds class names."""
    rows = zip(paths, labels, groups, folds, strict=True)
    _write_csv(directory / "folds.csv", ["path", "label", "group", "fold"], rows)


def write_text(path: Path, text: str) -> None:
    write_atomically(path, lambda temporary_path: temporary_path.write_bytes(text.encode()))


def build_ranked_table(result: AnalysisResult, published: Mapping[str, float] | None = None) -> Table:
    """Return the main columns of `result` for a terminal. `published` has accuracies in per cent, by row name."""
    columns = build_ranked_columns(result, published or {})
    if result.search:  # Its names are long, and each begins with the network that the row is compared with.
        columns = [column for column in columns if column.title not in ("Members", "Against")]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(column.title, justify="right" if column.is_numeric else "left", overflow="fold")
    for row, cells in zip(result.all_rows, _transpose_columns(columns)[1:], strict=True):
        styles = {"Name": "cyan" if row.kind == "ensemble" else "", "Verdict": _VERDICT_STYLES.get(row.verdict, "")}
        texts = [Text(cell, styles.get(column.title, "")) for column, cell in zip(columns, cells, strict=True)]
        table.add_row(*texts, style="bold" if row.name == "shipped" else None)
    return table


def _build_record(row: ResultRow, result: AnalysisResult, published: Mapping[str, float]) -> dict[str, Any]:
    record = {
        "name": row.name,
        "kind": row.kind,
        "accuracy": row.scores["accuracy"],
        "verdict": row.verdict,
        "metric": result.metric,
        "baseline": row.baseline,
        "gain": row.gain,
        "low": row.low,
        "high": row.high,
        "detectable": row.detectable,
        "covers_training": row.covers_training,
        **row.scores,
        "majority_accuracy": result.compute_majority_accuracy(row),
        **({"published_accuracy": round(published[row.name] / 100, 8)} if row.name in published else {}),
        "replicates": len(row.probabilities),
        "members": ",".join(f"{name}#{replicate}" if replicate else name for name, replicate in row.members),
    }
    return record | {key: value for key, value in row.settings.items() if key not in record}


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_format_csv_cell, row) for row in (header, *rows))
    write_text(path, buffer.getvalue())


def _format_csv_cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and isnan(value)):
        return ""
    return guard_cell(json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | tuple) else str(value))


def _write_predictions(path: Path, result: AnalysisResult) -> None:
    data = result.data
    # pandas reads the folds of folds.csv as integers unless one is "test", "dropped" or similar. The types must match.
    has_integer_folds = data.held_out.image_count == len(data.paths) and all(
        re.fullmatch("[0-9]+", fold) for fold in np.unique(data.held_out.folds)
    )
    paths, classes = pa.array(data.paths, pa.string()), pa.array(data.classes, pa.string())
    key_types = {
        "name": pa.string(),
        "path": pa.string(),
        "fold": pa.int64() if has_integer_folds else pa.string(),
        "label": pa.string(),
        "repeat": pa.int64(),
        "replicate": pa.int64(),
    }
    schema = pa.schema(key_types | {f"p:{name}": pa.float32() for name in data.classes})

    # Probabilities do not compress, and dictionary encoding or compression of them would dominate the time to write.
    with pq.ParquetWriter(path, schema, use_dictionary=list(key_types), compression="none") as writer:
        for row in result.all_rows:
            key_columns = [
                pa.repeat(row.name, len(row.held_out)),
                paths.take(row.held_out.image_indices),
                pa.array(row.held_out.folds).cast(key_types["fold"]),
                classes.take(data.labels[row.held_out.image_indices]),
                row.held_out.repeats,
            ]
            for replicate, probabilities in enumerate(row.probabilities):
                arrays = [*key_columns, np.full(len(row.held_out), replicate), *np.ascontiguousarray(probabilities.T)]
                writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _transpose_columns(columns: Sequence[Column]) -> list[list[str]]:
    """Return the header, then the cells of each row."""
    rows = zip(*([column.title, *column.cells] for column in columns), strict=True)
    return [[replace_control_characters(cell) for cell in row] for row in rows]


def _format_markdown(columns: Sequence[Column]) -> str:
    header, *rows = (
        [re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", cell) for cell in row] for row in _transpose_columns(columns)
    )
    alignments = ["--:" if column.is_numeric else ":--" for column in columns]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments, *rows))


def _format_latex(columns: Sequence[Column]) -> str:
    header, *rows = (
        " & ".join(cell.translate(str.maketrans(_LATEX_ESCAPES)) for cell in row) + r" \\"
        for row in _transpose_columns(columns)
    )
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{tabular}{" + "".join("r" if column.is_numeric else "l" for column in columns) + "}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
