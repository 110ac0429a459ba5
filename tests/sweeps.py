"""Small real data and fast settings, for tests that run whole sweeps."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

from augray.common.files import stage_outputs
from augray.model.serialization import ModelWriter

TINY_MODEL = "test_resnet.r160_in1k"
QUICK_SETTINGS = {"model": TINY_MODEL, "recipe": "probe", "size": 32, "augment_size": 16}


def load_digit_images(per_class=12, classes=(0, 6, 9)):
    """Return images and labels. A rotation by 180 degrees maps a 6 to a 9, so `dihedral` lowers accuracy."""
    dataset = load_digits()
    indices = np.concatenate([np.flatnonzero(dataset.target == label)[:per_class] for label in classes])
    return (dataset.images[indices] * 255 / 16).round().astype(np.uint8), dataset.target[indices]


def write_image_directory(directory, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / str(label) / f"{index:03}.png")
    return directory


def to_flags(**settings):
    return [argument for name, value in settings.items() for argument in (f"--{name.replace('_', '-')}", str(value))]


def build_command(*arguments):
    return [sys.executable, "-m", "augray", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, timeout=600, **options)


def read_predictions(directory):
    table = pd.read_parquet(directory / "predictions.parquet")
    return table.sort_values(["name", "repeat", "replicate", "path"], ignore_index=True)


def count_trained_trials(directory):
    """Return the number of trials that the last run in `directory` trained."""
    stages = json.loads((directory / "status.json").read_text())["stages"]
    return sum(stage["done"] for stage in stages if stage["name"].startswith("Training"))


def save_model(directory, **arguments):
    writer = ModelWriter(directory, **arguments)
    with stage_outputs(directory.parent) as staging_directory:
        writer.write_files(staging_directory)
