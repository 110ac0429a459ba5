"""Open image files. Pillow reads 8-bit images; those of higher bit depth, which it would clip, become arrays.

The error messages of decoding and of `files.read_bytes` are stored in the `survey` and `thumbnails` artifacts.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from augray.data.codec_output import suppress_codec_output
from augray.data.dicom import is_dicom, read_dicom
from augray.data.headers import is_minimal_jpeg, read_minimal_png_size
from augray.data.raw_image import (
    SIZE_LIMIT_MESSAGE,
    RawImage,
    check_array,
    check_size,
    make_raw_image,
    make_stack_error,
)
from augray.data.tiff import TIFF_SIGNATURES, read_raw_tiff
from augray.errors import InputError

_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
# Not EPS, which Pillow passes to Ghostscript. TGA is last, as it has no signature.
_RARE_FORMATS = ("HEIF", "PPM", "JPEG2000", "QOI", "PSD", "DDS", "SGI", "SUN", "XPM", "XBM", "PCX", "DIB", "ICO", "TGA")
_ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}  # Additional frames of a JPEG or HEIC are previews or depth maps.
_HIGH_DEPTH_MODE_PREFIXES = ("I", "F")

SourceImage = Image.Image | RawImage


@contextmanager
def translate_codec_errors() -> Iterator[None]:
    try:
        with suppress_codec_output():
            yield
    except InputError, MemoryError, ImportError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is too large: {SIZE_LIMIT_MESSAGE}") from None
    except Image.UnidentifiedImageError:
        raise InputError(
            "it is not an image, or has a rare encoding such as 12-bit JPEG. Save it again as PNG, JPEG or TIFF"
        ) from None
    except Exception as error:
        raise InputError(f"it is damaged or cut short ({str(error).strip()}). Copy or export it again") from None


def open_image(content: bytes, bands: tuple[int, ...] | None = None) -> SourceImage:
    """Open an encoded image. A large JPEG is not yet decoded, so the caller can still call `draft`."""
    if not content:
        raise InputError("it is empty. Copy it again")
    if (pixels := _decode_minimal_file(content)) is not None:
        return from_array(pixels, bands)
    if is_dicom(content):
        return read_dicom(content, bands)
    if content.startswith(TIFF_SIGNATURES) and (raw_image := read_raw_tiff(content, bands)):
        return raw_image
    try:
        image = Image.open(io.BytesIO(content), formats=_COMMON_FORMATS)
    except Image.UnidentifiedImageError:
        from pillow_heif import register_heif_opener  # Deferred: 0.02 s.

        register_heif_opener()
        image = Image.open(io.BytesIO(content), formats=_RARE_FORMATS)
    check_size(*image.size)
    if image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False):
        raise make_stack_error(getattr(image, "n_frames", 0), "frames")
    if (values := _read_high_depth_values(image, content)) is not None:
        return make_raw_image(values, get_orientation(image), bands)
    return from_pillow(image, bands)


def from_pillow(image: Image.Image, bands: tuple[int, ...] | None = None) -> SourceImage:
    if not bands and not image.mode.startswith(_HIGH_DEPTH_MODE_PREFIXES):
        return image
    values = np.asarray(image.convert() if image.mode == "P" else image)
    return make_raw_image(values, get_orientation(image), bands)


def from_array(array: np.ndarray, bands: tuple[int, ...] | None = None) -> SourceImage:
    """Wrap an array of shape (height, width) or (height, width, channels): grey, grey and alpha, RGB or RGBA."""
    if bands and array.ndim == 3:
        array = make_raw_image(array, bands=bands).values
    elif bands and array.ndim == 2:
        return from_array(array[..., None], bands)
    check_array(array)
    if array.dtype != np.uint8:
        return make_raw_image(array)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def get_orientation(image: SourceImage) -> int:
    if isinstance(image, RawImage):
        return image.orientation
    return image.getexif().get(ExifTags.Base.Orientation, 1) if image.format or image.info else 1


def _decode_minimal_file(content: bytes) -> np.ndarray | None:
    """Return the same pixels as Pillow with less overhead per file, or None if Pillow must read `content`."""
    with suppress(RuntimeError, ValueError):  # Pillow then reads the file, or gives the cause.
        if read_minimal_png_size(content):
            return imagecodecs.png_decode(content)
        if is_minimal_jpeg(content) and (pixels := imagecodecs.jpeg8_decode(content)).shape[2:] != (4,):  # Not CMYK.
            return pixels
    return None


def _read_high_depth_values(image: Image.Image, content: bytes) -> np.ndarray | None:
    """Return the values of a file with more than 8 bits that Pillow would truncate or rescale, or else None."""
    if image.format == "PNG" and content[24] == 16 and image.mode != "I;16":
        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000" and (values := imagecodecs.jpeg2k_decode(content)).dtype != np.uint8:
        return values
    if image.format == "PPM" and content[:2] in (b"P5", b"P6"):
        tile, shape = image.tile[0], (image.height, image.width, len(image.getbands()))  # type: ignore[attr-defined]
        if image.mode == "I" or (tile.codec_name == "ppm" and tile.args[-1] > 255):
            return np.frombuffer(content, ">u2", np.prod(shape), tile.offset).reshape(shape).astype(np.uint16)
    return None
