"""The course of a search as plain text: what each choice added, what was dropped, and what more would give."""

from augray.analysis import METRICS, AnalysisResult
from augray.analysis.contributions import compute_contributions, estimate_doubling_factor, get_learning_curve
from augray.common.views import VIEWS_SUFFIX
from augray.publish.report.formatting import format_gain, join_words

MAX_UNTRIED_NAMES = 3


def format_contributions(result: AnalysisResult) -> str:
    start, *steps = compute_contributions(result)
    if not steps:
        return ""
    phrases = [f"{step.step} {format_gain(step.accuracy_change, METRICS['accuracy'])}" for step in steps]
    return (
        f"In cross-validation the search began at {start.row.scores['accuracy']:.1%} with {start.row.name} and "
        f"ended at {steps[-1].row.scores['accuracy']:.1%}. In points of accuracy: {', '.join(phrases)}."
    )


def format_projection(result: AnalysisResult) -> str:
    """Say what more images and more time would be likely to give."""
    assert result.search
    sentences = []
    if len(curve := get_learning_curve(result)) > 1:
        error = (1 - result.expected_row.scores["accuracy"]) * estimate_doubling_factor(curve)
        points = join_words([f"{accuracy:.1%} with {fraction:.0%}" for fraction, accuracy in curve.items()])
        sentences.append(
            f"The first network had {points} of the training images. If that trend holds, twice as many would bring "
            f"the cross-validated accuracy to about {1 - error:.1%}."
        )
    if result.search.untried:
        sentences.append(
            f"A larger --time-budget would also try {join_words(result.search.untried, MAX_UNTRIED_NAMES)}."
        )
    return " ".join(sentences)


def split_rounds(result: AnalysisResult) -> dict[str, tuple[list[str], list[str]]]:
    """Return, by round, the candidates that shipped or that a later round built on, and those that were dropped."""
    row_names = {row.name for row in result.method_rows}  # The user may have removed some from the sweep file.
    recorded_rounds = result.search.rounds if result.search else {}
    rounds = [(key, [name for name in names if name in row_names]) for key, names in recorded_rounds.items()]
    shipped_names = {name.removesuffix(VIEWS_SUFFIX) for name, _ in result.shipped.model_ids}
    outcomes = {}
    for index, (round_name, names) in enumerate(rounds):
        later_rows = [result.get_row(name) for _, later_names in rounds[index + 1 :] for name in later_names]
        used_methods = {part for row in later_rows for part in row.settings["method"].split("+")} - {
            "none",
            "fixed_views",
        }
        used_names = shipped_names | {row.baseline for row in later_rows if not row.is_baseline}
        kept = [name for name in names if name in used_names or result.get_row(name).settings["method"] in used_methods]
        outcomes[round_name] = kept, [name for name in names if name not in kept]
    return outcomes
