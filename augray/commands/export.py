"""`augray export`."""

import os
from pathlib import Path

from augray.common.environment import isolate_process_settings
from augray.errors import InputError
from augray.model import Ensemble, load
from augray.model.inputs import Inputs
from augray.model.onnx_export import ExportResult, export_onnx


@isolate_process_settings()
def export(
    model: Ensemble | str | os.PathLike[str], out: str | os.PathLike[str], images: Inputs | None = None
) -> ExportResult:
    """Write `model` to the ONNX file `out`, after verifying it on up to 28 `images` or on sample photos.

    Example:
        >>> augray.export("runs/leaves/model", "leaves.onnx", images="more_photos/")
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"cannot export to {path}. Give a file name that ends in .onnx.")
    return export_onnx(model if isinstance(model, Ensemble) else load(model), path, images)
