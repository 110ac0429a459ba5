import hashlib
import os
import subprocess
import sys
from textwrap import dedent

import numpy as np
import skimage.data
from hypothesis import strategies as st
from PIL import Image

from augray.methods import ReferenceSet, apply_operation, resolve_method
from augray.methods.operation import OperationInput, run_fit
from augray.methods.randomness import make_rng

USER_CODE = """
    from __future__ import annotations
    from dataclasses import dataclass
    from functools import cache
    from random import randrange

    import numpy as np
    import user_helpers
    from augray.methods import method

    WORDS = {"one", "two", "three", "four"}

    @dataclass
    class Level:
        limit: int = 50

    @cache
    def get_limit():
        return Level().limit

    @method
    def speckle(image, amount=1, corner=(0, 0)):
        image[corner] = randrange(get_limit()) + user_helpers.get_offset() * amount + len(WORDS)
        return image
"""
HELPER_CODE = "def get_offset():\n    return 100\n"
PATHS = [f"images/{row}.jpg" for row in range(6)]
SIDES = st.integers(1, 70)


def make_photos(count, height, width=None, channels=3):
    """Return `count` different crops of one photograph."""
    source = Image.fromarray(skimage.data.astronaut()).convert("RGB" if channels == 3 else "L")
    corners = [(37 * row % 300, 71 * row % 300) for row in range(count)]
    crops = [source.resize((width or height, height), box=(x, y, x + 200, y + 200)) for x, y in corners]
    return np.stack([np.atleast_3d(crop) for crop in crops])


def make_references(images, labels=None):
    labels = np.arange(len(images)) % 2 if labels is None else np.array(labels)
    return ReferenceSet(images, labels, int(labels.max()) + 1)


def make_method(name, copies=2, **parameters):
    return resolve_method(name, parameters, copies=copies)


def apply_method(method, references, rows=None, *, seed=0, replicate=0, fitted=None):
    """Return the output of each operation for these `rows` of `references`."""
    rows = np.arange(len(references.labels)) if rows is None else np.array(rows)
    images, fitted = references.images[rows], fitted or run_fit(method, references)
    return [
        apply_operation(
            method,
            operation_index,
            images,
            seed=seed,
            replicate=replicate,
            digests=[hashlib.sha256(b"%d" % row).hexdigest() for row in rows],
            paths=[f"class/{row}.png" for row in rows],
            references=references,
            reference_indices=rows,
            fitted=fitted,
        )
        for operation_index in range(len(method.operations))
    ]


def apply_method_by_name(method, references, **options):
    outputs = apply_method(method, references, **options)
    return {operation.name: output.images for operation, output in zip(method.operations, outputs, strict=True)}


def apply_with_fixed_seeds(operation, references):
    """Return the output images when the generator of image `index` is `make_rng(str(index))`."""
    seeds = [str(index) for index in range(len(references.labels))]
    rngs = [make_rng(seed) for seed in seeds]
    return operation.apply(
        OperationInput(references.images, rngs, seeds, seeds, np.arange(len(seeds)), references)
    ).images


def compute_max_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).max()


def resolve_from_file(file, name="speckle", **parameters):
    return resolve_method(name, parameters, copies=2, files=[file])


def run_python(script, *, cwd, stdin=b"", hash_seed="1"):
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    command = [sys.executable, "-c", dedent(script)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True, cwd=cwd, env=environment).stdout


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, image):
        return image // self.factor


def assert_close(actual, expected):
    """Allow for OpenCV's interpolation at a resolution of 1/32 pixel."""
    assert np.abs(actual - expected.astype(float)).mean() < 0.5
    assert compute_max_difference(actual, expected) <= 6


def apply_contour(images):
    return apply_method_by_name(make_method("contour"), make_references(images))["contour"]


def make_methods(*names):
    return {name: make_method(name) for name in names}


def make_noise_plane(height, width):
    return np.random.default_rng(0).integers(256, size=(1, height, width)).astype(np.float32)


def make_low_contrast_images(count, size, channels=3):
    """Return images that no perturbation clips, so that an output's coefficients can be recovered."""
    return np.random.default_rng(1).integers(100, 156, size=(count, size, size, channels), dtype=np.uint8)
