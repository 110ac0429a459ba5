"""Conversions between uint8 arrays and the image types that user-defined methods accept and return."""

import re
import sys
from typing import Any, Literal

import numpy as np
import PIL.Image

from augray.common.arrays import Image
from augray.methods.pixels import to_uint8

ImageType = Literal["an array", "a PIL image", "a tensor"]  # These strings are hashed into store keys and seeds.


def infer_image_type(function: Any, annotation: Any) -> ImageType:
    """Infer the input type from the first parameter's `annotation`, or else from whether torch defines `function`."""
    annotation = str(annotation)
    if re.search(r"ndarray|NDArray|MatLike", annotation):
        return "an array"
    if re.search(r"PIL|Image\.Image|^Image$", annotation):
        return "a PIL image"
    packages = {base.__module__.partition(".")[0] for base in type(function).__mro__}
    if "Tensor" in annotation or packages & {"torch", "torchvision"}:
        return "a PIL image" if _find_first_conversion(function) in ("ToTensor", "PILToTensor") else "a tensor"
    return "an array"


def convert_input(image: Image, image_type: ImageType) -> Any:
    """Return a copy of `image` as `image_type`, which the user's function may modify."""
    if image_type == "a PIL image":
        return to_pil(image).copy()
    if image_type == "a tensor":
        import torch  # Deferred, as planning and quick commands must not import PyTorch.

        return torch.from_numpy(image.transpose(2, 0, 1).copy())
    return image.copy()


def to_pil(image: Image) -> PIL.Image.Image:
    return PIL.Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def convert_output(result: Any, shape: tuple[int, ...]) -> Image:
    """Convert `result` to uint8 pixels of `shape`, or raise a ValueError whose message describes what it is."""
    if "torch" in sys.modules and isinstance(result, sys.modules["torch"].Tensor):
        result = _convert_tensor(result.detach().cpu())
    if not isinstance(result, np.ndarray | PIL.Image.Image):
        raise ValueError(f"a {type(result).__name__}. Return an array, a PIL image or a tensor.")
    pixels = np.asarray(result)
    if pixels.shape != shape and (*pixels.shape, 1) != shape:
        raise ValueError(f"an image of shape {pixels.shape}, not {shape}. Keep the size and the number of channels.")
    if pixels.dtype.kind not in "iu":  # A float range of 0-1 or 0-255 cannot be inferred from a dark image.
        raise ValueError(f"pixels of type {pixels.dtype}. Scale them to 0-255 and convert them to uint8.")
    if pixels.min() < 0 or pixels.max() > 255:
        raise ValueError(f"pixels from {pixels.min()} to {pixels.max()}. Clip them to 0-255.")
    return pixels.astype(np.uint8)


def _convert_tensor(tensor: Any) -> np.ndarray:
    channels_last = tensor.movedim(0, -1) if tensor.ndim == 3 else tensor
    if not tensor.is_floating_point():
        return channels_last.numpy()
    minimum, maximum = float(tensor.min()), float(tensor.max())
    if not -0.001 <= minimum <= maximum <= 1.001:
        raise ValueError(f"floats from {minimum:.3g} to {maximum:.3g}. Keep a tensor within 0-1, and remove Normalize.")
    return to_uint8(channels_last.float().numpy() * 255)


def _find_first_conversion(transform: Any) -> str | None:
    """Return the name of a torchvision pipeline's first type conversion, which determines its input type."""
    name = type(transform).__name__
    if name in ("ToTensor", "PILToTensor", "ToPILImage"):
        return name
    return next(filter(None, map(_find_first_conversion, getattr(transform, "transforms", ()))), None)
