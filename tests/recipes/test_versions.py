"""Golden results. A change to one makes stored results stale: increment the version, and add its values here."""

import numpy as np
import pytest

from augray.config import format_1
from augray.recipes.probe.recipe import EMBEDDING_VERSION
from augray.recipes.training import TrainingSet
from tests.networks.examples import make_striped_images, make_training_config

pytestmark = pytest.mark.usefixtures("float32_cpu")

GOLDEN_VALUES = {
    ("means", 1): [1.5934, 1.1486, 0.1924, 0.141],
    ("rich features", 1): [
        1.5934,
        0.8177,
        1.5889,
        1.1486,
        0.828,
        1.065,
        0.0056,
        0.1925,
        0.2053,
        0.1725,
        -0.0,
        0.1411,
        0.1452,
        0.1411,
    ],
    ("logistic probe", 1): [0.3931, 0.8715, 0.0511, 0.0774],
    ("ridge probe", 1): [0.0009, 0.9993, 0.0003, 0.0003],
    ("fast", 1): [0.1303, 0.1424, 0.1311, 0.9039, 0.0437, 0.0523],
    ("fast of format 1", 1): [1.1032, 1.0586, 1.0477, 0.3507, 0.3357, 0.3135],
    ("paper", 1): [1.1035, 1.0581, 1.0211, 0.3652, 0.3438, 0.291],
}
IMAGES, TARGETS = make_striped_images(24)
HELD_OUT_IMAGES, _ = make_striped_images(2, seed=1)


@pytest.mark.parametrize(("case", "regularisation"), [("means", 20), ("rich features", "auto")])
def test_embedding_matches_golden_values(tiny_backbone, case, regularisation):
    config = make_training_config(tiny_backbone, "probe", 64, regularisation=regularisation)
    features, widths, _ = config.recipe.embed(config, IMAGES, exact=True)
    means = [columns.mean() for columns in np.split(features, np.cumsum(widths)[:-1], axis=1)]
    assert means == pytest.approx(GOLDEN_VALUES[case, EMBEDDING_VERSION], abs=1e-3)


@pytest.mark.parametrize(("case", "regularisation"), [("logistic probe", 20), ("ridge probe", "auto")])
def test_probe_matches_golden_values(tiny_backbone, case, regularisation):
    # These depths exercise LAST_DEPTH_SCALE.
    config = make_training_config(tiny_backbone, "probe", 64, depths=(1, 4), regularisation=regularisation)
    recipe = config.recipe
    features, widths, scales = recipe.embed(config, IMAGES, exact=True)
    result = recipe.train(config, TrainingSet(features, TARGETS, 12, widths, scales), seed=0)
    probabilities = recipe.predict(config, result.weights, recipe.embed(config, HELD_OUT_IMAGES, exact=True).features)
    assert [result.losses[-1], *probabilities[0]] == pytest.approx(GOLDEN_VALUES[case, recipe.version], abs=1e-3)


@pytest.mark.parametrize(
    ("case", "fields", "tolerance"),
    [("fast", {}, 5e-3), ("fast of format 1", format_1.RECIPE_DEFAULTS["fast"], 1e-3), ("paper", {}, 5e-3)],
)
def test_fine_tune_matches_golden_values(case, fields, tolerance, tiny_backbone):
    # A higher learning rate would amplify the rounding errors, which differ between CPUs.
    fields = fields | {"steps": 3, "batch_size": 20, "learning_rate": 5e-5}
    config = make_training_config(tiny_backbone, case.split()[0], 64, **fields)
    recipe = config.recipe
    result = recipe.train(config, TrainingSet(IMAGES, TARGETS, original_count=12), seed=0)
    probabilities = recipe.predict(config, result.weights, HELD_OUT_IMAGES)
    assert [*result.losses, *probabilities[0]] == pytest.approx(GOLDEN_VALUES[case, recipe.version], abs=tolerance)
