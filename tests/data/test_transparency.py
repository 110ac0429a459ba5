import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageDraw

from augray.config.preprocessing import Preprocessing
from augray.data.decoding import decode
from augray.errors import InputError
from tests.data.directory_fixtures import encode_image, make_paths, write_file


def draw_outline(color, offset=0):
    image = Image.new("RGBA", (32, 32))
    ImageDraw.Draw(image).ellipse((2 + offset, 4, 28, 26), outline=color, width=2)
    return image


@pytest.mark.parametrize(
    ("colors", "background"), [(["black", "red"], None), (["white", "red"], 0), (["white", "black"], 128)]
)
@pytest.mark.parametrize("bit_depth", [8, 16])
def test_background_contrasts_with_every_drawing(root, load_dataset, colors, background, bit_depth):
    for number, path in enumerate(make_paths("a", "b")):
        pixels = np.asarray(draw_outline(colors[number % 2], 3 * number))
        write_file(
            root / path, bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 257 if bit_depth > 8 else pixels))
        )
    dataset = load_dataset(root)
    assert dataset.preprocessing.background == background
    assert all(np.ptp(image) > 100 for image in dataset.read_images(range(4), 32))


def test_image_that_is_invisible_on_the_background_of_the_model_is_rejected():
    preprocessing = Preprocessing(size=32, channels=1)
    with pytest.raises(InputError, match="blank on the background"):
        decode(encode_image(draw_outline("white")), preprocessing)
    with pytest.raises(InputError, match=r"all of its pixels are transparent.*bands"):
        decode(np.asarray(draw_outline("red")) * np.uint8([1, 1, 1, 0]), preprocessing)


def test_unset_fields_are_absent_from_the_hashed_settings():
    assert list(Preprocessing(size=8, channels=1).model_dump()) == [
        "size",
        "channels",
        "fit",
        "intensity_range",
        "region",
    ]
