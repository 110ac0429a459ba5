"""Golden summaries of the outputs of built-in and composed methods.

`python -m tests.methods.golden` records the versions that are missing, and never overwrites a recorded one.
"""

import json
from pathlib import Path

import numpy as np

from augray.methods import get_parameter_names
from augray.methods.registry import BUILT_IN_METHODS
from tests.methods.helpers import apply_method, make_method, make_references

COMPOSITIONS = (
    "dihedral+rotation",  # No reference images.
    "enhance+dihedral",  # Deterministic operations on both sides.
    "flip_rotate+dwt",  # Only some outputs use reference images; the parts share `reading`.
    "dct+colour_transfer",  # Reference images in both parts.
    "pca+flip_zoom",  # A fit, applied to the original images.
    "dihedral+pca",  # A fit, applied to images that the first part changed.
    "contour_mix+elastic",  # Soft labels from the first part.
    "cqt+cutmix",  # Soft labels from the second part.
    "mixup+cutmix",  # Soft labels from both parts.
    "cutmix+pca+mixup",  # Three parts, with a fit between two sources of soft labels.
)
BUILT_IN_FILE = Path(__file__).with_name("golden.json")
COMPOSITIONS_FILE = Path(__file__).with_name("golden_compositions.json")
TOLERANCE = 0.15  # In grey levels: other CPUs and OpenCV builds round some pixels differently.
# These blend in Pillow, which truncated before 13.1 and rounds since. That moves their means by up to 0.21.
MEAN_TOLERANCES = {"randaugment": 0.3, "trivialaugment": 0.3}


def make_golden_images():
    """Use only integer arithmetic, so that the images are identical on every platform."""
    image, y, x, channel = np.mgrid[:8, :40, :40, :3]
    ramps = ((image + 2) * x + (channel + 1) * y + 40 * channel) % 150
    disks = 80 * ((x - 12 - 2 * image) ** 2 + (y - 16 - image) ** 2 < 90)
    return (ramps + disks + (x * y * (image + 3)) % 23).astype(np.uint8)


def make_golden_key(name):
    versions = "+".join(str(BUILT_IN_METHODS[component].version) for component in name.split("+"))
    return f"{name} {versions}"


def summarize_outputs(name):
    """Return, per reading and operation: the mean, the mean gradient, two projections, and a soft-label moment."""
    images = make_golden_images()
    coarse = np.kron(np.sign(np.sin(np.arange(8 * 4 * 4 * 3) ** 2 + 1)).reshape(8, 4, 4, 3), np.ones((1, 10, 10, 1)))
    fine = np.sign(np.sin(np.arange(images.size) ** 1.5 + 1)).reshape(images.shape)
    readings = [{}, {"reading": "text"}] if "reading" in get_parameter_names(name) else [{}]
    rows = []
    for parameters in readings:
        for output in apply_method(make_method(name, **parameters), make_references(images)):
            pixels = output.images.astype(float)
            label_moment = 0 if output.targets is None else output.targets[:, 0] @ np.arange(1, 9)
            moments = [
                pixels.mean(),
                np.abs(np.diff(pixels, axis=2)).mean(),
                (pixels * coarse).mean(),
                10 * (pixels * fine).mean(),
            ]
            rows.append([round(float(value), 2) for value in (*moments, label_moment)])
    return rows


def record_summaries(file, names):
    recorded = json.loads(file.read_text()) if file.exists() else {}
    lines = []
    for name in sorted(names):
        key = make_golden_key(name)
        summary = recorded[key] if key in recorded else summarize_outputs(name)
        lines.append(f'"{key}": {json.dumps(summary)}')
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_summaries(BUILT_IN_FILE, BUILT_IN_METHODS)
    record_summaries(COMPOSITIONS_FILE, COMPOSITIONS)
