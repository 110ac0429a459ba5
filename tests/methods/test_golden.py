"""A change to a method's output requires a new version, which invalidates the stored images."""

import json

import numpy as np
import pytest

from augray.methods.registry import BUILT_IN_METHODS
from tests.methods import golden


def assert_matches_golden(name, file):
    recorded, key = json.loads(file.read_text()), golden.make_golden_key(name)
    assert key in recorded, "Record the new version with `python -m tests.methods.golden`."
    message = f"The output of {name} changed, so stored images are stale. Increment its version."
    actual, expected = np.array(golden.summarize_outputs(name)), np.array(recorded[key])
    mean_tolerance = golden.MEAN_TOLERANCES.get(name, golden.TOLERANCE)
    np.testing.assert_allclose(actual[..., :1], expected[..., :1], rtol=0, atol=mean_tolerance, err_msg=message)
    np.testing.assert_allclose(actual[..., 1:], expected[..., 1:], rtol=0, atol=golden.TOLERANCE, err_msg=message)


@pytest.mark.parametrize("name", BUILT_IN_METHODS)
def test_built_in_method_output_matches_its_golden_summary(name):
    assert_matches_golden(name, golden.BUILT_IN_FILE)


@pytest.mark.parametrize("name", golden.COMPOSITIONS)
def test_composed_method_output_matches_its_golden_summary(name):
    assert_matches_golden(name, golden.COMPOSITIONS_FILE)
