"""Decode an image into a network's input. Training and prediction both use this module."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from augray.common.arrays import Image
from augray.config.preprocessing import Preprocessing
from augray.data import files, formats, intensity, transparency
from augray.data.formats import SourceImage
from augray.data.raw_image import RawImage
from augray.errors import InputError

DECODER_VERSION = 1  # Hashed into store keys. Increment it when the output for any file changes.
Source = bytes | str | Path | Pillow.Image | np.ndarray

_TRANSPOSE_BY_ORIENTATION = {  # ImageOps.exif_transpose cannot see the orientation of a RawImage.
    2: Pillow.Transpose.FLIP_LEFT_RIGHT,
    3: Pillow.Transpose.ROTATE_180,
    4: Pillow.Transpose.FLIP_TOP_BOTTOM,
    5: Pillow.Transpose.TRANSPOSE,
    6: Pillow.Transpose.ROTATE_270,
    7: Pillow.Transpose.TRANSVERSE,
    8: Pillow.Transpose.ROTATE_90,
}
_ANTIALIAS_THRESHOLD = 1.2  # Up to this downscale factor, Pillow's filter is nearly plain bilinear interpolation.
_MAX_12_BIT_VALUE = 4095  # On a 16-bit scale, such an image is almost black.
_MAX_SATURATED_FRACTION = 0.75
_MIN_DRAFT_SIZE = 224  # A JPEG draft rounds its size up, which visibly shifts a small image.


def compute_content_digest(content: bytes) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 of `content`, the bytes of a file."""
    return hashlib.sha256(content).hexdigest()[:32]


def decode(source: Source, preprocessing: Preprocessing) -> Image:
    """Decode and preprocess one image exactly as training does.

    Args:
        source: A path or URI, the bytes of an image file, a PIL image, or an array of shape (height, width) or
            (height, width, channels) with 1 to 4 channels.
        preprocessing: The size, channel count, fit and other settings that the model was trained with.

    Returns:
        A uint8 array of shape (size, size, channels).

    Raises:
        InputError: `source` cannot be decoded, is on another scale than the training images, or is invisible on
            their background. The caller prefixes the message with the name of the image.

    Example:
        >>> decode("photo.jpg", Preprocessing(size=224, channels=3)).shape
        (224, 224, 3)
    """
    return resize_to_square(load_image(source, preprocessing, check_scale=True), preprocessing)


def load_image(source: Source, preprocessing: Preprocessing, *, check_scale: bool = False) -> Pillow.Image:
    """Apply all of `preprocessing` except the final resize. A JPEG may be downscaled while it is decoded."""
    if isinstance(source, str | Path):
        source = files.read_bytes(files.make_absolute(source))
    region, bands = preprocessing.region, preprocessing.bands
    with formats.translate_codec_errors():
        match source:
            case bytes():
                source_image = formats.open_image(source, bands)
                if not isinstance(source_image, RawImage) and not region:
                    draft_size = max(preprocessing.size, _MIN_DRAFT_SIZE)
                    source_image.draft(None, (draft_size, draft_size))
            case Pillow.Image():
                source_image = formats.from_pillow(source, bands)
            case _:
                source_image = formats.from_array(np.asarray(source), bands)
        if check_scale and isinstance(source_image, RawImage) and source_image.is_high_depth:
            _check_value_scale(source_image, preprocessing)
        image = render_image(source_image, preprocessing.intensity_range, preprocessing.background)
    if region:
        if region[2] > image.width or region[3] > image.height:
            raise InputError(f"it is {image.width}×{image.height}, too small for the region {list(region)}")
        image = image.crop(region)
    return _convert_mode(image, "L" if preprocessing.channels == 1 else "RGB")


def render_image(
    source_image: SourceImage, intensity_range: tuple[float, float] | None = None, background: int | None = None
) -> Pillow.Image:
    """Convert to 8-bit grey or RGB, composite transparency over `background` or white, and apply the orientation."""
    image = convert_to_8_bits(source_image, intensity_range)
    image.load()  # Pillow transposes a TIFF as it loads it, so the orientation must be read afterwards.
    transpose = _TRANSPOSE_BY_ORIENTATION.get(formats.get_orientation(source_image))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        background = transparency.WHITE if background is None else background
        composite = transparency.remove_transparency(image, background)
        transparency.check_visibility(image, composite, background)
        image = composite
    image = _convert_mode(image, mode)
    return image if transpose is None else image.transpose(transpose)


def convert_to_8_bits(image: SourceImage, intensity_range: tuple[float, float] | None) -> Pillow.Image:
    if not isinstance(image, RawImage):
        return image
    pixels = _scale_to_uint8(image.values, intensity_range or _infer_intensity_range(image))
    if image.alpha is not None:
        pixels = np.dstack([pixels, _scale_to_uint8(image.alpha, _get_full_scale(image.alpha))])
    return Pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def resize_to_square(image: Pillow.Image, preprocessing: Preprocessing) -> Image:
    size, (width, height) = preprocessing.size, image.size
    if preprocessing.fit == "crop":
        side = min(width, height)
        left, top = (width - side) // 2, (height - side) // 2
        image = image.crop((left, top, left + side, top + side))
    if preprocessing.fit != "pad":
        return _resize_image(image, size, size)
    width, height = (max(1, round(side * size / max(image.size))) for side in image.size)
    left, top = (size - width) // 2, (size - height) // 2
    return np.pad(
        _resize_image(image, width, height), ((top, size - height - top), (left, size - width - left), (0, 0))
    )


def _check_value_scale(image: RawImage, preprocessing: Preprocessing) -> None:
    if preprocessing.value_scale:
        statistics = intensity.compute_value_statistics(image)
        if message := intensity.describe_scale_mismatch(statistics, preprocessing.value_scale):
            raise InputError(message)
    elif preprocessing.intensity_range:
        # A model of an earlier release has only a range, which may be a narrow window that the user chose.
        low, high = preprocessing.intensity_range
        if (image.values > 2 * high - low).mean() > _MAX_SATURATED_FRACTION:
            raise InputError(intensity.format_scale_mismatch(image.compute_value_range(), (low, high)))


def _scale_to_uint8(values: np.ndarray, intensity_range: tuple[float, float]) -> Image:
    if values.dtype == np.uint8:
        return values
    low, high = intensity_range
    levels = values.astype(np.result_type(values.dtype, np.float32))
    np.clip(levels, low, high, out=levels)
    levels -= low
    levels *= 255 / (high - low)
    return np.rint(np.nan_to_num(levels, copy=False)).astype(np.uint8)


def _infer_intensity_range(image: RawImage) -> tuple[float, float]:
    """Return the range of `image` for a model that was trained on 8-bit images, and therefore has none."""
    (low, high), (_, full_scale) = image.compute_value_range(), _get_full_scale(image.values)
    if low < 0 or high > full_scale or (full_scale > 255 and low < high <= _MAX_12_BIT_VALUE):
        raise InputError(
            f"its {image.values.dtype.name} values run from {low:g} to {high:g}, but the training images had 8 bits, "
            "0 to 255. Convert it to 8 bits, or train with intensity_range set"
        )
    return 0, full_scale


def _get_full_scale(values: np.ndarray) -> tuple[float, float]:
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return 0, 65535
    return 0, 1 if values.dtype.kind == "f" and not (values[np.isfinite(values)] > 1).any() else 255


def _convert_mode(image: Pillow.Image, mode: str) -> Pillow.Image:
    return image if image.mode == mode else image.convert(mode)  # `convert` copies even if the mode is unchanged.


def _resize_image(image: Pillow.Image, width: int, height: int) -> Image:
    if image.size == (width, height):
        pixels = np.frombuffer(bytearray(image.tobytes()), np.uint8)  # Faster than the array interface.
    elif image.width > width * _ANTIALIAS_THRESHOLD or image.height > height * _ANTIALIAS_THRESHOLD:
        pixels = np.array(image.resize((width, height), Pillow.Resampling.BILINEAR, reducing_gap=3))
    else:
        import cv2  # Interpolates many times faster than Pillow. Deferred: 0.04 s.

        pixels = np.asarray(cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_LINEAR))
    return pixels.reshape(height, width, -1)
