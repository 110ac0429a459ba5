from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.ExifTags
import PIL.Image
import pytest
import torch
from safetensors.numpy import save_file

from augray.common.views import VIEWS
from augray.config.preprocessing import Preprocessing
from augray.data.decoding import compute_content_digest, decode
from augray.model import EnsembleMember, load
from augray.networks.views import apply_view
from augray.recipes import TrainingConfig, create_recipe
from augray.recipes.training import TrainingSet
from tests.networks.examples import create_random_backbone, make_striped_images
from tests.sweeps import save_model

CLASSES = ("007", "<b>a|b</b>", "ржа")
TEMPERATURE = 1.7
TRAINING_IMAGE_COUNT = 12


@dataclass(frozen=True)
class SavedModel:
    directory: Path
    save_arguments: dict  # Of `save_model`.
    image_files: list[Path]  # The first TRAINING_IMAGE_COUNT are the training images.
    expected_probabilities: np.ndarray  # Of `image_files`, computed as in a sweep.

    @property
    def members(self):
        return self.save_arguments["members"]


def write_images(directory):
    """Write grey, colour, EXIF-rotated and 16-bit files in turn. Return their paths and the training targets."""
    images, targets = make_striped_images(20, size=40, channels=3)
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    files = [directory / f"{index:02}.{'jpg' if index % 4 == 2 else 'png'}" for index in range(len(images))]
    for index, (file, image) in enumerate(zip(files, images, strict=True)):
        pixels = [image[..., 0], image, np.rot90(image[:30]), image[..., 0].astype(np.uint16) * 16][index % 4]
        PIL.Image.fromarray(pixels).save(file, **{"exif": exif} if index % 4 == 2 else {})
    return files, targets[:TRAINING_IMAGE_COUNT]


def run_trial(config, images, targets, views):
    """Return the weights, and the probabilities of all `images` averaged over `views`."""
    recipe = config.recipe

    def compute_inputs(batch, exact):
        return recipe.embed(config, batch, exact)[0] if recipe.input_array == "features" else batch

    data = TrainingSet(compute_inputs(images[: len(targets)], exact=False), targets, len(targets))
    weights = recipe.train(config, data, seed=0).weights
    inputs_by_view = [
        compute_inputs(apply_view(torch.tensor(images), view).numpy(), exact=True) for view in VIEWS[views]
    ]
    return weights, np.mean([recipe.predict(config, weights, inputs) for inputs in inputs_by_view], axis=0)


@pytest.fixture(scope="session")
def saved_model(tiny_backbone, tmp_path_factory):
    """An ensemble with every recipe, two backbones, three sizes, two preprocessings and three sets of views."""
    root = tmp_path_factory.mktemp("saved_model")
    files, targets = write_images(tmp_path_factory.mktemp("images"))
    transformer = create_random_backbone("test_vit", root)
    colour = Preprocessing(size=36, channels=3, intensity_range=(0, 4095))
    grey = Preprocessing(size=24, channels=1, intensity_range=(0, 4095), fit="crop")
    members, weighted_sum = [], 0
    for name, recipe, backbone, size, preprocessing, views, share in [
        ("probe", create_recipe("probe"), tiny_backbone, 32, colour, "none", 0.1),
        (
            "dihedral_probe",
            create_recipe("probe", depths=(2, 3), regularisation=20),
            tiny_backbone,
            32,
            colour,
            "dihedral",
            0.3,
        ),
        ("fast", create_recipe("fast", steps=6, batch_size=6), tiny_backbone, 40, grey, "mirror_zoom", 0.4),
        ("paper", create_recipe("paper", epochs=2, batch_size=6), transformer, 48, colour, "none", 0.2),
    ]:
        images = np.stack([decode(file, preprocessing) for file in files])
        config = TrainingConfig(recipe, backbone, size, preprocessing.size)
        weights, probabilities = run_trial(config, images, targets, views)
        save_file(weights, root / name)
        members.append(EnsembleMember(name, recipe, backbone, size, preprocessing, views, share, root / name))
        weighted_sum += share * probabilities
    save_arguments = {
        "classes": CLASSES,
        "members": members,
        "temperature": TEMPERATURE,
        "card": {"metric": "accuracy", "score": 0.875, "interval": (0.8, 0.9), "obtained": "By five folds."},
        "training_digests": [compute_content_digest(file.read_bytes()) for file in files[:TRAINING_IMAGE_COUNT]],
    }
    save_model(root / "model", **save_arguments)
    unnormalized = weighted_sum ** (1 / TEMPERATURE)
    return SavedModel(root / "model", save_arguments, files, unnormalized / unnormalized.sum(axis=1, keepdims=True))


@pytest.fixture(scope="session")
def ensemble(saved_model):
    return load(saved_model.directory)
