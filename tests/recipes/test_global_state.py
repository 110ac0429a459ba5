"""No recipe changes PyTorch's default generator or cuDNN flags."""

from dataclasses import replace

import pytest
import torch
from safetensors.numpy import save_file

from augray.networks.backbones import find_backbone
from augray.networks.inference import Runtime
from tests.networks.examples import IMAGE_SIZE, make_training_config, make_training_set

UNCACHED_SIZE = 28  # No other test uses it, so the networks are built here and not taken from a cache.


def get_global_state():
    cudnn = torch.backends.cudnn
    flags = (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision)
    return torch.get_rng_state().tolist(), flags


@pytest.mark.usefixtures("dropout")
@pytest.mark.parametrize(("name", "fields"), [("probe", {}), ("fast", {"steps": 2, "batch_size": 6})])
def test_recipe_preserves_default_generator_and_cudnn_flags(name, fields, tiny_backbone, tmp_path):
    expected = get_global_state()
    backbone = find_backbone(tiny_backbone.name, tiny_backbone.file)  # It builds a network to check a local file.
    config, data = make_training_config(backbone, name, UNCACHED_SIZE, **fields), make_training_set(12)
    recipe = config.recipe
    if name == "probe":
        data = replace(data, inputs=recipe.embed(config, data.inputs, exact=False)[0])
    weights = recipe.train(config, data, seed=0).weights
    assert get_global_state() == expected

    recipe.predict(config, weights, data.inputs)
    save_file(weights, tmp_path / "weights")
    recipe.build_predictor(backbone, IMAGE_SIZE, config.size, [(recipe, tmp_path / "weights")], Runtime())
    recipe.build_untrained(backbone, IMAGE_SIZE, config.size, Runtime())
    assert get_global_state() == expected
