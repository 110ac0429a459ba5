"""A new recipe needs only its own file: this one defines a recipe, runs a sweep with it and predicts."""

import sys
from typing import ClassVar

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax

import augray
from augray.executors.environment import configure_ray_environment
from augray.recipes import Recipe, register_recipe
from augray.recipes.base import RECIPES, TrialCost, TrialSpeed
from augray.recipes.training import TrainingResult
from tests.sweeps import QUICK_SETTINGS, load_digit_images, read_predictions


class NearestMean(Recipe):
    """The logit of a class is the negative squared distance of the pixels to its mean, which is a linear layer."""

    name: str = "nearest_mean"
    scale: float = 1.0

    trains_on_gpu: ClassVar[bool] = False

    def estimate_cost(self, config, original_count, row_count, class_count):
        return TrialCost(work=row_count, memory_bytes=2**20, artifact_bytes=2**12)

    def measure_speed(self, config, examples, threads):
        return TrialSpeed(per_work=1e-6)

    def train(self, config, data, seed, checkpointer=None):
        pixels = data.inputs[:].reshape(len(data.targets), -1) / np.float32(255)
        means = data.targets.T @ pixels / data.targets.sum(axis=0)[:, None]
        weights = {"weight": 2 * self.scale * means / 255, "bias": -self.scale * (means**2).sum(axis=1)}
        return TrainingResult(weights, losses=np.empty(0, np.float32), loss_steps=np.empty(0, np.int64))

    def predict(self, config, weights, inputs, view=0):
        import torch

        from augray.networks.views import apply_view

        pixels = apply_view(torch.tensor(inputs[:]), view).numpy().reshape(len(inputs), -1)
        return softmax(pixels @ weights["weight"].T + weights["bias"], axis=1)

    @classmethod
    def build_predictor(cls, backbone, source_size, size, members, runtime):
        return build_linear_network(load_file(members[0][1]), runtime)

    def build_untrained(self, backbone, source_size, size, runtime):
        weights = {"weight": np.zeros((2, source_size**2), np.float32), "bias": np.zeros(2, np.float32)}
        return build_linear_network(weights, runtime)


def build_linear_network(weights, runtime):
    import torch

    class PixelLinear(torch.nn.Linear):
        def forward(self, images):
            return super().forward(images.flatten(1).float())

    network = PixelLinear(*reversed(weights["weight"].shape))
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.to(runtime.device)


@pytest.fixture
def registered_recipe():
    """Apply `@register_recipe` for one test, so that other tests see only the built-in recipes."""
    with configure_ray_environment(embedded=True):
        from ray import cloudpickle

    # Workers cannot import test modules, so they get the class by value, as they do from a user's script.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield register_recipe(NearestMean)
    del RECIPES["nearest_mean"]


def test_sweep_trains_and_ships_a_recipe_defined_outside_the_package(registered_recipe, tmp_path):
    images, labels = load_digit_images(per_class=24)
    settings = QUICK_SETTINGS | {"recipe": {"name": "nearest_mean", "scale": 0.5}, "methods": "dihedral", "folds": 2}
    settings |= {"test_fraction": 0.25, "resources": {"cpus": 1}}
    result = augray.run(images, labels=labels, out=tmp_path, quiet=True, **settings)

    assert not augray.status(tmp_path).failures
    results = result.table.set_index("name")
    assert set(results["recipe"].dropna()) == {"nearest_mean"}
    assert results.loc["dihedral", "accuracy"] < results.loc["none", "accuracy"] > 0.9

    model = augray.load(tmp_path / "model")
    assert {member.recipe for member in model.members} == {NearestMean(scale=0.5)}
    expected = read_predictions(tmp_path).query("name == 'shipped_test'")
    test_images = images[[int(path.removesuffix(".png")) for path in expected["path"]]]
    np.testing.assert_allclose(model.predict_proba(test_images), expected.filter(like="p:"), atol=1e-3)
    assert [prediction.label for prediction in model.predict(list(images[::24]))] == ["0", "6", "9"]
