import numpy as np
import pytest
from sklearn.decomposition import PCA

from augray.methods import ReferenceSet, pca
from augray.methods.operation import run_fit
from tests.methods.helpers import (
    apply_method_by_name,
    compute_max_difference,
    make_low_contrast_images,
    make_method,
    make_photos,
    make_references,
)


def test_fit_is_shared_by_perturbations_and_compositions():
    fits = [
        method.operations[0].fit.identity
        for method in (make_method("pca"), make_method("pca", drop=0.1), make_method("app1+pca"))
    ]
    assert fits[0] == fits[1] == fits[2] != make_method("pca", components=0.5).operations[0].fit.identity


@pytest.mark.parametrize(("count", "size", "fit_images"), [(40, 24, 1500), (40, 24, 20), (60, 5, 1500), (20, 40, 1500)])
def test_pca_matches_scikit_learn(count, size, fit_images):
    images = make_photos(count, size)
    method, references = make_method("pca", drop=0, fit_images=fit_images), make_references(images)
    fitted, actual = run_fit(method, references), apply_method_by_name(method, references)["drop"]
    assert np.bincount(references.labels[fitted["chosen"]]).tolist() == [min(count, fit_images) // 2] * 2
    for channel in range(3):
        rows = images[..., channel].reshape(count, -1).astype(float)
        sklearn_pca = PCA(min(int(0.95 * min(count, fit_images)), size**2), svd_solver="full").fit(
            rows[fitted["chosen"]]
        )
        expected = sklearn_pca.transform(rows)
        np.testing.assert_allclose(np.abs(fitted["coefficients"][:, channel]), np.abs(expected), atol=0.01)
        assert (
            compute_max_difference(
                actual[..., channel].reshape(count, -1), sklearn_pca.inverse_transform(expected).clip(0, 255)
            )
            < 0.51
        )


def test_component_count_is_limited_to_the_rank():
    images = np.tile(make_photos(5, 16), (4, 1, 1, 1))
    assert run_fit(make_method("pca"), make_references(images))["ranks"].tolist() == [4, 4, 4]


def test_images_modified_by_an_earlier_method_are_projected():
    images = make_photos(30, 5)  # More images than pixels, so the components span every image.
    actual = apply_method_by_name(make_method("dihedral+pca", drop=0, noise=1e-9, swap=0), make_references(images))
    np.testing.assert_array_equal(actual["mirror"], images[:, :, ::-1])


def test_products_are_bitwise_independent_of_summation_order():
    rng = np.random.default_rng(0)
    rows = pca._round_for_exact_product(rng.normal(size=(33, 700)), 128)
    pixels = rng.integers(-128, 128, size=(700, 90)).astype(float)
    np.testing.assert_array_equal(rows @ pixels, [row[::-1] @ pixels[::-1] for row in rows])


def test_large_reference_set_is_read_in_chunks():
    class RecordingArray:
        shape, max_read_count = (2000, 4, 4, 1), 0

        def __getitem__(self, rows):
            self.max_read_count = max(self.max_read_count, len(images[rows]))
            return images[rows]

    images, recorder = make_low_contrast_images(2000, 4, 1), RecordingArray()
    apply_method_by_name(
        make_method("pca", fit_images=300), ReferenceSet(recorder, np.arange(2000) % 2, 2), rows=range(10)
    )
    assert recorder.max_read_count <= 256
