"""Small backbones and learnable images."""

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from augray.networks.backbones import find_backbone
from augray.recipes import TrainingConfig, create_recipe
from augray.recipes.training import TrainingSet

IMAGE_SIZE = 24


def create_random_backbone(name, directory):
    """Save random weights, with BatchNorm layers that are not the identity, and return their `Backbone`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = timm.create_model(name)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                    tensor.data.uniform_(0.3, 1)
    file = directory / f"{name}.safetensors"
    save_file(network.state_dict(), file)
    return find_backbone(str(file))


def make_striped_images(count, *, size=IMAGE_SIZE, channels=1, seed=0):
    """Return noisy images with horizontal, vertical or no stripes, and their one-hot targets."""
    rng = np.random.default_rng(seed)
    wave = np.tile(np.sin(np.arange(size)), (size, 1))
    labels = np.arange(count) % 3
    patterns = np.stack([wave.T, wave, 0 * wave])[labels, ..., None]
    noisy = 128 + 60 * patterns + rng.normal(0, 25, (count, size, size, channels))
    return noisy.clip(0, 255).astype(np.uint8), np.eye(3, dtype=np.float32)[labels]


def make_training_set(count, *, seed=0):
    return TrainingSet(*make_striped_images(count, seed=seed), original_count=count)


def make_training_config(backbone, recipe_name, size=32, **recipe_fields):
    return TrainingConfig(create_recipe(recipe_name, **recipe_fields), backbone, size, IMAGE_SIZE)
