import pytest

from tests.networks.examples import make_training_config


@pytest.mark.parametrize(
    ("name", "fields", "row_count", "expected_work"),
    [
        ("fast", {"head": "new"}, 100, 50 * 30),
        ("fast", {"head": "new"}, 800, 50 * 30),
        ("fast", {"steps": 300}, 800, 9000 + 100 / 3),
        ("paper", {}, 1210, 20 * 1200),
        ("paper", {"steps": 7, "epochs": 3}, 1210, 7 * 30),
    ],
)
def test_work_depends_on_the_row_count_only_without_steps(name, fields, row_count, expected_work, tiny_backbone):
    config = make_training_config(tiny_backbone, name, **fields)
    assert config.recipe.estimate_cost(config, 100, row_count, class_count=3).work == expected_work
