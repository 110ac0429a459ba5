import numpy as np
import pytest
import torch

from augray.common.views import VIEWS
from augray.methods.composition import limit_copies
from augray.networks.views import apply_view
from tests.methods.helpers import apply_method, make_method, make_photos, make_references


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", sorted(VIEWS.keys() - {"none"}))
def test_fixed_views_are_the_views_of_prediction(kind, channels):
    images = make_photos(2, 21, channels=channels)
    outputs = apply_method(make_method("fixed_views", kind=kind), make_references(images))
    for output, view in zip(outputs, VIEWS[kind][1:], strict=True):
        np.testing.assert_allclose(output.images.astype(int), apply_view(torch.from_numpy(images), view), atol=1)


def test_limited_copy_is_the_output_of_a_random_operation():
    references, method = make_references(make_photos(6, 16)), make_method("dihedral")
    (sampled,) = apply_method(limit_copies(method, 1), references)
    matches = np.array(
        [(output.images == sampled.images).all(axis=(1, 2, 3)) for output in apply_method(method, references)]
    )
    assert (matches.sum(axis=0) == 1).all()
    assert matches.any(axis=1).sum() > 1
    assert limit_copies(method, 7) is method
