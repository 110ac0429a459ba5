import numpy as np
import pytest

from augray.data.ingest import ingest_dataset
from augray.data.sources.arrays import write_arrays
from augray.errors import InputError
from tests.data.directory_fixtures import get_labels, make_image, read_pixels


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float64"])
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_arrays_are_saved_losslessly(root, executor, dtype, channels):
    images = np.random.default_rng(0).integers(0, 256, (4, 9, 9, *channels)).astype(dtype)
    images[0, 0, :2] = np.reshape([0, 255], (2, *(1 for _ in channels)))
    dataset = ingest_dataset(
        write_arrays(images, np.array([7, 10, 7, 10]), ["p", "p", "-q", "-q"], root), executor, size=9
    )
    assert np.array_equal(read_pixels(dataset, executor.store), images.reshape(4, 9, 9, -1))
    assert (list(get_labels(dataset).values()), dataset.groups) == (["7", "10", "7", "10"], ["p", "p", "-q", "-q"])


def test_table_path_is_determined_by_content(root):
    images = [make_image(0), make_image(1, (9, 30))]
    spec = write_arrays(images, "ab", None, root)
    assert write_arrays(images, "ab", None, root) == spec
    assert (
        len({spec.path, write_arrays(images, "ba", None, root).path, write_arrays(images[::-1], "ab", None, root).path})
        == 3
    )


@pytest.mark.parametrize(
    ("shape", "labels", "message"),
    [
        ((2, 8, 8), "abc", "2 images but 3 labels"),
        ((2, 3, 8, 8), "ab", "image 0: its shape"),
        ((2, 8, 8), np.eye(2), "argmax"),
    ],
)
def test_invalid_array_and_label_shapes_are_rejected(root, shape, labels, message):
    with pytest.raises(InputError, match=message):
        write_arrays(np.zeros(shape), labels, None, root)
