import pytest
import timm
import torch
from torch import nn

from augray.errors import InputError
from augray.networks.architectures import build_classifier, build_feature_extractor, round_input_size
from augray.networks.backbones import FeatureSpec
from tests.sweeps import TINY_MODEL


def test_transformer_input_size_is_a_multiple_of_the_patch_size():
    assert [round_input_size("vit_small_patch14_dinov2.lvd142m", size) for size in (4, 64, 112)] == [14, 70, 112]
    assert round_input_size(TINY_MODEL, 41) == 41


def test_layers_after_the_last_depth_are_skipped(tiny_backbone):
    extractor = build_feature_extractor(tiny_backbone.name, 32, FeatureSpec((1, 2)), tiny_backbone.file)
    extractor.body.layer3.register_forward_hook(lambda *_: pytest.fail("layer3 was called"))
    assert len(extractor(torch.zeros(1, 3, 32, 32))) == 2


def test_unsupported_input_size_is_rejected(monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: nn.Conv2d(3, 3, 7))
    with pytest.raises(InputError, match=r"does not work at 4 px.*160"):
        build_classifier(TINY_MODEL, 4, 2)
