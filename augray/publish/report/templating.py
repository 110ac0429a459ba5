"""The Jinja environment of templates/, and the filters and functions that every template can use."""

import base64
import io
import json
import math
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import PIL.Image
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from augray.common.arrays import Image
from augray.data.formatting import format_count
from augray.publish.report.formatting import format_gain, format_interval, replace_control_characters

THUMBNAIL_SIZE = 128
MAX_LABEL_LENGTH = 32
CHARACTER_WIDTH = 7.2  # In pixels: a high estimate of the mean at the charts' font size.


@dataclass(frozen=True)
class LinearScale:
    """Maps data values from `low` to `high` onto pixel coordinates from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    @classmethod
    def from_values(cls, values: Iterable[float | None], start: float, stop: float, min_span: float) -> LinearScale:
        finite = [value for value in values if value is not None and math.isfinite(value)]
        centre, span = (min(finite) + max(finite)) / 2, max(max(finite) - min(finite), min_span)
        return cls(centre - 0.56 * span, centre + 0.56 * span, start, stop)  # With a margin of 6% on each side.

    def __call__(self, values: Any) -> Any:
        return self.start + (values - self.low) / (self.high - self.low) * (self.stop - self.start)

    def compute_ticks(self, max_count: int) -> list[float]:
        min_step = (self.high - self.low) / max_count
        decade = 10 ** math.floor(math.log10(min_step))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= min_step)
        return [round(n * step, 10) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def _format_points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(map("{:.1f},{:.1f}".format, x.tolist(), y.tolist(), strict=True))


def _estimate_label_width(names: Iterable[str]) -> float:
    return CHARACTER_WIDTH * min(max(map(len, names)), MAX_LABEL_LENGTH) + 16


def _encode_thumbnail(image: Image) -> str:
    # Nearest-neighbour upscaling keeps the pixels of a small image sharp.
    resampling = PIL.Image.Resampling.NEAREST if len(image) < THUMBNAIL_SIZE else PIL.Image.Resampling.LANCZOS
    pil_image = PIL.Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    buffer = io.BytesIO()
    pil_image.resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE), resampling).save(buffer, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("augray.publish.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: f"{value:g}" if isinstance(value, float) else value,  # Shortens SVG coordinates.
    )
    # Compiling the templates takes 0.12 s, so a rerun loads their bytecode from a private temporary directory, if one
    # can be created. Jinja detects a changed template, but a change of the options above needs a new `pattern`.
    with suppress(OSError, RuntimeError):
        environment.bytecode_cache = FileSystemBytecodeCache(pattern="augray-1-%s.cache")
    environment.globals |= {
        "LinearScale": LinearScale,
        "MAX_LABEL_LENGTH": MAX_LABEL_LENGTH,
        "format_points": _format_points,
        "isnan": math.isnan,
    }
    environment.filters |= {
        "format_count": format_count,
        "gain": format_gain,
        "interval": format_interval,
        "json": partial(json.dumps, indent=2, ensure_ascii=False, default=str),
        "label_width": _estimate_label_width,
        "percent": "{:.1%}".format,
        "printable": replace_control_characters,
        "shell_join": shlex.join,
        "thumbnail": _encode_thumbnail,
    }
    return environment


def render_template(name: str, **variables: Any) -> str:
    return _get_environment().get_template(name).render(variables).strip()
