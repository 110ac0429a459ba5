import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import InterpolationMode, v2

from augray.methods.randomness import make_rng
from augray.methods.standard_augmentations import sample_box
from tests.methods.helpers import (
    apply_method,
    apply_with_fixed_seeds,
    assert_close,
    make_method,
    make_photos,
    make_references,
)


@pytest.mark.parametrize(
    ("name", "policy"), [("trivialaugment", v2.TrivialAugmentWide), ("randaugment", v2.RandAugment)]
)
def test_policy_matches_torchvision(name, policy):
    references = make_references(make_photos(20, 32))
    for row, actual in enumerate(apply_with_fixed_seeds(make_method(name).operations[0], references)):
        torch.manual_seed(int(make_rng(str(row)).integers(2**32, size=4)[3]))
        np.testing.assert_array_equal(
            actual, policy(interpolation=InterpolationMode.BILINEAR)(Image.fromarray(references.images[row]))
        )


def test_resized_crop_matches_torchvision():
    references, rng = make_references(make_photos(1, 48, 64)), make_rng("")
    torch.manual_seed(0)
    crop, tensor = v2.RandomResizedCrop(8, scale=(0.35, 1)), torch.zeros(3, 48, 64)
    expected_boxes = [
        [box[key] for key in ("top", "left", "height", "width")]
        for box in (crop.make_params([tensor]) for _ in range(800))
    ]
    boxes = filter(
        None, (sample_box(references.images[0], rng, (0.35, 1), (3 / 4, 4 / 3), margin=0) for _ in range(800))
    )
    actual_boxes = [
        [rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start] for rows, columns in boxes
    ]
    assert stats.ks_2samp(actual_boxes, expected_boxes).statistic.max() < 0.09

    cropped = references.images[0][sample_box(references.images[0], make_rng("0"), (0.35, 1), (3 / 4, 4 / 3), margin=0)]
    expected = v2.functional.resize(torch.from_numpy(cropped.copy()).permute(2, 0, 1).float(), [48, 64]).permute(
        1, 2, 0
    )
    assert_close(apply_with_fixed_seeds(make_method("resized_crop").operations[0], references)[0], expected.numpy())


def test_erased_box_distribution_matches_torchvision():
    def measure_boxes(images):
        return [
            [y.min(), x.min(), np.ptp(y), np.ptp(x), len(y)] for y, x in (np.nonzero(image == 0) for image in images)
        ]

    torch.manual_seed(0)
    erase = v2.RandomErasing(p=1)
    expected = measure_boxes(erase(torch.ones(1, 40, 56))[0].numpy() for _ in range(800))
    actual = measure_boxes(
        apply_method(make_method("random_erasing", copies=1), make_references(np.ones((800, 40, 56, 1), np.uint8)))[
            0
        ].images[..., 0]
    )
    assert stats.ks_2samp(actual, expected).statistic.max() < 0.09
