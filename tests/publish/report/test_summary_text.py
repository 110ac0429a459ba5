import re
from dataclasses import replace

import pytest

from augray.publish.report.formatting import build_ranked_columns
from augray.publish.report.summary_text import format_answer, format_methods_paragraph
from tests.analysis.simulation import (
    SimulatedSweep,
    analyze_sweep,
    replace_candidate,
)

SMALL_SWEEP = SimulatedSweep(methods=3, images=600, gains=(0.1, -0.25))


def test_answer_has_recommendation_verdicts_model_and_scope():
    recommendation, helps, hurts, inconclusive, shipped, scope = format_answer(
        analyze_sweep(SMALL_SWEEP.generate_data(0))
    )
    assert recommendation == "Train with m1, and avoid m2."
    assert re.fullmatch(r"m1 \(\+\d+\.\d points of accuracy\) helps\.", helps)
    assert re.fullmatch(r"m2 \(−\d+\.\d points of accuracy\) hurts\.", hurts)
    assert re.match(r"For m3 this data cannot tell: .* about \d\.\d points", inconclusive)
    assert "an ensemble of none, m1 and m3" in shipped
    assert "the probe recipe on resnet50.tv_in1k" in scope
    assert "frozen" in scope


@pytest.mark.parametrize(
    ("sweep", "options", "expected_text"),
    [
        (SimulatedSweep(methods=0), {}, "No augmentation was tried"),
        (
            SimulatedSweep(methods=2, gains=(-0.1, -0.2)),
            {},
            "help a probe. You can train one without any, and avoid m2 and m1.",
        ),
        (SimulatedSweep(methods=8), {}, "Use the shipped ensemble."),
        (SimulatedSweep(methods=1, folds=1), {}, "cover these networks only"),
        (SimulatedSweep(methods=1, folds=1, groups=1), {}, "of one group"),
        (SimulatedSweep(methods=1, accuracy=0.3), {}, "not clearly above"),
        (SMALL_SWEEP, {"members": ["m1"]}, "You named the members"),
        (SMALL_SWEEP, {"metric": "log_loss"}, "Its log loss is 0."),
    ],
)
def test_answer_states_caveat_only_when_it_applies(sweep, options, expected_text):
    assert expected_text in " ".join(format_answer(analyze_sweep(sweep.generate_data(0), **options)))
    assert expected_text not in " ".join(format_answer(analyze_sweep(SMALL_SWEEP.generate_data(0))))


def test_verdicts_name_training_config_with_multiple_baselines():
    data = SimulatedSweep(methods=3, gains=(0.1, -0.3, -0.45)).generate_data(0)
    data = replace_candidate(data, "m2", baseline=None, settings={"recipe": "fast", "train_fraction": 0.3})
    _, probe, fast, *_ = format_answer(analyze_sweep(replace_candidate(data, "m3", baseline="m2")))
    assert re.match(r"Compared with none \(the probe recipe .*\)\. m1 .* helps", probe)
    assert re.match(r"Compared with m2 \(the fast recipe with 30% of the training images\)\. m3 .* hurts", fast)


def test_ensemble_with_mixed_baselines_is_shown_with_best_baseline():
    data = replace_candidate(SimulatedSweep(methods=2, gains=(0, -0.01)).generate_data(0), "m2", baseline=None)
    result = analyze_sweep(data, members=["m1", "m2"])
    best = max(("none", "m2"), key=lambda name: result.get_row(name).scores["accuracy"])
    assert f"the best network without augmentation, {best}, has" in " ".join(format_answer(result))


@pytest.mark.parametrize(
    ("gain", "recommendation"),
    [
        (0, "No augmentation was shown to help without views. Use m1:views."),
        (0.05, "Train with m1 and predict with views."),
    ],
)
def test_gain_from_views_is_not_attributed_to_training(gain, recommendation):
    data = SimulatedSweep(methods=2, gains=(gain, 0.12)).generate_data(0)
    result = analyze_sweep(replace_candidate(data, "m2", name="m1:views", settings={"views": "mirror"}))
    assert format_answer(result)[0] == recommendation
    assert "We compared 1 augmentation method " in format_methods_paragraph(result)
    assert "Only training images" not in format_methods_paragraph(result)


@pytest.mark.parametrize(("recipe", "trains_backbone"), [("probe", True), ("custom", False)])
def test_probe_caveats_depend_on_trains_backbone_not_recipe_name(recipe, trains_backbone):
    data = SimulatedSweep(methods=1, gains=(-0.1,)).generate_data(0)
    data = replace_candidate(data, "m1", settings={"recipe": recipe}, trains_backbone=trains_backbone)
    recommendation, *_, scope = format_answer(analyze_sweep(data))
    assert ("help a probe" in recommendation) == (not trains_backbone)
    assert ("backbone frozen" in scope) == (not trains_backbone)


def test_binary_metric_is_shown_with_its_positive_class():
    data = replace(SimulatedSweep(methods=1, images=200, classes=2).generate_data(0), classes=("defective", "sound"))
    result = analyze_sweep(replace(data, positive="defective"), metric="sensitivity")
    assert 'sensitivity for "defective"' in " ".join(format_answer(result))
    assert 'sensitivity for "defective"' in format_methods_paragraph(result)
    assert 'Sensitivity for "defective" %' in [column.title for column in build_ranked_columns(result, {})]


@pytest.mark.parametrize("augments_baseline", [False, True])
def test_jitter_of_the_recipe_is_stated_in_the_advice_and_the_methods(augments_baseline):
    data = SimulatedSweep(methods=1, gains=(-0.1,)).generate_data(0)
    for name in ("none", "m1"):
        data = replace_candidate(data, name, trains_backbone=True, augments_baseline=augments_baseline)
    result = analyze_sweep(data)
    assert ("without any" not in format_answer(result)[0]) == augments_baseline
    assert ("zooms and shifts" in format_methods_paragraph(result)) == augments_baseline


def test_advice_to_use_no_augmentation_needs_intervals_that_exclude_a_gain():
    inconclusive = analyze_sweep(SimulatedSweep(methods=2, images=150).generate_data(0))
    assert "cannot be ruled out" in format_answer(inconclusive)[0]
    harmful = analyze_sweep(SimulatedSweep(methods=1, gains=(-0.2,)).generate_data(0))
    assert "You can train one without any, and avoid m1" in format_answer(harmful)[0]
