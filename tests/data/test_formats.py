import io
import logging
import struct
import subprocess
import sys
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from augray.config.preprocessing import Preprocessing
from augray.data import formats, headers
from augray.data.decoding import decode
from augray.errors import InputError
from tests.data.directory_fixtures import (
    encode_image,
    make_12_bit_array,
    make_image,
    make_paths,
    write_file,
    write_images,
)


@pytest.mark.parametrize("suffix", ["ppm", "jp2", "j2k", "tga", "pcx", "qoi", "sgi", "dds", "dib", "ico"])
def test_class_in_a_rare_format_is_read(root, load_dataset, suffix):
    paths = make_paths("a") + make_paths("b", suffix=suffix)
    dataset = load_dataset(write_images(root, paths))
    assert np.array_equal(dataset.read_images(range(4), 24), [make_image(path) for path in paths])


@pytest.mark.parametrize("channel_count", [1, 3])
def test_rare_formats_keep_more_than_8_bits(channel_count):
    values = np.dstack([make_12_bit_array(channel) for channel in range(channel_count)])
    netpbm = b"P%d 24 24 4095\n" % (5 if channel_count == 1 else 6) + values.astype(">u2").tobytes()
    for content in (netpbm, bytes(imagecodecs.jpeg2k_encode(values, reversible=True))):
        assert np.array_equal(formats.open_image(content).values, values)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_minimal_png_decodes_as_in_pillow(channel_count):
    content = encode_image(make_image(0, (31, 17), channel_count))
    assert headers.read_minimal_png_size(content) == (31, 17)
    assert np.array_equal(formats.open_image(content), Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"comment": encode_image(make_image(0), "JPEG")}])
def test_jpeg_size_is_that_of_the_main_frame(options):
    content = encode_image(make_image(0, (31, 17)), "JPEG", **options)
    assert (headers.read_jpeg_size(content), headers.read_jpeg_size(content[:100])) == ((31, 17), None)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}])
def test_minimal_jpeg_decodes_as_in_pillow(channel_count, options):
    content = encode_image(make_image(0, (31, 17), channel_count), "JPEG", **options)
    assert headers.is_minimal_jpeg(content)
    assert np.array_equal(formats.open_image(content), Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("band_count", "options"),
    [
        (4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (4, {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (4, None),
        (6, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_extra_band_is_rejected_until_bands_is_set(root, load_dataset, dtype, band_count, options):
    for path in make_paths("a", "b", suffix="tif" if options else "png"):
        values = np.dstack([make_image((path, band), channels=1) for band in range(band_count)]).astype(dtype)
        file = write_file(root / path, b"" if options else bytes(imagecodecs.png_encode(values)))
        if options:
            tifffile.imwrite(file, values, **options)
    with pytest.raises(InputError, match="Set bands"):
        load_dataset(root)
    for bands in ([4, 1, 2], [4]):
        preprocessing = load_dataset(root, bands=bands, intensity_range=(0, 255)).preprocessing
        for source in (file, values):
            assert np.array_equal(decode(source, preprocessing), values[..., np.subtract(bands, 1)])
    with pytest.raises(InputError, match="no band 4"):
        decode(make_image(0), preprocessing)


def test_bands_select_the_pages_of_a_stack():
    values, content = np.stack([make_image(page, channels=1) for page in range(5)]), io.BytesIO()
    tifffile.imwrite(content, values)
    assert np.array_equal(decode(content.getvalue(), Preprocessing(size=24, channels=1, bands=[5]))[..., 0], values[4])


def test_libraries_write_nothing_to_the_terminal(root):
    compressed = bytearray(encode_image(make_image(0), "TIFF", compression="tiff_lzw"))
    compressed[20:200] = b"\xff" * 180
    write_file(root / "corrupt_data.tif", bytes(compressed))
    tagged = bytearray(encode_image(make_image(0), "TIFF", description="a description"))
    struct.pack_into("<I", tagged, tagged.index(b"\x0e\x01\x02\0") + 8, 10**8)
    write_file(root / "corrupt_tag.tif", bytes(tagged))
    write_file(root / "corrupt_exif.jpg", make_image(0), exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0abc")
    jpeg = encode_image(make_image(0), "JPEG")
    write_file(root / "corrupt_scan.jpg", jpeg[:-60] + jpeg[-2:])
    code = """if True:
        import contextlib, logging, pathlib, sys
        from augray.data.decoding import InputError, Preprocessing, decode
        logging.basicConfig()
        for path in pathlib.Path(sys.argv[1]).iterdir():
            with contextlib.suppress(InputError):
                decode(path, Preprocessing(size=8, channels=3))
    """
    assert subprocess.run([sys.executable, "-c", code, root], capture_output=True, check=True).stderr == b""


def test_decoding_restores_the_warning_filters_and_loggers():
    filters = list(warnings.filters)
    decode(encode_image(make_image(0), "JPEG"), Preprocessing(size=8, channels=3))
    assert (warnings.filters, logging.getLogger("PIL").propagate) == (filters, True)
