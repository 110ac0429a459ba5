from dataclasses import replace

import numpy as np
import pytest

from augray.errors import InputError
from tests.analysis.simulation import SimulatedSweep, analyze_sweep, estimate_selection_bias, replace_candidate

RULES = ("sum", "greedy", "best")
SMALL_SWEEP = SimulatedSweep(methods=4, images=600, gains=(0.06, -0.25))


def get_member_names(weights):
    return [name for name, _ in weights.model_ids]


def shuffle_labels(data, images):
    labels = data.labels.copy()
    labels[images] = np.random.default_rng(0).permutation(labels[images])
    return replace(data, labels=labels)


def test_sum_rule_excludes_only_candidates_that_hurt():
    assert analyze_sweep(SMALL_SWEEP.generate_data(0)).shipped.members == [
        ((name, 0), 0.25) for name in ("none", "m1", "m3", "m4")
    ]


@pytest.mark.parametrize("rule", RULES)
def test_selection_respects_max_members_and_includes_best_candidate(rule):
    result = analyze_sweep(SimulatedSweep(methods=4, images=600).generate_data(0), rule=rule, max_members=2)
    shipped = result.shipped
    assert result.method_rows[0].name in get_member_names(shipped)
    assert len(shipped.members) == (1 if rule == "best" else 2)
    assert sum(weight for _, weight in shipped.members) == pytest.approx(1)


def test_forward_selection_prefix_reproduces_its_accuracy():
    data = replace(SMALL_SWEEP, folds=1).generate_data(0)
    result = analyze_sweep(data)
    assert result.forward_accuracies[0] == result.get_row("best_single").scores["accuracy"]
    for size, accuracy in enumerate(result.forward_accuracies, start=1):
        fused = analyze_sweep(data, members=result.forward_order[:size])
        assert get_member_names(fused.shipped) == result.forward_order[:size]
        assert fused.get_row("shipped").scores["accuracy"] == accuracy


def test_unshippable_candidate_is_never_selected():
    data = replace_candidate(SMALL_SWEEP.generate_data(0), "m1", shippable=False)
    result = analyze_sweep(data)
    assert result.get_row("m1").verdict == "helps"
    assert all(("m1", 0) not in result.get_row(name).members for name in ("shipped", "selected", "best_single"))
    assert "m1" not in result.forward_order
    with pytest.raises(InputError, match='"m1" is not a method that can ship'):
        analyze_sweep(data, members=["m1"])


@pytest.mark.parametrize("rule", RULES)
def test_selection_is_independent_of_test_labels(rule):
    data = replace(SMALL_SWEEP, folds=1, replicates=2).generate_data(0)
    before, after = (
        analyze_sweep(variant, rule=rule) for variant in (data, shuffle_labels(data, data.held_out.image_indices))
    )
    assert after.get_row("shipped").scores["accuracy"] < 0.45
    assert after.shipped == before.shipped
    assert after.forward_order == before.forward_order
    assert analyze_sweep(shuffle_labels(data, data.validation_indices), rule=rule).shipped != before.shipped


def test_cross_fitted_predictions_are_independent_of_own_labels_across_repeats():
    data = replace(SMALL_SWEEP, repeats=2).generate_data(0)
    fold = data.held_out.split_ids == 0
    before, after = analyze_sweep(data), analyze_sweep(shuffle_labels(data, data.held_out.image_indices[fold]))
    for name in ("shipped", "selected", "best_single"):
        is_unchanged = (before.get_row(name).probabilities[0] == after.get_row(name).probabilities[0]).all(axis=1)
        assert is_unchanged[fold].all()
        assert not is_unchanged[~fold].all()


def test_shipped_score_has_no_selection_bias():
    errors = estimate_selection_bias(SimulatedSweep(training_noise=0.01), sweep_count=40)
    assert abs(errors["shipped"].mean()) < 0.005
    assert errors["top method"].mean() > 0.01


def test_sum_rule_excludes_candidates_worse_than_best_baseline():
    data = replace_candidate(
        SimulatedSweep(methods=4, gains=(0, -0.2, -0.2, 0.02)).generate_data(0), "m2", baseline=None
    )
    data = replace_candidate(replace_candidate(data, "m3", baseline="m2"), "m4", baseline="m2")
    assert get_member_names(analyze_sweep(data).shipped) == ["none", "m1", "m4"]


@pytest.mark.parametrize("rule", RULES)
def test_max_passes_caps_the_cost_and_counts_a_shared_pass_once(rule):
    data = SimulatedSweep(methods=3, images=600, gains=(0.08, 0.04, 0.04)).generate_data(0)
    for name, passes in {"none": {"a": 1}, "m1": {"b": 4}, "m2": {"c": 1.5}, "m3": {"c": 1.5}}.items():
        data = replace_candidate(data, name, passes=passes)
    assert "m1" in get_member_names(analyze_sweep(data, rule=rule).shipped)
    names = set(get_member_names(analyze_sweep(data, rule=rule, max_passes=2).shipped))
    assert names == {"m2", "m3"} or (rule == "best" and names < {"m2", "m3"})
    equally_cheap = replace_candidate(data, "m1", passes={"d": 1})
    assert get_member_names(analyze_sweep(equally_cheap, rule=rule, max_passes=0.5).shipped) == ["m1"]
