import numpy as np
import pytest
import torch

from augray.networks.architectures import build_classifier, build_feature_extractor, build_scaler
from augray.networks.backbones import FeatureSpec
from augray.recipes.probe.network import embed_images
from tests.networks.examples import (
    IMAGE_SIZE,
    create_random_backbone,
    make_striped_images,
    make_training_config,
    make_training_set,
)


@pytest.fixture(scope="module", params=["test_resnet", "test_efficientnet", "test_convnext", "test_nfnet", "test_vit"])
def backbone(request, tmp_path_factory):
    return create_random_backbone(request.param, tmp_path_factory.mktemp("backbone"))


def test_optimized_features_match_the_unoptimized_network(backbone):
    images, _ = make_striped_images(5)
    extractor = build_feature_extractor(backbone.name, 48, FeatureSpec(), backbone.file)
    with torch.no_grad():
        outputs = extractor(build_scaler(backbone.name, IMAGE_SIZE, 48)(torch.tensor(images)))
    outputs = [block for blocks in outputs for block in blocks]
    expected = torch.cat(outputs, dim=1).numpy()
    exact_features, widths, _ = embed_images(backbone, 48, FeatureSpec(), images, exact=True)
    assert widths == tuple(output.shape[1] for output in outputs)
    assert np.allclose(exact_features, expected, atol=1e-3)
    inexact_features = embed_images(backbone, 48, FeatureSpec(), images, exact=False).features
    assert np.linalg.norm(inexact_features - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("head", ["probe", "new"])
def test_optimized_probabilities_match_the_unoptimized_network(backbone, head):
    data = make_training_set(6)
    config = make_training_config(backbone, "fast", 48, steps=2, batch_size=6, head_factor=50, head=head)
    weights = config.recipe.train(config, data, seed=0).weights
    network = build_classifier(backbone.name, 48, 3, has_probe_head=head == "probe")
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    with torch.no_grad():
        expected = network(build_scaler(backbone.name, IMAGE_SIZE, 48)(torch.tensor(data.inputs))).softmax(dim=1)
    assert np.allclose(config.recipe.predict(config, weights, data.inputs), expected, atol=1e-4)


@pytest.mark.parametrize("exact", [True, False])
def test_features_are_independent_of_other_images_in_the_batch(tiny_backbone, exact):
    def compute_features(batch):
        return embed_images(tiny_backbone, 32, FeatureSpec(), batch, exact=exact)[0]

    images, _ = make_striped_images(70)
    expected = compute_features(images)
    assert np.array_equal(compute_features(images[::-1])[::-1], expected)
    assert np.array_equal(compute_features(images[66:67]), expected[66:67])
