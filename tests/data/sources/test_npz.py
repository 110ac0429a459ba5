import numpy as np
import pytest

from augray.errors import InputError
from tests.data.directory_fixtures import get_labels, read_pixels

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 9, 9, 3), np.uint8)
LABELS = np.array([0, 1, 1, 0])


def write_archive(root, **arrays):
    root.mkdir(exist_ok=True)
    np.savez_compressed(root / "data.npz", **arrays)
    return root / "data.npz"


@pytest.mark.parametrize(("images", "labels"), [("{}_images", "{}_labels"), ("x_{}", "y_{}")])
def test_arrays_keep_their_split(root, load_dataset, images, labels):
    arrays = {}
    for offset, role in enumerate(["train", "val", "test"]):
        arrays |= {images.format(role): IMAGES + offset, labels.format(role): LABELS[:, None]}
    dataset = load_dataset(path := write_archive(root, **arrays))
    assert (dataset.report.roles, dataset.spec.path) == ({"train": 4, "val": 4, "test": 4}, str(path))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("labels", [LABELS, np.eye(2)[LABELS], LABELS.astype("S")])
def test_pixels_labels_and_groups_are_read_exactly(root, load_dataset, executor, order, labels):
    write_archive(root, images=np.asarray(IMAGES, order=order), labels=labels, groups=np.array([5, 5, 6, 6]))
    dataset = load_dataset(root, group_column="group")
    assert np.array_equal(read_pixels(dataset, executor.store), IMAGES)
    assert (list(get_labels(dataset).values()), dataset.groups) == (list("0110"), list("5566"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "is pickled"),
        ({"images": IMAGES, "labels": LABELS[:3]}, "4 images but 3 labels"),
        ({"images": IMAGES, "labels": np.array([[1, 0], [0, 1], [1, 1], [1, 0]])}, "several labels"),
        ({"images": np.zeros((4, 9, 9, 9), np.uint8), "labels": LABELS}, "its shape"),
        ({"pixels": IMAGES}, 'the arrays "pixels"'),
    ],
)
def test_invalid_arrays_are_rejected(root, build_index, arrays, message):
    write_archive(root, **arrays)
    with pytest.raises(InputError, match=message):
        build_index()
