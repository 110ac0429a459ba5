import io

import numpy as np
import PIL.Image
import pytest

from augray.config.preprocessing import Preprocessing
from augray.errors import InputError
from augray.model.inputs import decode_inputs


def decode_images(inputs):
    return [item.images[0] for item in decode_inputs(inputs, [Preprocessing(size=16, channels=3)], prefetch_count=1)]


def test_file_object_is_decoded_as_one_image():
    pixels, file = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8), io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    file.seek(0)
    np.testing.assert_array_equal(decode_images(file), decode_images(file.getvalue()))


def test_channels_first_batch_is_rejected():
    with pytest.raises(InputError, match="channels first"):
        decode_images(np.zeros((2, 3, 16, 16), np.uint8))


def test_array_of_three_planes_is_ambiguous():
    array = np.zeros((3, 20, 20), np.uint8)
    with pytest.raises(InputError, match="either one image with its channels first or three grey images"):
        decode_images(array)
    assert [len(decode_images(inputs)) for inputs in (np.moveaxis(array, 0, -1), list(array), array[:2])] == [1, 3, 2]
