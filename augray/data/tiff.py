"""Read the TIFF files that Pillow would clip or misread."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from augray.data.raw_image import BANDS_ADVICE, RawImage, check_array, check_size, make_raw_image, make_stack_error
from augray.errors import InputError

if TYPE_CHECKING:
    from tifffile import TiffPage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_raw_tiff(content: bytes, bands: tuple[int, ...] | None) -> RawImage | None:
    """Validate a TIFF and read it, or return None if Pillow should: it handles palettes, CMYK and fax compression."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile  # Deferred: 0.05 s.

    color_channel_counts = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
    with TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        pages = (frame.aspage() for frame in tiff.pages)
        planes = [plane for plane in pages if not (plane.is_reduced or plane.is_mask)]
        # ImageJ may write a stack as a single page.
        plane_count = max(len(planes), page.imagedepth, (tiff.imagej_metadata or {}).get("images", 1))
        channel_count, orientation = page.samplesperpixel, int(page.tags.valueof("Orientation", 1))
        color_channel_count = color_channel_counts.get(PHOTOMETRIC(page.photometric))
        check_size(page.imagewidth, page.imagelength)
        if plane_count > 1:
            if not (bands and channel_count == 1 and max(bands) <= len(planes)):
                raise make_stack_error(plane_count, "pages")
            return RawImage(np.dstack([_read_page(planes[band - 1], (1,)).values for band in bands]), None, orientation)
        if bands and color_channel_count:
            return replace(_read_page(page, bands), orientation=orientation)
        has_alpha = any(sample != EXTRASAMPLE.UNSPECIFIED for sample in page.extrasamples)
        is_multichannel = channel_count == 2 or (channel_count == 4 and color_channel_count == 1)
        if channel_count > 4 or (is_multichannel and not has_alpha):
            raise InputError(f"it has {channel_count} channels. {BANDS_ADVICE}")
        if page.dtype in (bool, np.uint8) and color_channel_count in (None, channel_count - int(has_alpha)):
            return None
        if color_channel_count is None:
            raise InputError("it has more than 8 bits but is neither grey nor RGB. Save it as one of those")
        image = replace(_read_page(page, None), orientation=orientation)
        if has_alpha or image.alpha is None:
            return image
        is_padding = np.isin(image.alpha, (0, 2**page.bitspersample - 1)).all() and not np.ptp(image.alpha)
        return replace(image, alpha=None, has_extra_band=not is_padding)


def _read_page(page: TiffPage, bands: tuple[int, ...] | None) -> RawImage:
    from tifffile import PHOTOMETRIC  # Deferred: 0.05 s.

    image = make_raw_image(np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray(), bands=bands)
    values = image.values
    check_array(values)
    if "GDAL_NODATA" in page.tags and (image.is_high_depth or not bands):
        values = np.where(values == page.nodata, np.float32("nan"), values)
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u" and page.bitspersample > 1:
        values = (2**page.bitspersample - 1) - values
    return replace(image, values=values)
