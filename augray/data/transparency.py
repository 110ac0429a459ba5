"""Choose the background of transparent images, and detect a band of data that a file marks as transparency."""

import numpy as np
from PIL import Image

from augray.errors import InputError

WHITE = 255
BACKGROUNDS = (WHITE, 0, 128, 192, 64)  # Grey levels, in order of preference.
_MIN_CONTRAST = 24
_MAX_HIDDEN_FRACTION = 0.5
_MIN_TRANSPARENT_FRACTION = 0.2  # With less, such as in rounded corners, the outline is not the content.
_MAX_SAMPLED_PIXELS = 2**18
_MAX_ALPHA_ROUGHNESS = 2  # The mean absolute second difference, in levels. Gradients and soft edges have less.


def remove_transparency(image: Image.Image, background: int = WHITE) -> Image.Image:
    """Return `image` in RGB, composited over the grey level `background`."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, (background,) * 3), image.convert("RGBA"))
    return image.convert("RGB")


def check_visibility(image: Image.Image, composite: Image.Image, background: int) -> None:
    """Raise `InputError` if `composite`, which is `image` over `background`, is blank although `image` is not."""
    if not _is_uniform(composite) or _is_uniform(image := image.convert("RGBA")):
        return
    if not image.getchannel("A").getbbox():
        raise InputError("all of its pixels are transparent. Set bands to ignore the transparency")
    raise InputError(
        f"it is blank on the background of the training images, grey level {background}. Save it on a background "
        "that contrasts with it"
    )


def find_hiding_backgrounds(image: Image.Image) -> list[bool]:
    """Return, for each of BACKGROUNDS, whether most of the opaque part of `image` has the same color."""
    pixels = np.asarray(image.convert("RGBA")).reshape(-1, 4)
    visible_pixels = pixels[pixels[:, 3] > 0]
    opacity = pixels[:, 3].mean() / 255
    if not 0 < opacity < 1:
        return [False] * len(BACKGROUNDS)
    red, green, blue, alpha = visible_pixels[:: len(visible_pixels) // _MAX_SAMPLED_PIXELS + 1].T.astype(np.int16)
    lowest, highest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    max_fraction = _MAX_HIDDEN_FRACTION if opacity <= 1 - _MIN_TRANSPARENT_FRACTION else 0.999
    return [
        bool(np.average(np.maximum(highest - level, level - lowest) < _MIN_CONTRAST, weights=alpha) > max_fraction)
        for level in BACKGROUNDS
    ]


def choose_background(is_hidden: np.ndarray) -> int | None:
    """Return the grey level that hides the fewest images, or None for white. `is_hidden` is (images, BACKGROUNDS)."""
    background = BACKGROUNDS[is_hidden.sum(axis=0).argmin()]
    return None if background == WHITE else background


def is_data_band(alpha: np.ndarray, colors: np.ndarray, *, is_tiff: bool) -> bool:
    """Return whether `alpha` holds measurements. TIFF writers mark any fourth band as alpha by default."""
    opaque_values = (np.iinfo(alpha.dtype).max,) if alpha.dtype.kind in "iu" else (1, 255)
    if np.isin(alpha, (0, *opaque_values)).mean() > 0.1 or (colors == colors[0, 0]).all():
        return False
    if is_tiff:
        return True
    differences = np.abs(np.diff(alpha.astype(np.float32), 2, axis=1))
    return bool(differences.size and differences.mean() > _MAX_ALPHA_ROUGHNESS * float(alpha.max()) / 255)


def _is_uniform(image: Image.Image) -> bool:
    return bool(np.ptp(np.array(image.getextrema()), axis=1).max() <= 2)
