import numpy as np
import pytest

from augray.methods.preview import MAX_REFERENCE_COUNT, draw_contact_sheet, generate_samples, select_preview_indices
from tests.methods.helpers import PATHS, make_method, make_methods, make_photos, make_references


def test_samples_cycle_through_operations_on_the_same_images():
    samples = generate_samples(
        make_methods("none", "dihedral", "pca", "cutmix"), make_references(make_photos(6, 16)), PATHS, PATHS
    )
    assert {images.shape for images in samples.values()} == {(8, 16, 16, 3)}
    np.testing.assert_array_equal(samples["dihedral"][[0, 7]], samples["none"][[0, 7], :, ::-1])
    np.testing.assert_array_equal(samples["dihedral"][1], samples["none"][1, ::-1])


def test_preview_selects_a_bounded_subset_of_each_class():
    labels = np.repeat([0, 1, 2], [20_000, 1, 300])
    rows = select_preview_indices(labels)
    assert len(rows) <= MAX_REFERENCE_COUNT
    assert np.bincount(labels[rows]).tolist() == [16, 1, 16]


@pytest.mark.parametrize("channels", [1, 3])
def test_contact_sheet_has_the_originals_and_one_row_per_method(channels):
    references = make_references(np.full((6, 16, 16, channels), 77, np.uint8))
    sheet = np.asarray(
        draw_contact_sheet(
            {"none": make_method("none"), "ünverted\n" * 30: make_method(np.invert)}, references, PATHS, PATHS
        )
    )
    assert [(sheet == level).all(axis=2).sum() // 128**2 for level in (77, 255 - 77)] == [8, 8]
    assert sheet.shape[1] < 1600
