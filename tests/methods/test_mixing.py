import numpy as np
import pytest
from scipy import stats

from tests.methods.helpers import apply_method, make_method, make_references


def make_constant_references(count):
    """Return constant images whose level is 100 times their label."""
    labels = np.arange(count) % 3
    return make_references(
        (100 * labels).astype(np.uint8)[:, None, None, None] + np.zeros((32, 32, 1), np.uint8), labels
    )


@pytest.mark.parametrize(
    "name", ["mixup", "cutmix", "mixup+dihedral", "dihedral+cutmix", "cutmix+mixup", "mixup+mixup+rotation"]
)
def test_soft_labels_equal_the_pixel_fractions_of_the_classes(name):
    references = make_constant_references(60)
    for output in apply_method(make_method(name, alpha=1), references):
        np.testing.assert_allclose(output.targets @ [0, 100, 200], output.images.mean(axis=(1, 2, 3)), atol=1.01)
        assert (output.targets.max(axis=1) < 0.95).sum() > 15


@pytest.mark.parametrize("alpha", [0.2, 1])
def test_mixup_weight_follows_a_folded_beta_distribution(alpha):
    images = np.zeros((900, 1, 1, 1), np.uint8)
    (output,) = apply_method(make_method("mixup", copies=1, alpha=alpha), make_references(images, np.arange(900)))
    for weight in (0.6, 0.8, 0.95):
        assert (output.targets.diagonal() < weight).mean() == pytest.approx(
            2 * stats.beta.cdf(weight, alpha, alpha) - 1, abs=0.05
        )


def test_cutmix_box_areas_follow_the_papers_distribution():
    references = make_constant_references(900)
    (output,) = apply_method(make_method("cutmix", copies=1), references)
    pasted = (output.images != references.images)[..., 0]
    np.testing.assert_array_equal(pasted, pasted.any(axis=2)[:, :, None] & pasted.any(axis=1)[:, None])
    rng = np.random.default_rng(0)
    centres, half_sides = rng.integers(32, size=(2, 5000)), (32 * np.sqrt(1 - rng.random(5000)) / 2).astype(int)
    areas = (np.minimum(centres + half_sides, 32) - np.maximum(centres - half_sides, 0)).prod(axis=0)
    actual_areas = pasted.sum(axis=(1, 2))
    assert stats.ks_2samp(actual_areas[actual_areas > 0], areas[areas > 0]).statistic < 0.07
