import numpy as np
import timm
from hypothesis import given
from hypothesis import strategies as st

from augray.recipes import create_recipe
from augray.recipes.finetune.optimization import compute_one_cycle_factor, get_peak_learning_rates


def test_automatic_learning_rate_depends_on_the_architecture_only_for_the_body():
    networks = [timm.create_model(name) for name in ("test_resnet", "test_convnext", "test_vit")]
    rates = [get_peak_learning_rates(create_recipe("fast"), network) for network in networks]
    body_rates, head_rates = zip(*rates, strict=True)
    assert body_rates[0] > body_rates[1] > body_rates[2]
    assert len(set(head_rates)) == 1


def test_explicit_learning_rate_overrides_the_automatic_one():
    recipe = create_recipe("fast", learning_rate=1, head_factor=2)
    assert get_peak_learning_rates(recipe, timm.create_model("test_vit")) == (1, 2)


@given(st.integers(1, 400))
def test_one_cycle_schedule_is_positive_with_a_single_peak(step_count):
    factors = np.array([compute_one_cycle_factor(step, step_count) for step in range(step_count)])
    peak_step = factors.argmax()
    assert factors.min() > 0
    assert factors[peak_step] == 1
    assert (np.diff(factors[: peak_step + 1]) > 0).all()
    assert (np.diff(factors[peak_step:]) < 0).all()
