"""Numbers, lists and table columns as text, for every output format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

from augray.analysis import METRICS, AnalysisResult, Metric, ResultRow


def format_score(score: float, metric: Metric) -> str:
    return "n/a" if isnan(score) else f"{100 * score:.1f}" if metric.is_percentage else f"{score:.3f}"


def format_gain(gain: float | None, metric: Metric) -> str:
    """Show the sign even if `gain` rounds to zero, because the sign of an interval's bound decides the verdict."""
    if gain is None:
        return ""
    sign = "+" if gain > 0 else "−" if gain < 0 else ""
    return sign + format_score(abs(gain), metric)


def format_interval(row: ResultRow, metric: Metric) -> str:
    if row.low is None or isnan(row.low):
        return ""
    return f"{format_gain(row.low, metric)} to {format_gain(row.high, metric)}"


def join_words(words: Sequence[str], limit: int | None = None, conjunction: str = "and") -> str:
    """Return `a, b and c`, or `a, b and 7 more` if that omits at least two words after the first `limit`."""
    if limit is not None and len(words) > limit + 1:
        words = [*words[:limit], f"{len(words) - limit} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def replace_control_characters(text: str) -> str:
    """Replace each by a space. They would break the rows of a table, and XML does not allow them."""
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]  # One for each of `AnalysisResult.all_rows`.
    is_numeric: bool = True


def build_ranked_columns(result: AnalysisResult, published: Mapping[str, float]) -> list[Column]:
    """Return the non-empty columns of the main table. `published` has accuracies in per cent, by row name."""
    rows, metric = result.all_rows, result.get_metric()
    has_multiple_baselines = len(result.baseline_rows) > 1
    columns = [
        Column("Name", [row.name for row in rows], is_numeric=False),
        Column("Members", [str(len(row.members)) if row.members else "" for row in rows]),
        build_score_column(result, "accuracy"),
        Column("Published %", [f"{published[row.name]:.2f}" if row.name in published else "" for row in rows]),
        *([] if result.metric == "accuracy" else [build_score_column(result, result.metric)]),
        Column("Gain", [format_gain(row.gain, metric) for row in rows]),
        Column("95% interval", [format_interval(row, metric) for row in rows]),
        Column("Against", [row.baseline or "" for row in rows] if has_multiple_baselines else [], is_numeric=False),
        Column("Verdict", [row.verdict for row in rows], is_numeric=False),
    ]
    return [column for column in columns if any(column.cells)]


def build_score_column(result: AnalysisResult, score_name: str) -> Column:
    metric = result.get_metric(score_name.removeprefix("group_"))
    title = metric.title if score_name in METRICS else f"{metric.title} per group"
    unit = " %" if metric.is_percentage else ""
    return Column(
        title[0].upper() + title[1:] + unit,
        [format_score(row.scores[score_name], metric) if score_name in row.scores else "" for row in result.all_rows],
    )
