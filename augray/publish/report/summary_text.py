"""The analysis as plain-text sentences. The caller escapes them for its output format."""

from collections.abc import Sequence

import numpy as np

from augray.analysis import NEGLIGIBLE_GAIN, AnalysisResult, Metric, ResultRow, Verdict
from augray.common.views import VIEWS, VIEWS_SUFFIX, ZOOM
from augray.config.ensembles import ShipRule
from augray.data.formatting import format_count
from augray.publish.report.formatting import format_gain, format_score, join_words
from augray.publish.report.search_text import format_contributions, format_projection

MAX_LISTED_NAMES = 4

JITTER_SENTENCE = "In fine-tuning, every method and the baseline also had small random zooms and shifts."


def format_answer(result: AnalysisResult) -> list[str]:
    """Return paragraphs on `result`: the recommendation, the verdicts, the shipped model, and the verdicts' scope."""
    verdicts = []
    for baseline in result.baseline_rows:
        sentences = _describe_verdicts([row for row in result.compared_rows if row.baseline == baseline.name], result)
        if len(result.baseline_rows) == 1:
            verdicts += sentences
        elif sentences:
            verdicts.append(f"Compared with {baseline.name} ({_describe_training(baseline)}). {' '.join(sentences)}")
    paragraphs = [_format_recommendation(result)]
    if result.search:
        paragraphs += [
            *_describe_shipped_model(result),
            format_contributions(result),
            *verdicts,
            format_projection(result),
        ]
    else:
        paragraphs += [*verdicts, *_describe_shipped_model(result)]
    paragraphs.append(_describe_scope(result))
    return [paragraph for paragraph in paragraphs if paragraph]


def _describe_training(row: ResultRow) -> str:
    settings, train_fraction = row.settings, row.settings.get("train_fraction") or 1
    phrases = [
        f"the {settings['recipe']} recipe" if settings.get("recipe") else "this recipe",
        f"on {settings['model']}" if settings.get("model") else "",
        f"at {settings['size']} px" if settings.get("size") else "",
        f"with {100 * train_fraction:g}% of the training images" if train_fraction < 1 else "",
    ]
    return " ".join(filter(None, phrases))


def _format_recommendation(result: AnalysisResult) -> str:
    rows = result.compared_rows
    if not rows:
        advice = "Raise --time-budget" if result.search else "Add some with --methods"
        return f"No augmentation was tried. {advice} to learn which help."
    helpful_names = [row.name for row in rows if row.verdict == Verdict.HELPS and not row.has_views]
    helpful_view_names = [row.name for row in rows if row.verdict == Verdict.HELPS and row.has_views]
    harmful_names = [row.name for row in reversed(rows) if row.verdict == Verdict.HURTS]
    warning = f", and avoid {join_words(harmful_names, 2)}" if harmful_names else ""
    if helpful_names:
        # `forward_order` comes from the selection data, and so never from the test images of a fixed split.
        views = " and predict with views" if result.forward_order[0] in helpful_view_names else ""
        best_name = result.forward_order[0].removesuffix(VIEWS_SUFFIX)
        names = [best_name] if best_name in helpful_names else helpful_names
        return f"Train with {join_words(names, 2, 'or')}{views}{warning}."
    if helpful_view_names:
        return (
            f"No augmentation was shown to help without views. Use {join_words(helpful_view_names, 2, 'or')}{warning}."
        )
    if result.expected_row.verdict == Verdict.HELPS:
        return f"No augmentation was shown to help alone. Use the shipped ensemble{warning}."
    if not _has_fine_tunes(result):
        finding, advice = "No augmentation was shown to help a probe", "You can train one without any"
    elif _has_jitter(result):
        finding, advice = "No method was shown to add to the recipe's own jitter", "You can train with that alone"
    else:
        finding, advice = "No augmentation was shown to help", "You can train without any"
    # Leaving all of them out is safe only if no interval allows a real gain.
    if inconclusive_rows := [row for row in rows if row.verdict == Verdict.CANNOT_TELL]:
        best = max(inconclusive_rows, key=lambda row: row.gain or 0)
        return f"{finding}, but a gain from {best.name} cannot be ruled out. Test it on more images{warning}."
    return f"{finding}. {advice}{warning}."


def _has_fine_tunes(result: AnalysisResult) -> bool:
    return any(result.data.get_candidate(row.name).trains_backbone for row in result.compared_rows)


def _has_jitter(result: AnalysisResult) -> bool:
    return any(result.data.get_candidate(row.name).augments_baseline for row in result.baseline_rows)


def _describe_verdicts(rows: Sequence[ResultRow], result: AnalysisResult) -> list[str]:
    metric = result.get_metric()
    unit = " points" if metric.is_percentage else ""
    sentences = []
    if helpful_rows := [row for row in rows if row.verdict == Verdict.HELPS]:
        sentences.append(_describe_gains(helpful_rows, metric, "help"))
    if harmful_rows := [row for row in reversed(rows) if row.verdict == Verdict.HURTS]:
        sentences.append(_describe_gains(harmful_rows, metric, "hurt"))
    if equivalent_names := [row.name for row in rows if row.verdict == Verdict.NO_REAL_DIFFERENCE]:
        verb = "makes" if len(equivalent_names) == 1 else "make"
        sentences.append(
            f"{join_words(equivalent_names, MAX_LISTED_NAMES)} {verb} no real difference: "
            f"under {format_score(NEGLIGIBLE_GAIN, metric)}{unit}."
        )
    if no_gain_names := [row.name for row in rows if row.verdict == Verdict.NO_REAL_GAIN]:
        verb = "gains" if len(no_gain_names) == 1 else "gain"
        limit = f"{format_score(NEGLIGIBLE_GAIN, metric)}{unit}"
        sentences.append(f"{join_words(no_gain_names, MAX_LISTED_NAMES)} {verb} under {limit}, and may lose.")
    if inconclusive_rows := [row for row in rows if row.verdict == Verdict.CANNOT_TELL]:
        detectable = np.median([row.detectable or 0 for row in inconclusive_rows])
        images = "images" if result.data.validation_indices is None else "test images"
        reason = (
            "all the scored images are of one group"
            if np.isnan(detectable)
            else f"it takes a change of about {format_score(detectable, metric)}{unit} to show reliably. "
            f"More {images} would help"
        )
        names = join_words([row.name for row in inconclusive_rows], MAX_LISTED_NAMES)
        sentences.append(f"For {names} this data cannot tell: {reason}.")
    return sentences


def _describe_gains(rows: Sequence[ResultRow], metric: Metric, verb: str) -> str:
    unit = f"points of {metric.title}" if metric.is_percentage else f"in {metric.title}, where + is better"
    phrases = [
        f"{rows[0].name} ({format_gain(rows[0].gain, metric)} {unit})",
        *(f"{row.name} ({format_gain(row.gain, metric)})" for row in rows[1:]),
    ]
    return f"{join_words(phrases, MAX_LISTED_NAMES)} {verb}{'s' if len(rows) == 1 else ''}."


def _format_accuracy(row: ResultRow, low: float, high: float) -> str:
    return f"{row.scores['accuracy']:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def _describe_shipped_model(result: AnalysisResult) -> list[str]:
    shipped, metric = result.get_row("shipped"), result.get_metric()
    names = [name for name, _ in shipped.members]
    model = f"one network, {names[0]}" if len(names) == 1 else f"an ensemble of {join_words(names, MAX_LISTED_NAMES)}"
    low, high = result.compute_accuracy_interval(shipped)

    images = "the test images" if shipped is result.test else "held-out images"
    text = f"The shipped model is {model}. Its accuracy on {images} is {_format_accuracy(shipped, low, high)}"
    if shipped is result.test:
        expected = _format_accuracy(result.expected_row, *result.compute_accuracy_interval(result.expected_row))
        text += f", and cross-validation on the training images gave {expected}"
    else:
        if test := result.test:
            text += f", and {_format_accuracy(test, *result.compute_accuracy_interval(test))} on the untouched test set"
        if shipped.baseline is None:
            baseline = result.baseline_rows[0]
            text += f"; the best network without augmentation, {baseline.name}, has {baseline.scores['accuracy']:.1%}"
        elif names != [shipped.baseline]:
            text += f"; one network without augmentation has {result.get_row(shipped.baseline).scores['accuracy']:.1%}"
    if result.metric not in ("accuracy", "brier"):
        unit = "%" if metric.is_percentage else ""
        text += f". Its {metric.title} is {format_score(shipped.scores[result.metric], metric)}{unit}"
    majority_accuracy = result.compute_majority_accuracy(shipped)
    paragraphs = [f"{text}. Always answering the commonest class has an accuracy of {majority_accuracy:.1%}."]

    if shipped is result.test and high < result.compute_accuracy_interval(result.expected_row)[0]:
        paragraphs.append(
            "The test images are clearly harder than the training images, so trust the lower figure. If training "
            "images are related, such as by patient or speaker, name their groups: the choices would be better."
        )
    if low <= majority_accuracy:
        paragraphs.append(
            "The model's accuracy is not clearly above that. Check the labels and the recall of each class."
        )
    harmful_names = [name for name in names if result.get_row(name).verdict == Verdict.HURTS]
    if result.ship.members:
        paragraphs.append("You named the members. If you picked them from these results, the score is a little high.")
    elif harmful_names and result.data.validation_indices is not None:
        paragraphs.append(
            f"It includes {join_words(harmful_names)}, because validation images choose it, never the test set."
        )
    return paragraphs


def _describe_scope(result: AnalysisResult) -> str:
    rows = result.compared_rows
    sentences = []
    if rows and len(result.baseline_rows) == 1:
        sentences.append(f"These verdicts hold for {_describe_training(result.baseline_rows[0])}.")
    if not all(result.data.get_candidate(row.name).trains_backbone for row in rows):
        sentences.append(
            "A probe keeps the backbone frozen. Fine-tuning tends to gain and lose more, and can gain from a method "
            "that does nothing for a probe: test it with --recipe fast."
        )
    if _has_jitter(result):
        sentences.append(JITTER_SENTENCE)
    if any(row.has_views for row in rows):
        sentences.append(f"The gain of a {VIEWS_SUFFIX} row includes what averaging its predictions over views gives.")
    if result.metric == "brier":
        sentences.append(
            "Gains are in Brier score, the squared error of the probabilities, which is less noisy than accuracy."
        )
    if not all(row.covers_training for row in rows):
        sentences.append(
            "With one split and no replicates, the intervals cover these networks only, not training them again"
            + (", but for an allowance of one point." if _has_fine_tunes(result) else ".")
        )
    return " ".join(sentences)


def format_methods_paragraph(result: AnalysisResult) -> str:
    """Describe the design and the statistics of `result`, for the methods section of a paper."""
    data, held_out = result.data, result.data.held_out
    dataset = f"{format_count(held_out.image_count, 'image')} of {format_count(len(data.classes), 'class')}"
    if data.validation_indices is None:
        repeat_count = len(held_out.indices_by_repeat)
        repeats = f", repeated {repeat_count} times" if repeat_count > 1 else ""
        design = f"by {held_out.fold_count}-fold cross-validation on {dataset}{repeats}"
        selection = "Its score was cross-fitted: each fold was scored with choices made on the other folds alone."
    else:
        design = f"on a fixed test set of {dataset}"
        selection = (
            f"Every choice was made on {format_count(len(data.validation_indices), 'validation image')}, "
            "none on the test set."
        )
    if result.ship.members:
        selection = "Its members were named by hand, and its temperature was fitted on images other than those scored."

    trainings = list(dict.fromkeys(_describe_training(row) for row in result.method_rows))
    sentences = [f"Networks were trained with augray, using {join_words(trainings)}, and scored {design}."]
    if _has_jitter(result):
        sentences.append(JITTER_SENTENCE)
    group_count = len(np.unique(data.split_group_ids[held_out.image_indices]))
    if group_count < held_out.image_count:
        sentences.append(
            f"Related images formed {format_count(group_count, 'group')}, each treated as one observation."
        )
    replicate_counts = {row.name: len(row.probabilities) for row in result.method_rows if not row.has_views}
    for count in sorted(set(replicate_counts.values()) - {1}):
        names = [name for name in replicate_counts if replicate_counts[name] == count]
        subject = "each method" if len(names) == len(replicate_counts) else join_words(names)
        sentences.append(f"The score of {subject} is the mean over {count} independently seeded runs.")
    if result.compared_rows:
        sentences.append(_describe_comparisons(result.compared_rows, result.get_metric()))
    sentences += [
        f"The final model is {describe_ship_rule(result.ship)}, calibrated by temperature scaling.",
        selection,
    ]
    if result.test:
        sentences.append(
            f"It was then scored once on {format_count(len(result.test.held_out), 'untouched test image')}."
        )
    return " ".join(sentences)


def _describe_comparisons(rows: Sequence[ResultRow], metric: Metric) -> str:
    method_count = sum(not row.has_views for row in rows)
    has_zoom = any(view & ZOOM for row in rows for view in VIEWS[row.settings.get("views", "none")])
    views = "zoomed or flipped views" if has_zoom else "flipped or turned views"
    augmentation = (
        "Only training images were augmented."
        if method_count == len(rows)
        else f"In the {VIEWS_SUFFIX} rows, predictions were also averaged over {views}."
    )
    coverage = (
        "combine the sampling of images with training noise, estimated between folds or replicates"
        if all(row.covers_training for row in rows)
        else "cover the sampling of images only, as each network was trained once"
    )
    correction = f", with Šidák's correction for {len(rows)} comparisons" if len(rows) > 1 else ""
    return (
        f"We compared {format_count(method_count, 'augmentation method')} with no augmentation on the same splits, by "
        f"{metric.title}. {augmentation} The 95% intervals are paired t intervals that {coverage}{correction}."
    )


def describe_ship_rule(ship: ShipRule) -> str:
    if ship.members:
        return f"the sum rule over {join_words(ship.members)}"
    limit = f" ({ship.max_members} at most)" if ship.max_members else ""
    return {
        "sum": f"the sum rule over the methods that did not clearly hurt{limit}",
        "greedy": "an ensemble selected greedily, with replacement, by held-out log loss",
        "best": "the best single network",
    }[ship.rule]
