import torch
from torch import nn

from augray.networks.batch_norm_folding import find_foldable_pairs


def test_convolution_with_a_second_consumer_is_not_folded():
    class ResidualBlock(nn.Sequential):
        def forward(self, maps):
            shared = self[2](self[1](self[0](maps)))
            return self[3](shared) + shared

    network = ResidualBlock(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1)).eval()
    assert find_foldable_pairs(network, torch.ones(1, 1, 2, 2)) == [("0", "1")]
