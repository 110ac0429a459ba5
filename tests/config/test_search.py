import pytest
from hypothesis import given
from hypothesis import strategies as st

from augray.config.search import format_budget, parse_duration
from augray.config.sweep_file import read_sweep, serialize_sweep, validate_sweep
from augray.errors import InputError


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("2H", 7200), (" 1.5 min ", 90), ("1h30m", 5400), ("2 hours", 7200)],
)
def test_duration_is_read_as_users_type_it(text, seconds):
    assert read_sweep("images", {"time_budget": text}).time_budget == seconds


@pytest.mark.parametrize("value", [10, "10", "ten minutes", "-5m", "0s", "10ms", "1:30", "9999999h", ""])
def test_ambiguous_or_impossible_duration_is_refused(value):
    with pytest.raises(InputError, match="time_budget"):
        read_sweep("images", {"time_budget": value})


@given(st.integers(1, 1_000_000))
def test_formatted_budget_is_read_back(seconds):
    assert parse_duration(format_budget(seconds)) == seconds


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, True),
        ({"model": "a,b", "size": [64, 96]}, True),
        ({"methods": "default"}, False),
        ({"methods": "dwt", "time_budget": "1m"}, False),
        ({"ensembles": {"pair": ["dwt", "pca"]}}, False),
        ({"train_fraction": "0.3,0.7"}, False),
        ({"format": 1}, False),
        ({"format": 1, "time_budget": "1m"}, True),
    ],
)
def test_sweep_searches_only_if_nothing_names_its_methods(settings, expected):
    assert read_sweep("images", settings).is_search == expected


def test_lists_survive_in_the_sweep_file_of_an_unfinished_search():
    sweep = read_sweep("images", {"model": "a,b", "size": "64,96", "recipe": ["probe", {"name": "fast", "steps": 9}]})
    assert validate_sweep(serialize_sweep(sweep)).choices == sweep.choices
    assert sweep.choices.size == (64, 96)


def test_unfinished_search_fixes_no_key_that_was_unset():
    assert "views" not in validate_sweep(serialize_sweep(read_sweep("images", {}))).model_fields_set


def test_larger_budget_on_the_file_of_a_finished_search_is_refused(tmp_path):
    (file := tmp_path / "sweep.yaml").write_text(
        "{data: images, methods: [none], search: {rounds: {networks: [none]}}}"
    )
    with pytest.raises(InputError, match="run the first command again"):
        read_sweep(file, {"time_budget": "1h"})
