import numpy as np
import pytest

from augray.methods import elastic
from augray.methods.randomness import make_rng, sample_uint16
from tests.methods import reference_implementations
from tests.methods.helpers import (
    apply_method,
    apply_with_fixed_seeds,
    assert_close,
    make_method,
    make_photos,
    make_references,
)


@pytest.mark.parametrize("shape", [(224, 224), (41, 64)])
@pytest.mark.parametrize("operation_index", range(6))
def test_elastic_matches_the_reference_implementation(operation_index, shape):
    references = make_references(make_photos(1, *shape))
    kernel, alpha, plane_count = reference_implementations.make_elastic_kernels()[operation_index]
    noise = sample_uint16(make_rng("0"), (2 * plane_count, 224, 224)).view(np.int16) / 2**15
    fields = reference_implementations.compute_elastic_fields(noise, kernel, alpha)
    assert_close(
        apply_with_fixed_seeds(make_method("elastic").operations[operation_index], references)[0],
        reference_implementations.displace_pixels(references.images[0], fields),
    )


def test_displacement_magnitudes_match_the_authors_code():
    ramp = np.broadcast_to(np.arange(16, 240, dtype=np.uint8)[:, None], (8, 224, 224, 1)).copy()
    displacements = [
        (output.images - ramp.astype(float))[:, 16:-16, 16:-16]
        for output in apply_method(make_method("elastic"), make_references(ramp))
    ]
    distances = [np.sqrt((displacement**2).mean() - 1 / 12) for displacement in displacements]
    np.testing.assert_allclose(distances, [0.84, 1.20, 1.56, 3.1, 3.0, 1.18], rtol=0.15)


def test_disk_kernel_weights_are_covered_areas():
    weights = elastic.make_disk_kernel()
    assert weights[80, 80] == pytest.approx(1 / (np.pi * 80**2), rel=1e-4)
    assert weights[0, 80] / weights[80, 80] == pytest.approx(0.5, abs=0.01)
