import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from augray.config.preprocessing import Preprocessing
from augray.data.decoding import DECODER_VERSION, compute_content_digest, decode
from augray.errors import InputError
from tests.data.directory_fixtures import encode_image, make_image, write_file

RGB_PREPROCESSING = Preprocessing(size=24, channels=3)
TWELVE_BIT_PREPROCESSING = Preprocessing(size=24, channels=1, intensity_range=(0, 4095))


def encode_tiff(array, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, array, **options)
    return content.getvalue()


def compute_mean_error(actual, expected):
    return np.abs(np.asarray(actual, float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF"])
def test_every_format_is_decoded(file_format):
    image, content = make_image(0), io.BytesIO()
    if file_format == "HEIF":
        pillow_heif.from_pillow(image).save(content, quality=95)
    else:
        image.save(content, file_format, quality=95)
    assert compute_mean_error(decode(content.getvalue(), RGB_PREPROCESSING), image) < 8


@pytest.mark.parametrize(("mode", "file_format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("RGBA", "PNG")])
def test_every_color_mode_is_converted_to_rgb(mode, file_format):
    image = make_image(0).quantize() if mode == "P" else make_image(0).convert(mode)
    assert (
        compute_mean_error(decode(encode_image(image, file_format, quality=95), RGB_PREPROCESSING), make_image(0)) < 8
    )


def test_paths_bytes_pillow_images_and_arrays_decode_identically(tmp_path):
    image = make_image(0, (90, 50))
    path = write_file(tmp_path / "a.png", image)
    results = [
        decode(source, RGB_PREPROCESSING) for source in (path, str(path), path.read_bytes(), image, np.asarray(image))
    ]
    assert all(np.array_equal(results[0], result) for result in results)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_is_applied_once(orientation, file_format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode_image(make_image(0), file_format, exif=exif)
    transposed = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert (compute_mean_error(transposed, make_image(0)) < 10) == (orientation == 1)
    for source in (content, Image.open(io.BytesIO(content)), transposed):
        assert np.array_equal(decode(source, RGB_PREPROCESSING), transposed)


def test_transparent_pixels_become_white():
    pixels = np.array(make_image(0).convert("RGBA"))
    pixels[:12, :, 3] = 0
    high_depth = pixels.astype(np.uint16) * 257
    for content in (
        encode_image(pixels),
        imagecodecs.png_encode(high_depth),
        encode_tiff(high_depth, photometric="rgb"),
    ):
        result = decode(bytes(content), RGB_PREPROCESSING)
        assert (result[:12] == 255).all()
        assert np.array_equal(result[12:], pixels[12:, :, :3])


@pytest.mark.parametrize(
    "make_source",
    [
        encode_image,
        encode_tiff,
        lambda values: encode_tiff(values, byteorder=">", compression="lzw"),
        lambda values: encode_tiff(values.astype(np.float32)),
        lambda values: encode_tiff(4095 - values, photometric="miniswhite", bitspersample=12),
        lambda values: encode_tiff(np.stack([values] * 3), photometric="rgb", planarconfig="separate"),
        lambda values: bytes(imagecodecs.png_encode(np.dstack([values] * 3))),
        Image.fromarray,
        np.asarray,
    ],
)
def test_12_bit_values_in_16_bit_images_keep_their_contrast(make_source):
    values = np.linspace(0, 4095, 24 * 24).astype(np.uint16).reshape(24, 24)
    assert np.abs(decode(make_source(values), TWELVE_BIT_PREPROCESSING)[..., 0] - values / 4095 * 255).max() <= 0.51


def test_out_of_range_and_nan_values_are_clipped():
    values = np.resize(np.array([np.nan, -np.inf, -5, 9000, np.inf, 3e38], np.float32), (24, 24))
    assert decode(values, TWELVE_BIT_PREPROCESSING)[0, :6, 0].tolist() == [0, 0, 0, 255, 255, 255]


def test_bit_depth_and_channels_are_converted_to_those_of_the_model():
    grey = np.asarray(make_image(0, channels=1))
    assert np.array_equal(decode(make_image(0), TWELVE_BIT_PREPROCESSING)[..., 0], grey)
    for high_depth in (grey.astype(np.uint16) * 257, grey / 255, grey.astype(np.int64)):
        assert np.array_equal(decode(high_depth, RGB_PREPROCESSING), np.dstack([grey] * 3))
    with pytest.raises(InputError, match="intensity_range"):
        decode(grey * 100.0, RGB_PREPROCESSING)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("size", [(100, 100), (300, 300), (300, 10)])
def test_downscaling_is_antialiased(file_format, size):
    stripes = np.tile(np.array([0, 255], np.uint8), (size[1], size[0] // 2))
    assert np.abs(decode(encode_image(stripes, file_format), RGB_PREPROCESSING)[:, 1:-1] - 127.5).max() < 12


@pytest.mark.parametrize("side", [40, 52, 110, 500])
def test_fast_paths_approximate_a_full_decode_and_resize(side):
    content = encode_image(make_image(0, (side, side)), "JPEG", quality=95)
    expected = Image.open(io.BytesIO(content)).resize((48, 48), Image.Resampling.BILINEAR)
    assert compute_mean_error(decode(content, Preprocessing(size=48, channels=3)), expected) < 2.5


def test_fit_and_region_select_the_expected_pixels():
    bands = np.repeat(np.array([[50, 150, 250]] * 8, np.uint8), 8, axis=1)

    def decode_bands(**settings):
        return decode(bands, Preprocessing(size=12, channels=1, **settings))[..., 0]

    assert decode_bands(fit="squash")[0, [0, 6, 11]].tolist() == [50, 150, 250]
    assert (decode_bands(fit="crop") == 150).all()
    assert decode_bands(fit="pad")[:, 0].tolist() == [0] * 4 + [50] * 4 + [0] * 4
    assert (decode_bands(region=(16, 0, 24, 8)) == 250).all()
    with pytest.raises(InputError, match="24×8, too small for the region"):
        decode_bands(region=(0, 0, 25, 8))


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.integers(1, 4),
    st.sampled_from(["uint8", "uint16", "float32", "bool"]),
    st.sampled_from(["squash", "crop", "pad"]),
    st.sampled_from([1, 3]),
)
def test_output_shape_and_dtype_are_independent_of_the_input(height, width, depth, dtype, fit, channels):
    result = decode(np.ones((height, width, depth), dtype), Preprocessing(size=17, channels=channels, fit=fit))
    assert (result.shape, result.dtype) == ((17, 17, channels), np.uint8)


def make_oversized_png(side):
    content = bytearray(encode_image(make_image(0)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (encode_image(make_image(0, (99, 99)), "JPEG")[:-300], "cut short"),
        (encode_image(make_image(0))[:-300], "cut short"),
        (encode_tiff(np.zeros((5, 8, 8), np.uint16)), "stack of 5 pages"),
        (encode_tiff(np.zeros((5, 8, 8), np.uint16), imagej=True, truncate=True), "stack of 5 pages"),
        (encode_tiff(np.zeros((8, 8, 6), np.uint8), photometric="minisblack", planarconfig="contig"), "6 channels"),
        (encode_image(make_image(0), "GIF", save_all=True, append_images=[make_image(1)]), "stack of 2 frames"),
        (make_oversized_png(9_000), "limit is 80,000,000 pixels"),
        (make_oversized_png(90_000), "limit is 80,000,000 pixels"),
        (np.zeros((3, 24, 24)), r"shape is \(3, 24, 24\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_undecodable_input_reports_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        decode(content, RGB_PREPROCESSING)


@given(st.sampled_from(["PNG", "JPEG", "TIFF", "BMP", "WEBP"]), st.integers(0, 200), st.integers(0, 255))
@pytest.mark.filterwarnings("ignore")
def test_corrupt_file_decodes_or_raises_input_error(file_format, offset, value):
    content = bytearray(encode_image(make_image(0), file_format))
    content[offset] = value
    try:
        assert decode(bytes(content), RGB_PREPROCESSING).shape == (24, 24, 3)
    except InputError as error:
        assert str(error).startswith(("it ", "its "))


def test_decoder_output_is_pinned_to_decoder_version():
    pixels = (np.arange(30 * 50 * 3).reshape(30, 50, 3) ** 2 % 251).astype(np.uint8)
    settings = [Preprocessing(size=size, channels=3, fit=fit) for size in (12, 21) for fit in ("squash", "crop", "pad")]
    results = b"".join(decode(pixels, preprocessing).tobytes() for preprocessing in settings)
    assert (DECODER_VERSION, compute_content_digest(results)) == (1, "c9448510f061dd0568bca3c56e5b00f9")


def test_modules_used_by_prediction_import_no_slow_library():
    code = (
        "import sys, augray.data.decoding, augray.data.sources.label_table;"
        "sys.exit(str({'pyarrow', 'pandas', 'scipy', 'sklearn', 'torch'} & set(sys.modules) or '') or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_four_channel_tiff_without_alpha_is_rejected(dtype):
    content = io.BytesIO()
    tifffile.imwrite(content, np.ones((8, 8, 4), dtype), photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match="4 channels"):
        decode(content.getvalue(), Preprocessing(size=8, channels=3, intensity_range=(0, 1)))
