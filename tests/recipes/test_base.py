import pytest

from augray.errors import InputError
from augray.recipes import create_recipe

BUILT_IN_NAMES = ["probe", "fast", "paper"]


@pytest.mark.parametrize(
    "options", [*BUILT_IN_NAMES, {"name": "paper", "steps": 5}, {"name": "probe", "depths": [3, 1, 3]}], ids=str
)
def test_recipe_round_trips_through_json(options):
    recipe = create_recipe(options)
    assert create_recipe(recipe.model_dump(mode="json", exclude_none=True)) == recipe


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "probe", "steps": 5}, 'has no "steps".*"fast" or "paper"'),
        ({"name": "fast", "epochs": 5}, 'has no "epochs".*"paper"'),
        ({"name": "fast", "step": 5}, 'Did you mean "steps"'),
        ({"name": "fsat"}, 'Did you mean "fast"'),
        ({"name": "fast", "batch_size": 1}, "batch_size"),
        ({"name": "probe", "depths": [5]}, "depths"),
        ({"name": "probe", "depths": []}, "depths"),
    ],
)
def test_unknown_or_invalid_field_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        create_recipe(options)
