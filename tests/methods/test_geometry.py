import numpy as np
import pytest
from scipy import ndimage

from augray.methods.randomness import make_rng
from tests.methods.helpers import (
    apply_method_by_name,
    apply_with_fixed_seeds,
    assert_close,
    make_method,
    make_photos,
    make_references,
)


def warp_with_scipy(image, matrix, shift=(0, 0), mode="grid-constant"):
    """Move each pixel (x, y), relative to the centre, to matrix · (x, y) + shift."""
    centre = (np.array(image.shape[:2]) - 1) / 2
    inverse = np.linalg.inv(np.array(matrix)[::-1, ::-1])
    offset = centre - inverse @ (centre + np.array(shift)[::-1])
    planes = [
        ndimage.affine_transform(plane, inverse, offset, order=1, mode=mode) for plane in image.T.mT.astype(float)
    ]
    return np.dstack(planes)


def make_rotation_matrix(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def make_shear_matrix(x_degrees, y_degrees):
    return np.array([[1, np.tan(np.radians(x_degrees))], [np.tan(np.radians(y_degrees)), 1]])


@pytest.mark.parametrize("name", ["app1", "app2", "app3"])
def test_code_reading_applies_one_transform_per_output(name):
    references = make_references(make_photos(4, 56, 112))
    for operation in make_method(name).operations:
        for row, (image, actual) in enumerate(
            zip(references.images, apply_with_fixed_seeds(operation, references), strict=True)
        ):
            u, v = make_rng(str(row)).random(2)
            expected = {
                "mirror": image[:, ::-1] if u < 0.5 else image,
                "flip": image[::-1] if u < 0.5 else image,
                "zoom": warp_with_scipy(image, np.eye(2) * (1 + 0.2 * u)),
                "rotate": warp_with_scipy(image, make_rotation_matrix(20 * u - 10)),
                "shift": warp_with_scipy(image, np.eye(2), [(10 * u - 5) / 2, (10 * v - 5) / 4]),
                "shear": warp_with_scipy(image, make_shear_matrix(30 * u, 30 * v)),
            }
            assert_close(actual, expected[operation.name])


@pytest.mark.parametrize(("name", "count"), [("app1", 3), ("app2", 6), ("app3", 4)])
def test_text_reading_combines_all_transforms(name, count):
    references, operations = make_references(make_photos(4, 56)), make_method(name, reading="text").operations
    assert len(operations) == count
    for row, actual in enumerate(apply_with_fixed_seeds(operations[0], references)):
        u = make_rng(str(row)).random(9)
        matrix, shift = np.diag((1 + u[2:4]) * np.where(u[:2] < 0.5, -1, 1)), np.zeros(2)
        if name != "app1":
            matrix, shift = make_rotation_matrix(20 * u[4] - 10) @ matrix, 5 * u[5:7] / 4
        if name == "app2":
            matrix, shift = make_shear_matrix(*30 * u[7:]) @ matrix, make_shear_matrix(*30 * u[7:]) @ shift
        assert_close(actual, warp_with_scipy(references.images[row], matrix, shift))


def test_dihedral_produces_the_seven_non_identity_symmetries():
    images = make_photos(2, 9)
    symmetries = [np.rot90(batch, k, axes=(1, 2)) for batch in (images, images[:, ::-1]) for k in range(4)]
    assert {
        batch.tobytes() for batch in apply_method_by_name(make_method("dihedral"), make_references(images)).values()
    } == {batch.tobytes() for batch in symmetries[1:]}


def test_rotation_fills_corners_by_reflection():
    references = make_references(make_photos(3, 48))
    for row, actual in enumerate(apply_with_fixed_seeds(make_method("rotation").operations[0], references)):
        assert_close(
            actual,
            warp_with_scipy(
                references.images[row], make_rotation_matrix(360 * make_rng(str(row)).random() - 180), mode="reflect"
            ),
        )
